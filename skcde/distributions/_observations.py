"""Read and check what a user gives: values of y, exact or censored, and levels."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from .._persistence import saved
from .._tables import as_frame, column_names, column_of
from ._steps import Steps
from ._support import Support

CENSORED = np.dtype([("low", float), ("high", float)])


class Observations(NamedTuple):
    """The bounds of y, each (rows, columns): the same array if all are exact."""

    low: np.ndarray
    high: np.ndarray
    names: list[str] | None  # Those of several columns, which could be mixed up.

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


def _bounds(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Read `skcde.censored`'s fields, or scikit-survival's event and time."""
    names = y.dtype.names
    if names == CENSORED.names:
        return checked_bounds(y["low"], y["high"])
    if len(names) != 2 or y.dtype[0].kind != "b":
        raise ValueError(
            f"A structured y must come from skcde.censored, or have a boolean event "
            f"and a time, as in scikit-survival; this one has the fields {names}."
        )
    return checked_bounds(y[names[1]], np.where(y[names[0]], y[names[1]], np.inf))


def target_names(y: Any) -> list[str] | None:
    names = column_names(y)
    return names if len(names) > 1 and all(isinstance(n, str) for n in names) else None


def check_names(y: Any, expected: list[str] | None) -> None:
    names = target_names(y)
    if names and expected and names != expected:
        raise ValueError(
            f"y has the columns {names}. They must be those seen in fit, in the same "
            f"order: {expected}."
        )


def read_observations(y: Any, name: str = "y") -> Observations:
    """Return a y of shape (rows,) or (rows, columns), which may have no rows."""
    if is_censored(y):
        low, high = (bound.reshape(-1, 1) for bound in _bounds(y))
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


@saved("Kind")
@dataclass(frozen=True)
class Kind:
    """The support of y, the names of its columns, its steps and its atoms."""

    support: Support
    names: list[str] | None = None
    steps: Steps | None = None
    atoms: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each column."""
        low, high = self.support.low, self.support.high
        if self.steps is None:
            return low, high
        return self.steps.within(
            low, high - self.support.periodic * self.steps.size / 2
        )

    def require_one_column(self, what: str, *, ordered: bool = False) -> None:
        """Refuse several columns, and with `ordered` also an angle."""
        if self.support.n_columns > 1:
            raise ValueError(
                f"{what} has no joint meaning for y of {self.support.n_columns} "
                "columns. Ask it of the distribution's marginal(column)."
            )
        if ordered and self.support.periodic[0]:
            raise ValueError(f"{what} has no meaning for an angle. Use hdr or expect.")

    def per_row(self, y: Any, n_rows: int) -> np.ndarray:
        """Return `y` as (rows or 1, k, columns), where only one row has k > 1."""
        if is_censored(y):
            y = read_observations(y).exact("This method", "Use logpdf.")
        check_names(y, self.names)
        values, n, d = numbers(y, "y"), n_rows, self.support.n_columns
        shapes = [(n,), (), (1,), (n, 1)] if d == 1 else [(n, d), (d,), (1, d)]
        if values.shape in shapes:
            return values.reshape(-1, 1, d)
        if n == 1 and values.shape[1:] in ([(), (1,)] if d == 1 else [(d,)]):
            return values.reshape(1, -1, d)
        raise ValueError(
            f"y must have shape {shapes[0]}, or {shapes[1]} for one value that all "
            f"rows share; got {values.shape}. For many values per row, use pdf_grid."
        )

    def grid(self, grid: Any) -> np.ndarray:
        """Return `grid` as (1, points, columns)."""
        check_names(grid, self.names)
        points, d = numbers(grid, "grid"), self.support.n_columns
        if d == 1 and points.ndim < 2:
            points = points.reshape(-1, 1)
        if points.ndim != 2 or points.shape[1] != d:
            raise ValueError(f"grid must have shape (points, {d}), got {points.shape}.")
        return points[None]

    def ordered(self, Y: np.ndarray) -> np.ndarray:
        """Return one column's values (rows, k), with angles inside their support."""
        y = Y[..., 0]
        if not self.support.periodic[0]:
            return y
        is_kept = np.isinf(y) | ((self.support.low <= y) & (y <= self.support.high))
        return np.where(is_kept, y, self.support.wrap(np.where(is_kept, 0.0, y)))
