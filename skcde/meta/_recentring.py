"""The map that moves a far task's y to where the training tasks were."""

from dataclasses import dataclass

import numpy as np

from .._persistence import saved
from ..distributions import Support

_AFFINE_SHARE = 0.99  # Of the way from the origin to a bound.
_LEAST_ROOM = 1e-6  # Between the origin and a bound.


@saved("MetaRecentring")
@dataclass(frozen=True)
class Recentring:
    """The `Warp` y -> `image` + (y - `origin`) / `scale`; each is (columns,).

    Close to a bound it turns straight to that bound, so it maps `support` onto itself.
    """

    origin: np.ndarray
    image: np.ndarray
    scale: np.ndarray
    support: Support

    def _pieces(self, values: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the offsets within and beyond the affine piece, and the end slope."""
        offsets, support = values - self.origin, self.support
        bounds = np.where(offsets < 0, support.low, support.high)
        is_bounded = np.isfinite(bounds) & ~support.periodic
        before, after = (
            np.where(is_bounded, np.abs(bounds - centre).clip(_LEAST_ROOM), 1.0)
            for centre in (self.origin, self.image)
        )
        reach = _AFFINE_SHARE * np.minimum(before, self.scale * after)
        within = np.where(is_bounded, offsets.clip(-reach, reach), offsets)
        return within, offsets - within, (after - reach / self.scale) / (before - reach)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        within, beyond, slope = self._pieces(values)
        return self.image + within / self.scale + beyond * slope

    def restore(self, values: np.ndarray) -> np.ndarray:
        inverse = Recentring(self.image, self.origin, 1 / self.scale, self.support)
        return inverse.standardise(values)

    def log_slopes(self, values: np.ndarray) -> np.ndarray:
        """Return each column's term of `log_slope`."""
        _, beyond, slope = self._pieces(values)
        return np.log(np.where(beyond == 0, 1 / self.scale, slope))

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        return self.log_slopes(values).sum(-1)

    def take(self, columns: list[int]) -> "Recentring":
        parts = self.origin[columns], self.image[columns], self.scale[columns]
        return Recentring(*parts, self.support.take(columns))
