"""Read and check what a user gives: values of y, exact or censored, and levels."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from .._tables import as_frame, column_names, column_of

if TYPE_CHECKING:
    from ._kind import Kind

CENSORED = np.dtype([("low", float), ("high", float)])


class Observations(NamedTuple):
    """The bounds of y, each (rows, columns): the same array if all are exact."""

    low: np.ndarray
    high: np.ndarray
    names: list[str] | None

    def exact(self, what: str, instead: str) -> np.ndarray:
        """Return the values, for `what` has no meaning if any is censored."""
        if self.low is not self.high:
            row = np.argmax((self.low != self.high).any(1))
            raise ValueError(
                f"{what} has no meaning for a censored y, as in row {row}. {instead}"
            )
        return self.low


def _is_time(values: Any) -> bool:
    while isinstance(values, list | tuple) and values:
        values = values[0]
    dtype = getattr(values, "dtype", getattr(values, "type", ""))
    dtype = getattr(getattr(dtype, "categories", None), "dtype", dtype)
    return str(dtype).lower().startswith(("date", "time", "duration", "period"))


def _is_unreadable(values: Any) -> bool:
    try:
        values = np.asarray(values)
        return np.iscomplexobj(values) or not np.isfinite(values.astype(float)).all()
    except (TypeError, ValueError):
        return True


def _columns_where(table: Any, test: Callable[[Any], bool]) -> list[Any]:
    names = column_names(table)
    if names:
        columns = (column_of(table, j).to_native() for j in range(len(names)))
        return [name for name, c in zip(names, columns, strict=True) if test(c)]
    if isinstance(table, np.ndarray) and table.ndim == 2:
        return [j for j, column in enumerate(table.T) if test(column)]
    return []


def refuse_times(table: Any, name: str) -> None:
    """Raise an error for dates, which would turn into nanoseconds without a word."""
    columns = _columns_where(table, _is_time) if as_frame(table) is not None else []
    if columns or (as_frame(table) is None and _is_time(table)):
        where = f" in column(s) {columns}" if columns else ""
        raise ValueError(
            f"{name} holds dates or times{where}. Convert them to numbers first."
        )


def finite_numbers(
    table: Any, name: str, check: Callable[[], np.ndarray]
) -> np.ndarray:
    """Return ``check()``; if that fails, say which columns of `table` are at fault."""
    refuse_times(table, name)
    try:
        return check()
    except (TypeError, ValueError) as error:
        columns = _columns_where(table, _is_unreadable)
        if not columns:
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"Column(s) {columns} of {name} must hold finite numbers only. {error}"
        ) from None


def numbers(values: Any, name: str) -> np.ndarray:
    """Return an array of any shape, which may hold infinity but no NaN."""
    refuse_times(values, name)
    array = np.asarray(values, dtype=float)
    if np.isnan(array).any():
        row = np.argwhere(np.isnan(np.atleast_1d(array)))[0, 0]
        raise ValueError(f"Input {name} contains NaN, first in row {row}.")
    return array


def checked_bounds(low: Any, high: Any) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.broadcast_arrays(numbers(low, "low"), numbers(high, "high"))
    is_bad = np.ravel((low > high) | np.isposinf(low) | np.isneginf(high))
    if is_bad.any():
        row = np.argmax(is_bad)
        raise ValueError(
            f"The bounds of a censored y must be in order and hold a number, but row "
            f"{row} has low={low.flat[row]:g} and high={high.flat[row]:g}."
        )
    return low, high


def is_censored(y: Any) -> bool:
    return isinstance(y, np.ndarray | np.void) and y.dtype.names is not None


def _bounds(y: Any, kind: "Kind | None") -> tuple[np.ndarray, np.ndarray]:
    """Read `skcde.censored`'s fields, or scikit-survival's event and time.

    A row without its event has outlived its time, which matters on a step or an atom.
    """
    names = y.dtype.names
    if names == CENSORED.names:
        return checked_bounds(y["low"], y["high"])
    if len(names) != 2 or y.dtype[0].kind != "b":
        raise ValueError(
            f"A structured y must come from skcde.censored, or have a boolean event "
            f"and a time, as in scikit-survival; this one has the fields {names}."
        )
    has_event = y[names[0]]
    low, high = checked_bounds(y[names[1]], np.where(has_event, y[names[1]], np.inf))
    return low if kind is None else np.where(has_event, low, kind.above(low)), high


def target_names(y: Any) -> list[str] | None:
    names = column_names(y) or [getattr(y, "name", None)]
    return names if all(isinstance(n, str) and n for n in names) else None


def check_names(y: Any, expected: list[str] | None) -> None:
    names = target_names(y)
    if names and expected and min(len(names), len(expected)) > 1 and names != expected:
        raise ValueError(
            f"y has the columns {names}. They must be those seen in fit, in the same "
            f"order: {expected}."
        )


def read_observations(
    y: Any, name: str = "y", kind: "Kind | None" = None
) -> Observations:
    """Return a y of shape (rows,) or (rows, columns), which may have no rows."""
    if is_censored(y):
        low, high = (bound.reshape(-1, 1) for bound in _bounds(y, kind))
        return Observations(low, low if (low == high).all() else high, None)
    options = {"dtype": np.float64, "order": "C", "ensure_min_samples": 0}
    Y = finite_numbers(
        y, name, lambda: check_array(y, ensure_2d=False, input_name=name, **options)
    )
    Y = Y if Y.ndim == 2 else Y.reshape(-1, 1)
    return Observations(Y, Y, target_names(y))


def check_coverage(coverage: float, name: str = "coverage") -> None:
    if np.ndim(coverage) or not 0 < coverage < 1:
        raise ValueError(
            f"{name} must be one number between 0 and 1, got {coverage!r}."
        )


def checked_levels(levels: Any, name: str) -> np.ndarray:
    u = np.atleast_1d(numbers(levels, name))
    if u.ndim != 1 or ((u < 0) | (u > 1)).any():
        raise ValueError(f"{name} must be a list of numbers in [0, 1], got {levels!r}.")
    return u
