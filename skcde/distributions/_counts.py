"""Counts with a given mean: Poisson, negative binomial or binomial, and mixed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincc, betaln, ndtr, xlog1py, xlogy

from ._densities import Densities
from ._steps import Steps
from ._support import POSITIVE

#: The quantiles at which a law has its knots.
LEVELS = ndtr(np.linspace(-6, 6, 49))
#: The least overdispersion: a Poisson law is computed as a negative binomial one.
LEAST_EXCESS = 1e-7


class CountShape(NamedTuple):
    """With the chance `dormant` nothing happens, and the other rows make up for it.

    A row's rate varies with the squared coefficient `frailty`. Given that rate, the
    variance is `dispersion` times the mean.
    """

    dormant: float = 0.0
    frailty: float = 0.0
    dispersion: float = 1.0

    def variance(self, mean: np.ndarray) -> np.ndarray:
        active = mean / (1 - self.dormant)
        return mean * (1 + self._excess(active) + self.dormant * active)

    def _excess(self, mean: np.ndarray) -> np.ndarray:
        """Return the variance over the mean, less 1. Below 0 the law is binomial."""
        excess = self.dispersion - 1 + self.frailty * mean
        trials = np.floor(mean / np.maximum(-excess, LEAST_EXCESS)) + 1
        return np.where(excess < 0, -mean / trials, excess + LEAST_EXCESS)

    def _terms(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return which rows are binomial, their sizes, and the chances of an event."""
        excess = self._excess(mean := mean / (1 - self.dormant))
        size = np.where(excess < 0, np.rint(mean / -excess), mean / excess)
        return excess < 0, size, np.abs(excess) / (1 + excess.clip(0))

    def log_pmf(self, k: np.ndarray, mean: np.ndarray) -> np.ndarray:
        is_binomial, size, chance = self._terms(mean)
        others = np.where(is_binomial, np.maximum(size - k, 0) + 1, size)
        logs = xlogy(k, chance) + xlog1py(others - is_binomial, -chance)
        logs -= betaln(others, k + 1) + np.log(others + k)
        logs = np.where(is_binomial & (k > size), -np.inf, logs)
        logs += np.log1p(-self.dormant)
        return np.where(k == 0, np.logaddexp(logs, np.log(self.dormant + 1e-300)), logs)

    def tail(self, k: np.ndarray, mean: np.ndarray, above: bool) -> np.ndarray:
        """Return the chance of more than k events, or else of at most k."""
        is_binomial, size, chance = self._terms(mean)
        others = np.where(is_binomial, size - k, size)
        mass = (betainc if above else betaincc)(
            k.clip(0) + 1, np.maximum(others, 1e-300), chance
        )
        mass = (1 - self.dormant) * np.where(others > 0, mass, not above)
        return np.where(k < 0, above, mass + self.dormant * (not above))


class Counts(Densities):
    """A latent y that is flat on each of the `steps`, for `Discretised` to round.

    `mean` (rows, 1) is in steps.
    """

    def __init__(
        self,
        mean: np.ndarray,
        parts: list[CountShape],
        weights: np.ndarray,
        steps: Steps,
    ) -> None:
        self.mean, self.size = mean, steps.size
        self.parts = list(zip(weights, parts, strict=True))
        self.support = replace(POSITIVE, low=POSITIVE.low - steps.size / 2)

    def __len__(self) -> int:
        return len(self.mean)

    def _places(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each value's count, and how much of its step lies below it."""
        place = (
            np.nan_to_num(y).clip(-self.size, 1e15 * self.size) / self.size + 0.5
        ).clip(0)
        k = np.floor(place + 1e-9)
        return k, np.where(place - k < 1e-9, 0, place - k)

    def _log_pmf(self, k: np.ndarray) -> np.ndarray:
        logs = [np.log(w) + part.log_pmf(k, self.mean) for w, part in self.parts]
        return np.logaddexp.reduce(logs)

    def _tail(self, k: np.ndarray, above: bool) -> np.ndarray:
        return np.sum([w * part.tail(k, self.mean, above) for w, part in self.parts], 0)

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        logs = self._log_pmf(self._places(Y[..., 0])[0]) - np.log(self.size)
        return np.where(self.support.contains(Y), logs, -np.inf)

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        k, share = self._places(y)
        chance = np.exp(self._log_pmf(k))
        return self._tail(k - 1, False) + share * chance, chance / self.size

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        (first, before), (last, within) = self._places(low), self._places(high)
        is_edge = (within == 0) & (last > first)
        last, within = last - is_edge, np.where(is_edge, 1, within)
        is_one = first >= last
        with np.errstate(divide="ignore"):
            head = np.where(is_one, within, 1) - before
            logs = np.log(head.clip(0)) + self._log_pmf(first)
            if is_one.all():
                return logs
            above = self._tail(first, True) - self._tail(last - 1, True)
            below = self._tail(last - 1, False) - self._tail(first, False)
            middle = np.log(np.where(first > self.mean, above, below).clip(0))
            rest = np.logaddexp(middle, np.log(within) + self._log_pmf(last))
        return np.where(is_one, logs, np.logaddexp(logs, rest))

    @property
    def variance(self) -> np.ndarray:
        """That of the rounded y, in steps."""
        return np.sum([w * part.variance(self.mean) for w, part in self.parts], 0)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        is_upper = levels > 0.5

        def is_short(k: np.ndarray) -> np.ndarray:
            return np.where(
                is_upper,
                self._tail(k, True) > 1 - levels,
                self._tail(k, False) < levels,
            )

        high = np.floor(self.mean + 2 * np.sqrt(self.variance)) + 0 * levels
        low = np.full_like(high, -1)
        while (short := is_short(high) & (high < 1e15)).any():
            low, high = np.where(short, high, low), np.where(short, 2 * high + 1, high)
        while (high - low > 1).any():
            short = is_short(middle := np.ceil((low + high) / 2))
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        share = (levels - self._tail(low, False)) / (
            np.exp(self._log_pmf(high)) + 1e-300
        )
        return (high - 0.5 + share.clip(1e-6, 1 - 1e-6)) * self.size

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        return self.quantile(uniforms[..., 0])[..., None]

    def knots(self) -> np.ndarray:
        return self.quantile(LEVELS[None])
