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
    def of(cls, table: np.ndarray) -> "Units":
        """Return a table's units. A column that is constant keeps the scale 1."""
        size = np.abs(table).max(0)
        # Dividing by a power of two is exact, and keeps the squares finite.
        power = np.ldexp(0.5, np.frexp(size)[1])
        shrunk = table / power
        flat = constant_columns(table)
        mean = np.where(flat, table[0], shrunk.mean(0) * power)
        return cls(mean, np.where(flat, 1.0, shrunk.std(0) * power))

    @property
    def log_jacobian(self) -> float:
        """What to add to a standardised log density."""
        return -float(np.log(self.scale).sum())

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
