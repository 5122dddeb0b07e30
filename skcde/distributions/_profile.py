"""The mass of a one-column density that lies below a level of that density."""

import numpy as np

from ._densities import Densities, padded

_KNOTS = 600
_FLOOR = 60.0  # Nats below the peak, at which a density is taken as zero.


def _respaced(knots: np.ndarray) -> np.ndarray:
    """Return one row's knots made up to twice as dense if few, or thinned if many."""
    knots = np.unique(knots)
    step = np.clip(len(knots) / _KNOTS, 0.5, 4.0)
    ranks = np.arange(len(knots))
    return np.interp(np.arange(0, ranks[-1] + step, step), ranks, knots)


def _around_peak(knots: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Return more knots (rows, k) about each row's highest, where a line fits worst."""
    peak = np.take_along_axis(knots, logs.argmax(1)[:, None], 1)
    gaps = np.abs(knots - peak)
    step = np.where(gaps > 1e-12, gaps, np.inf).min(1, keepdims=True)
    more = peak + step * np.linspace(-2, 2, 32)
    return more.clip(knots.min(1, keepdims=True), knots.max(1, keepdims=True))


class Profile:
    """Each row's log density at its knots, taken as linear between them."""

    def __init__(self, densities: Densities) -> None:
        knots = padded([_respaced(row) for row in densities.knots()])
        logs = densities.logpdf(knots[..., None])
        more = _around_peak(knots, logs)
        knots = np.hstack([knots, more])
        logs = np.hstack([logs, densities.logpdf(more[..., None])])
        order = np.argsort(knots, axis=1)
        self.knots, self.logs = (np.take_along_axis(a, order, 1) for a in (knots, logs))
        self.top = self.logs.max(1)
        logs = np.maximum(self.logs - self.top[:, None], -_FLOOR)
        lower = np.minimum(logs[:, 1:], logs[:, :-1])
        rise = np.maximum(np.abs(np.diff(logs)), 1e-9)
        self._lower, self._gain = np.exp(lower), np.exp(lower) * np.expm1(rise)
        run = np.diff(self.knots) / rise
        self._run = run / (run * self._gain).sum(1, keepdims=True)

    def mass_below(self, levels: np.ndarray) -> np.ndarray:
        """Return the mass (rows,) where the log density is under `levels` (rows,)."""
        height = np.exp(np.minimum(levels - self.top, 1.0))[:, None]
        gain = np.clip(height - self._lower, 0.0, self._gain)
        return np.minimum(np.einsum("nm,nm->n", self._run, gain), 1.0)
