"""The map between a user's units and standardised columns."""

from dataclasses import dataclass

import numpy as np

from .._persistence import saved

# Far enough that no density is left, near enough that fourth powers are finite.
_FARTHEST = 1e50


@saved("Units")
@dataclass(frozen=True)
class Units:
    """The mean and scale of each column."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, weights: np.ndarray | None = None) -> "Units":
        """Return a table's units. A column that is constant keeps the scale 1."""
        size = np.abs(table).max(0)
        # Dividing by a power of two is exact, and keeps the squares finite.
        power = np.ldexp(0.5, np.frexp(size)[1])
        shrunk = table / power
        flat = constant_columns(table)
        weights = np.ones(len(table)) if weights is None else weights
        shares = weights / weights.sum()
        mean = shares @ shrunk
        scale = np.sqrt(shares @ np.square(shrunk - mean))
        return cls(
            np.where(flat, table[0], mean * power), np.where(flat, 1.0, scale * power)
        )

    @classmethod
    def identity(cls, n_columns: int) -> "Units":
        return cls(np.zeros(n_columns), np.ones(n_columns))

    @property
    def log_jacobian(self) -> float:
        """What to add to a standardised log density."""
        return -float(np.log(self.scale).sum())

    def log_slope(self, values: np.ndarray) -> float:
        return self.log_jacobian

    def column(self, index: int) -> "Units":
        return Units(self.mean[[index]], self.scale[[index]])

    def standardise(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            result = (values - self.mean) / self.scale
        return np.clip(result, -_FARTHEST, _FARTHEST, out=result)

    def restore(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale + self.mean


def constant_columns(table: np.ndarray) -> np.ndarray:
    """Return which columns vary by no more than rounding error."""
    low, high = table.min(0) / 2, table.max(0) / 2
    return high - low <= 4 * np.finfo(float).eps * np.abs(high)
