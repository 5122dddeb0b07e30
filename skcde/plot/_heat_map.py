"""The conditional density as a heat map over one feature."""

from dataclasses import dataclass
from math import ceil
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data import Calendar
from .._optional import optional_module
from .._persistence import saved
from .._tables import column_of, column_position, column_values, take_rows, with_column
from .._wrappers import table_for, without_columns
from ._base import (
    Display,
    atom_probabilities,
    axis_label,
    axis_points,
    draw_points,
    drawn_density,
    observed_points,
    one_column_distribution,
    target_points,
)

_Y_POINTS, _X_POINTS, _X_POINTS_WHEN_AVERAGED = 200, 150, 48
_NEIGHBORS, _CELLS_PER_AVERAGE = 40, 3
_EPOCH, _MICROSECONDS_PER_DAY = np.datetime64("1970-01-01", "us"), 86_400e6


def _nearest_rows(
    values: np.ndarray, grid: np.ndarray, count: int, pool: int = 20_000
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows nearest each grid point and their weights, (points, count).

    They are among a random `pool` of the rows that have a value.
    """
    known = np.flatnonzero(np.isfinite(values))  # A pipeline may impute the others.
    order = np.random.default_rng(0).permutation(known)[:pool]
    distances = np.abs(values[order] - grid[:, None])
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :count]
    distances = np.take_along_axis(distances, nearest, 1)
    distances -= distances[:, :1]
    weights = 1 - np.square(distances / (1.01 * distances[:, -1:] + 1e-300))
    return order[nearest], weights / weights.sum(1, keepdims=True)


def _feature_grid(x: np.ndarray, table: Any) -> np.ndarray:
    x = x[np.isfinite(x)]
    count = _X_POINTS if table.shape[1] == 1 else _X_POINTS_WHEN_AVERAGED
    return axis_points(x, count, (x.min(), x.max()) if np.ptp(x) else (-np.inf, np.inf))


def _along_numbers(table: Any, position: int) -> tuple[Any, ...]:
    """Return the feature, its grid, rows moved to each point, and their weights."""
    x = column_values(table, position)
    grid = _feature_grid(x, table)
    rows, weights = _nearest_rows(x, grid, 1 if table.shape[1] == 1 else _NEIGHBORS)
    moved = grid.repeat(rows.shape[1])
    return (
        x,
        grid,
        with_column(take_rows(table, rows.ravel()), position, moved),
        weights,
    )


def _along_dates(table: Any, days: np.ndarray) -> tuple[Any, ...]:
    """Return the same for `days` since 1970, with a grid of dates.

    Rows keep their dates and span a few cells. Moved to the grid, they would alias
    any cycle that is shorter than its step.
    """
    grid = _feature_grid(days, table)
    count = min(ceil(_CELLS_PER_AVERAGE * len(days) / len(grid)), _NEIGHBORS)
    pool = count * len(grid) // _CELLS_PER_AVERAGE
    rows, weights = _nearest_rows(days, grid, count, pool)
    dates = _EPOCH + (grid * _MICROSECONDS_PER_DAY).astype("m8[us]")
    return days, dates, take_rows(table, rows.ravel()), weights


def _local_days(table: Any, position: int) -> np.ndarray | None:
    """Return a column of dates in days since 1970 on its own clocks, or else None."""
    alone = without_columns(table, [j for j in range(table.shape[1]) if j != position])
    column = Calendar.of(alone, np.arange(table.shape[0])).columns.get(0)
    if column is None or column.kind != "dates":
        return None
    times = column.read(column_of(alone, 0), position)
    return (times.instants + np.nan_to_num(times.offsets)) / _MICROSECONDS_PER_DAY


@saved("ConditionalDensityDisplay")
@dataclass(eq=False, repr=False)
class ConditionalDensityDisplay(Display):
    """A heat map of p(y | x) over one feature, with the data on top.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    x_grid : ndarray of shape (n_x,)
        Numbers, or dates as ``datetime64``.
    y_grid : ndarray of shape (n_y,)
    density : ndarray of shape (n_x, n_y)
    points : ndarray of shape (rows, 2)
        The data's feature and y, without the censored rows. Dates are days since 1970.
    xlabel, ylabel : str
    atoms : tuple of ndarray of shapes (k,) and (n_x, k), optional
        Atoms and their probabilities, drawn as bands of that thickness.

    Attributes
    ----------
    ax_, figure_, mesh_, scatter_ : matplotlib objects

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skcde import EpsilonKDE
    >>> from skcde.plot import ConditionalDensityDisplay
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = EpsilonKDE().fit(X[["bmi"]], y)
    >>> display = ConditionalDensityDisplay.from_estimator(model, X[["bmi"]], y)
    >>> display.ax_.get_xlabel()
    'bmi'
    """

    x_grid: np.ndarray
    y_grid: np.ndarray
    density: np.ndarray
    points: np.ndarray
    xlabel: str = "x"
    ylabel: str = "y"
    atoms: tuple[np.ndarray, np.ndarray] | None = None

    def plot(self, ax: Any = None, *, colorbar: bool = True, **style: Any) -> Self:
        """Draw the heat map. Colour follows the square root, so that tails show.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        colorbar : bool, default=True
        **style
            Passed to ``pcolormesh``. Give panels one ``vmax`` to compare them.

        Returns
        -------
        self
        """
        ax = self._use(ax)
        if "norm" not in style:
            limits = style.pop("vmin", 0), style.pop("vmax", None)
            colors = optional_module("matplotlib.colors", "plot")
            style["norm"] = colors.PowerNorm(0.5, *limits)
        style = {"cmap": "Blues", "shading": "gouraud", "rasterized": True} | style
        self.mesh_ = ax.pcolormesh(self.x_grid, self.y_grid, self.density.T, **style)
        points = self.points
        if self.x_grid.dtype.kind == "M":
            dates = optional_module("matplotlib.dates", "plot")
            locator = ax.xaxis.get_major_locator()
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
            points = points + np.array([dates.date2num(_EPOCH), 0])
        self.scatter_ = draw_points(ax, points)
        ax.set(xlim=self.x_grid[[0, -1]], ylim=self.y_grid[[0, -1]])
        if self.atoms is not None:
            half = 0.04 * np.ptp(self.y_grid)
            for atom, mass in zip(self.atoms[0], self.atoms[1].T, strict=True):
                label = f"P(y = {atom:g}): {mass.min():.2f} to {mass.max():.2f}"
                band = atom - half * mass, atom + half * mass
                ax.fill_between(self.x_grid, *band, color="C1", lw=0, label=label)
            ax.set_ylim(self.y_grid[0] - half, self.y_grid[-1] + half)
            ax.legend(frameon=False, loc="upper left")
        ax.set(xlabel=self.xlabel, ylabel=self.ylabel)
        if colorbar:
            self.figure_.colorbar(self.mesh_, ax=ax, label="density")
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        feature: int | str = 0,
        *,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Draw a fitted model's density over the range of the data.

        With several features, each value of `feature` shows the average density of
        the 40 rows nearest to it, moved to that value. The other features thus vary
        as they do in the data, and the picture can be held against the points.

        Along dates, it shows the average density of nearby rows as they are, so
        cycles that are too short to draw are averaged out.

        Parameters
        ----------
        estimator : fitted estimator
            Conditional; bare, or in a pipeline or search.
        X : array-like of shape (rows, features)
        y : array-like of shape (rows,)
        feature : int or str, default=0
            The position or name of the horizontal axis's column: numbers or dates.
        ax : matplotlib Axes, optional
        **style
            Passed to :meth:`plot`.

        Returns
        -------
        ConditionalDensityDisplay
        """
        table = table_for(estimator, X)
        distribution = one_column_distribution(estimator, table)
        Y, is_exact = observed_points(y, distribution)
        position = column_position(table, feature)
        days = _local_days(table, position)
        x, x_grid, moved, weights = (
            _along_numbers(table, position)
            if days is None
            else _along_dates(table, days)
        )
        [y_grid] = target_points(Y, distribution, _Y_POINTS)
        each = one_column_distribution(estimator, moved)
        density, masses = (
            np.einsum(
                "xk,xky->xy", weights, part.reshape(*weights.shape, part.shape[1])
            )
            for part in (drawn_density(each, y_grid), atom_probabilities(each))
        )
        atoms = (each.atoms, masses) if masses.size else None
        labels = axis_label(table, position, f"x{position}"), axis_label(y, 0, "y")
        points = np.column_stack([x, Y])[is_exact]
        return cls(x_grid, y_grid, density, points, *labels, atoms).plot(ax, **style)
