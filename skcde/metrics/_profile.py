"""The mass of a one-column density that lies below a level of that density."""

import numpy as np

from ..distributions import Densities

_FLOOR = 60.0  # Nats below the peak, at which a density is taken as zero.


class Profile:
    """Each row's log density at its knots, taken as linear between them."""

    def __init__(self, densities: Densities) -> None:
        knots = densities.knots()
        self.knots = np.sort(np.hstack([knots, (knots[:, 1:] + knots[:, :-1]) / 2]))
        self.logs = densities.logpdf(self.knots[..., None])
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
