"""What a distribution knows of y, and how it reads a user's values by that."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from .._persistence import saved
from ._observations import check_names, is_censored, numbers, read_observations
from ._steps import Steps
from ._support import Support


@saved("Kind")
@dataclass(frozen=True)
class Kind:
    """The support of y, the names of its columns, its steps and its atoms.

    Of several columns, the steps and the atoms are in `each`, if any has some.
    """

    support: Support
    names: list[str] | None = None
    steps: Steps | None = None
    atoms: np.ndarray = field(default_factory=lambda: np.empty(0))
    each: tuple[tuple[Steps | None, np.ndarray], ...] = ()

    @property
    def is_discrete(self) -> bool:
        """Whether any value of any column has a probability of its own."""
        return bool(self.steps or len(self.atoms) or self.each)

    @property
    def step_sizes(self) -> Any:
        """The parameter `resolution` that declares this kind."""
        if self.each:
            return [steps and steps.size for steps, _ in self.each]
        return self.steps and self.steps.size

    @property
    def all_atoms(self) -> Any:
        """The parameter `atoms` that declares this kind."""
        return [atoms.copy() for _, atoms in self.each] or self.atoms.copy()

    @property
    def latent_support(self) -> Support:
        """The range of one column's values before they are rounded to steps."""
        if self.steps is None:
            return self.support
        low, high = self.steps.edges(self.support.low, self.support.high)
        if self.support.periodic[0]:
            high = low + self.support.length
        return replace(self.support, low=low, high=high)

    def take(self, columns: list[int]) -> "Kind":
        """Return the kind of some of the columns."""
        if self.support.n_columns == 1:
            return self
        names = self.names and [self.names[j] for j in columns]
        kind = Kind(self.support.take(columns), names)
        each = tuple(self.each[j] for j in columns) if self.each else ()
        if len(each) == 1:
            return replace(kind, steps=each[0][0], atoms=each[0][1])
        return replace(kind, each=each) if any(s or len(a) for s, a in each) else kind

    def position(self, column: Any) -> int:
        """Return that of a column that is given by its name or its position."""
        d, names = self.support.n_columns, self.names or []
        if isinstance(column, str) and column in names:
            return names.index(column)
        is_number = isinstance(column, Integral) and not isinstance(column, bool)
        if is_number and -d <= column < d:
            return int(column) % d
        known = f" or one of {names}" if names else ""
        raise ValueError(
            f"y has no column {column!r}: give a position below {d}{known}."
        )

    def positions(self, columns: Any) -> list[int]:
        """Return those of one column or of a list of them."""
        found = [self.position(c) for c in np.atleast_1d(np.array(columns, object))]
        if not found or len(set(found)) < len(found):
            raise ValueError(
                "columns must name distinct columns of y: at least one, and none "
                f"twice; got {columns!r}."
            )
        return found

    def snapped(self, Y: np.ndarray) -> np.ndarray:
        """Return values (..., columns) with each column that has steps on them."""
        Y = np.array(Y)
        for j, (steps, _) in enumerate(self.each or [(self.steps, self.atoms)]):
            Y[..., j] = Y[..., j] if steps is None else steps.nearest(Y[..., j])
        return Y

    def above(self, y: np.ndarray) -> np.ndarray:
        """Return the bound from which on one column's values are above `y`."""
        if self.steps is None:
            return np.where(np.isin(y, self.atoms), np.nextafter(y, np.inf), y)
        return self.steps.nearest(self.steps.within(y, y)[1] + self.steps.size)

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
                f"{what} is for one column, and y has {self.support.n_columns}. Ask it "
                "of the distribution's marginal(column)."
            )
        if ordered and self.support.periodic[0]:
            raise ValueError(f"{what} has no meaning for an angle. Use hdr or expect.")

    def _in_order(self, y: Any) -> Any:
        """Return a dict, or a series with names in its index, in the columns' order."""
        d, is_row = self.support.n_columns, hasattr(y, "keys") and np.ndim(y) < 2
        keys = list(y.keys()) if is_row and d > 1 else []
        is_named = self.names and any(isinstance(key, str) for key in keys)
        if not keys or not (is_named or isinstance(y, Mapping)):
            return y
        places = [self.position(key) for key in keys]
        if sorted(places) != list(range(d)):
            raise ValueError(f"y must have each of its {d} columns once; got {keys}.")
        return np.stack(
            np.broadcast_arrays(*(y[keys[k]] for k in np.argsort(places))), -1
        )

    def per_row(self, y: Any, n_rows: int) -> np.ndarray:
        """Return `y` as (rows or 1, k, columns), where only one row has k > 1."""
        if is_censored(y):
            y = read_observations(y).exact("This method", "Use logpdf.")
        check_names(y, self.names)
        values, n, d = numbers(self._in_order(y), "y"), n_rows, self.support.n_columns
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
        """Return values (..., columns) with angles inside their support."""
        if not self.support.periodic.any():
            return Y
        is_kept = np.isinf(Y) | ((self.support.low <= Y) & (self.support.high >= Y))
        return np.where(is_kept, Y, self.support.wrap(np.where(is_kept, 0.0, Y)))
