"""Counts and amounts that accrue over an exposure, as mixtures with one exact mean.

A part is given by a few numbers. With the chance `dormant` nothing accrues, and the
other rows make up for it. A row's rate varies with the squared coefficient `frailty`.
The others say how lumpy the events are: of counts, it is the variance over the mean.
An amount is the sum of gamma claims, whose number is negative binomial.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import (
    betainc,
    betaincc,
    betaln,
    gammainc,
    gammaincc,
    gammaincinv,
    gammaln,
    ndtr,
    xlog1py,
    xlogy,
)

from ._densities import Densities
from ._mixture import choose_parts
from ._steps import Steps
from ._support import Support

POSITIVE = Support(np.zeros(1), np.full(1, np.inf), np.zeros(1, bool))
_LEVELS = ndtr(np.linspace(-6, 6, 49))  # Of the knots.
_LEAST_EXCESS = 1e-7  # Of a variance over a Poisson law's.
_SCALES = np.array([[0.52, 0.42, 0.06], [-0.75, 0.55, 2.5]])  # Chances, and scores.
_N_EXACT = 3  # So many claims have a gamma law each, and more have one together.


class CountShape(NamedTuple):
    dormant: float = 0.0
    frailty: float = 0.0
    dispersion: float = 1.0

    def variance(self, mean: np.ndarray) -> np.ndarray:
        active = mean / (1 - self.dormant)
        return mean * (1 + self._excess(active) + self.dormant * active)

    def _excess(self, mean: np.ndarray) -> np.ndarray:
        """Return the variance over the mean, less 1. Below 0 the law is binomial."""
        excess = self.dispersion - 1 + self.frailty * mean
        trials = np.floor(mean / np.maximum(-excess, _LEAST_EXCESS)) + 1
        return np.where(excess < 0, -mean / trials, excess + _LEAST_EXCESS)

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
        return self.quantile(_LEVELS[None])


class AmountShape(NamedTuple):
    """Claims come `frequency` times as often as foretold.

    Each is gamma with this `shape`, at one of three scales whose logs have the variance
    `heaviness`.
    """

    dormant: float = 0.0
    frailty: float = 0.0
    heaviness: float = 0.0
    frequency: float = 1.0
    shape: float = 1.0

    def _sizes(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the scales' chances, their relative means, and a claim's variance."""
        chances, scores = _SCALES if self.heaviness else (np.ones(1), np.zeros(1))
        sizes = np.exp(np.sqrt(min(self.heaviness, 25)) * scores)
        sizes /= chances @ sizes
        return chances, sizes, (1 + 1 / self.shape) * (chances @ sizes**2) - 1

    def _claims(self, mean: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the claims that an active row expects, and the mean of one."""
        events = self.frequency * events
        return events / (1 - self.dormant), mean / events

    def variance(self, mean: np.ndarray, events: np.ndarray) -> np.ndarray:
        spread = (self.frailty + _LEAST_EXCESS + self.dormant) / (1 - self.dormant)
        severity = self._claims(mean, events)[1]
        return mean * (severity * (1 + self._sizes()[2]) + spread * mean)

    def log_zero(self, events: np.ndarray) -> np.ndarray:
        frailty = self.frailty + _LEAST_EXCESS
        logs = -np.log1p(frailty * self._claims(events, events)[0]) / frailty
        return np.logaddexp(
            np.log1p(-self.dormant) + logs, np.log(self.dormant + 1e-300)
        )

    def gammas(self, mean: np.ndarray, events: np.ndarray) -> np.ndarray:
        """Return the log chances, shapes and scales (3, rows, k) of a positive sum."""
        (count, severity), frailty = (
            self._claims(mean, events),
            self.frailty + _LEAST_EXCESS,
        )
        size, chance = 1 / frailty, frailty * count / (1 + frailty * count)
        n = np.arange(1, _N_EXACT + 1)
        logs = np.cumsum(np.log((size + n - 1) / n) + np.log(chance), axis=1)
        logs -= size * np.log1p(frailty * count)
        # The chance of more claims, and the first two factorial moments of those.
        more, first, second = (
            betainc(_N_EXACT + 1 - j, size + j, chance) + 1e-300 for j in range(3)
        )
        many = np.maximum(count * first / more, _N_EXACT + 1)
        spread = count**2 * (1 + frailty) * second / more + many - many**2
        logs = np.hstack([logs, np.log(more)]) + np.log1p(-self.dormant)
        others = np.hstack([n + 0 * many, many])[..., None] - 1
        spreads = np.hstack([0 * n * many, spread.clip(0)])[..., None]
        # One claim is at each scale in turn, and the others are taken as a whole.
        chances, sizes, variance = self._sizes()
        means = sizes + others
        scales = (sizes**2 / self.shape + others * variance + spreads) / means
        parts = logs[..., None] + np.log(chances), means / scales, severity[..., None] * scales
        return np.reshape(parts, (3, len(mean), -1))


def gamma_logs(y: np.ndarray, shapes: np.ndarray, scales: np.ndarray) -> np.ndarray:
    z = np.maximum(y / scales, 1e-300)
    return (shapes - 1) * np.log(z) - z - gammaln(shapes) - np.log(scales)


class GammaMixtures(Densities):
    """The arguments are (rows, components), and the weights sum to 1."""

    support = POSITIVE

    def __init__(
        self, log_weights: np.ndarray, shapes: np.ndarray, scales: np.ndarray
    ) -> None:
        self.logs, self.shapes, self.scales = (
            a[:, None] for a in (log_weights, shapes, scales)
        )
        self.weights = np.exp(self.logs)

    def __len__(self) -> int:
        return len(self.shapes)

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        logs = self.logs + gamma_logs(Y.clip(0, 1e290), self.shapes, self.scales)
        return np.where(
            (Y[..., 0] >= 0) & (Y[..., 0] < np.inf),
            np.logaddexp.reduce(logs, 2),
            -np.inf,
        )

    def _tail(self, y: np.ndarray, above: bool) -> np.ndarray:
        z = y.clip(0, 1e290)[..., None] / self.scales
        return np.vecdot(
            self.weights, (gammaincc if above else gammainc)(self.shapes, z)
        )

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._tail(y, False)

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y = np.nan_to_num(y)
        return self.cdf(y), np.exp(self.logpdf(y[..., None]).clip(max=700))

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        below = self.cdf(low)
        masses = np.where(
            below > 0.5,
            self._tail(low, True) - self._tail(high, True),
            self.cdf(high) - below,
        )
        with np.errstate(divide="ignore"):
            logs = np.log(masses.clip(0))
        if (is_lost := (masses < 1e-280) & (below > 0.5) & (low < high)).any():
            # So far out, each component falls as an exponential does.
            y = np.maximum(low[..., None], 2 * self.shapes * self.scales).clip(max=1e290)
            rates = 1 / self.scales - (self.shapes - 1) / y
            each = self.logs + gamma_logs(low[..., None].clip(0, 1e290), self.shapes, self.scales)
            within = -np.expm1(-rates * (high - np.minimum(low, 1e290)).clip(1e-300, 1e290)[..., None])
            logs = np.where(is_lost, np.logaddexp.reduce(each + np.log(within / rates), 2), logs)
        return logs

    def bracket(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        each = gammaincinv(self.shapes, levels[..., None]) * self.scales
        return each.min(2), each.max(2), np.vecdot(self.weights, each)

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        chosen, fresh = choose_parts(self.weights[:, 0], uniforms)
        shapes, scales = (
            np.take_along_axis(a[:, 0], chosen, 1) for a in (self.shapes, self.scales)
        )
        return (gammaincinv(shapes, fresh[..., 0]) * scales).clip(1e-300)[..., None]

    @cached_property
    def _knots(self) -> np.ndarray:
        knots = self.quantile(_LEVELS[None])
        between = knots[:, :-1, None] + np.diff(knots)[..., None] * np.arange(4) / 4
        return np.hstack([between.reshape(len(self), -1), knots[:, -1:]])

    def knots(self) -> np.ndarray:
        return self._knots
