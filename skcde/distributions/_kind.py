"""What a distribution knows of its y, and the checks of what it is asked."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._persistence import saved
from ._observations import (
    check_names,
    is_censored,
    numbers,
    read_observations,
)
from ._steps import Steps
from ._support import Support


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
