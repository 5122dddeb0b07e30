"""Units and maps of columns that outliers, codes and skew do not sway."""

from dataclasses import dataclass

import numpy as np

from .._persistence import saved
from ..distributions import Units, constant_columns

NORMAL_INTERDECILE_RANGE = 2.56
#: Standardised training values are clipped here, so that single precision holds them.
FARTHEST = 1e9
_MAX_ROWS = 50_000  # Enough for any quantile that is used here.
# Outliers that inflate a standard deviation less than this stay in it, so that a given
# bandwidth means what it does in the papers. Red wine's columns reach 1.7.
_MAX_INFLATION = 3.0
_LINEAR_SPREADS = 3.0  # Beyond this many, a column is compressed.
_CODE_DISTANCE = 5.0  # Interquartile ranges from the bulk, at which a value is a code.
# Of the upper half of the interdecile range to the lower. An exponential law has 2.7.
_SKEWED, _EVEN = 3.0, 1.2


def rounded(values: np.ndarray, bits: int = 16) -> np.ndarray:
    """Return `values` to a multiple of 2^-bits.

    A change of the user's units moves the last bits. Trees and gradient descent would
    turn that into another fit.
    """
    return np.round(values * 2.0**bits) / 2.0**bits


def quantiles(
    table: np.ndarray, levels: list[float], weights: np.ndarray | None = None
) -> np.ndarray:
    """Return each column's quantiles, (levels, ...), from rows in random order."""
    table = table[:: 1 + len(table) // _MAX_ROWS] / 2  # Differences must stay finite.
    if weights is None or not np.ptp(weights):
        return 2 * np.quantile(table, levels, axis=0)
    weights = weights[:: 1 + len(weights) // _MAX_ROWS]
    return 2 * np.quantile(table, levels, 0, method="inverted_cdf", weights=weights)


def winsorized(table: np.ndarray) -> np.ndarray:
    """Return each standardised column clipped far outside its bulk.

    The bulk counts the median once, so that one common value does not make all others
    outliers.
    """
    ends = []
    for x in np.atleast_2d(table[:: 1 + len(table) // _MAX_ROWS].T):
        median = np.median(x)
        first, last = quantiles(np.append(x[x != median], median), [0.05, 0.95])
        ends.append((min(first, median), max(last, median)))
    low, high = np.reshape(ends, (-1, 2)).T
    return table.clip(low - 3 * (high - low), high + 3 * (high - low))


def robust_scale(table: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the spread of each standardised column's bulk, at most 1."""
    low, high = quantiles(table, [0.1, 0.9], weights)
    spread = (high - low) / NORMAL_INTERDECILE_RANGE
    return np.where(high - low > 1e-9, np.minimum(spread, 1.0), 1.0)


def standard_units(table: np.ndarray, weights: np.ndarray | None = None) -> Units:
    """Return each column's mean and deviation, without outliers that rule them."""
    units, n = Units.of(table, weights), len(table)
    if n < 8:
        return units
    level = max(0.05, 1 / (n - 1))  # At least one row lies beyond it.
    low, high = quantiles(table, [level, 1 - level])
    with np.errstate(over="ignore"):
        is_near = (table >= low - 3 * (high - low)) & (table <= high + 3 * (high - low))
    mean, scale = units.mean.copy(), units.scale.copy()
    for j in np.flatnonzero(~is_near.all(0)):
        rows = is_near[:, j]
        near = table[rows, j : j + 1]
        bulk = Units.of(near, None if weights is None else weights[rows])
        is_inflated = scale[j] / _MAX_INFLATION > bulk.scale[0]
        if is_inflated and not constant_columns(near)[0]:
            mean[j], scale[j] = bulk.mean[0], bulk.scale[0]
    return Units(mean, scale)


def bulk_units(table: np.ndarray, weights: np.ndarray | None = None) -> Units:
    """Return each column's median, and its deviation or its bulk's if that is less."""
    units = standard_units(table, weights)
    standard = units.standardise(table)
    median = quantiles(standard, [0.5], weights)[0]
    return Units(units.restore(median), units.scale * robust_scale(standard, weights))


def _unskewing(distinct: np.ndarray, skewed: float) -> tuple[float, float]:
    """Return the origin and the softness of the mildest asinh that evens a column."""
    first, low, middle, high, last = np.quantile(distinct, [0.02, 0.1, 0.5, 0.9, 0.98])
    if len(distinct) < 20 or 1 / skewed < (high - middle) / (middle - low) < skewed:
        return 0.0, np.inf
    if high - middle < middle - low:
        origin, softness = _unskewing(-distinct[::-1], skewed)
        return -origin, softness
    # The least value may be a code, far below the others.
    origin = distinct[distinct >= first - (middle - first)][0]
    softnesses = np.geomspace(last - origin, max(low - origin, 1e-12) / 8, 40)
    a, b, c = np.arcsinh((np.array([[low], [middle], [high]]) - origin) / softnesses)
    even = softnesses[c - b < _EVEN * (b - a)]
    return origin, even.max(initial=softnesses[-1])


@saved("Compression")
@dataclass(frozen=True)
class Compression:
    """A map of columns that is linear in their bulk and logarithmic beyond it.

    A column with a finite `softness` is first unskewed by asinh about its `origin`.
    """

    centre: np.ndarray
    spread: np.ndarray
    gain: np.ndarray
    origin: np.ndarray | None = None
    softness: np.ndarray | None = None

    @classmethod
    def of(cls, X: np.ndarray, *, skewed: float = _SKEWED) -> "Compression":
        """Return the map that gives the bulk of each varying column unit variance.

        The bulk is found among the distinct values, so that a code such as 99 for
        "not detected" is an outlier however many rows have it.
        """
        X = X[:: 1 + len(X) // _MAX_ROWS]
        centre, gain, origin = np.zeros((3, X.shape[1]))
        spread, softness = np.ones(X.shape[1]), np.full(X.shape[1], np.inf)
        for j, x in enumerate(X.T):
            x = x[~np.isnan(x)]
            distinct = np.unique(x)
            if len(distinct) < 2:
                continue
            origin[j], softness[j] = _unskewing(distinct, skewed)
            if np.isfinite(softness[j]):
                x, distinct = (
                    np.arcsinh((v - origin[j]) / softness[j]) for v in (x, distinct)
                )
            low, high = np.quantile(distinct, [0.25, 0.75])
            bulk = x[np.abs(x - (low + high) / 2) <= _CODE_DISTANCE * (high - low)]
            size = max(bulk.std(), 1e-100)
            centre[j] = np.median(bulk)
            spread[j] = size * robust_scale(bulk[:, None] / size)[0]
            gain[j] = 1 / max(_compressed((bulk - centre[j]) / spread[j]).std(), 1e-3)
        return cls(centre, spread, gain, origin, softness)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        if self.softness is not None and np.isfinite(self.softness).any():
            even = np.arcsinh((X - self.origin) / self.softness)
            X = np.where(np.isfinite(self.softness), even, X)
        return rounded(_compressed((X - self.centre) / self.spread) * self.gain, 20)


@saved("Logarithms")
@dataclass(frozen=True)
class Logarithms:
    """The logs of some standardised `columns`, from the user's `zeros`, in `units`.

    In them, a product of powers is a line. No size is taken to be under `least`.
    """

    columns: np.ndarray
    zeros: np.ndarray
    least: np.ndarray
    units: Units

    @classmethod
    def of(cls, X: np.ndarray, zeros: np.ndarray) -> "Logarithms | None":
        """Return those of the first columns that lie above their `zeros`, if any do."""
        least = X[:, : len(zeros)].min(0) - zeros
        columns = np.flatnonzero(
            (least > 1e-9) & (least < 100 * np.ptp(X, axis=0)[: len(zeros)])
        )
        if not len(columns):
            return None
        units = Units.of(np.log(X[:, columns] - zeros[columns]))
        return cls(columns, zeros[columns], least[columns], units)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        X, sizes = X.copy(), np.maximum(X[:, self.columns] - self.zeros, self.least)
        X[:, self.columns] = self.units.standardise(np.log(sizes))
        return X


def _compressed(U: np.ndarray) -> np.ndarray:
    inner = U.clip(-_LINEAR_SPREADS, _LINEAR_SPREADS)
    return inner + np.arcsinh(U - inner)
