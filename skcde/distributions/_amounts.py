"""Amounts with a given mean: sums of claims whose number is negative binomial."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, gammainc, gammaincc, gammaincinv, gammaln

from .._quadrature import subdivided
from ._counts import LEAST_EXCESS, LEVELS
from ._densities import Densities
from ._mixture import choose_parts
from ._support import POSITIVE

_SCALES = np.array([[0.52, 0.42, 0.06], [-0.75, 0.55, 2.5]])  # Chances, and scores.
_N_EXACT = 3  # So many claims have a gamma law each, and more have one together.


class AmountShape(NamedTuple):
    """Claims come `frequency` times as often as foretold.

    Each is gamma with this `shape`, at one of three scales whose logs have the variance
    `heaviness`. The rest is as in `CountShape`.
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
        spread = (self.frailty + LEAST_EXCESS + self.dormant) / (1 - self.dormant)
        severity = self._claims(mean, events)[1]
        return mean * (severity * (1 + self._sizes()[2]) + spread * mean)

    def log_zero(self, events: np.ndarray) -> np.ndarray:
        frailty = self.frailty + LEAST_EXCESS
        logs = -np.log1p(frailty * self._claims(events, events)[0]) / frailty
        return np.logaddexp(
            np.log1p(-self.dormant) + logs, np.log(self.dormant + 1e-300)
        )

    def gammas(self, mean: np.ndarray, events: np.ndarray) -> np.ndarray:
        """Return the log chances, shapes and scales (3, rows, k) of a positive sum."""
        count, severity = self._claims(mean, events)
        frailty = self.frailty + LEAST_EXCESS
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
        parts = (
            logs[..., None] + np.log(chances),
            means / scales,
            severity[..., None] * scales,
        )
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
        is_inside = (Y[..., 0] >= 0) & (Y[..., 0] < np.inf)
        return np.where(is_inside, np.logaddexp.reduce(logs, 2), -np.inf)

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
            start, shapes, scales = low[..., None], self.shapes, self.scales
            y = np.maximum(start, 2 * shapes * scales).clip(max=1e290)
            rates = 1 / scales - (shapes - 1) / y
            each = self.logs + gamma_logs(start.clip(0, 1e290), shapes, scales)
            widths = (high - np.minimum(low, 1e290)).clip(1e-300, 1e290)
            within = -np.expm1(-rates * widths[..., None])
            far = np.logaddexp.reduce(each + np.log(within / rates), 2)
            logs = np.where(is_lost, far, logs)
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
        return subdivided(self.quantile(LEVELS[None]), 4)

    def knots(self) -> np.ndarray:
        return self._knots
