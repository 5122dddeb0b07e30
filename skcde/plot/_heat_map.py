"""The conditional density as a heat map over one feature."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._optional import optional_module
from .._persistence import saved
from .._tables import column_position, column_values, take_rows, with_column
from .._wrappers import table_for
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
_NEIGHBORS = 40


def _nearest_rows(
    values: np.ndarray, grid: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows nearest each grid point and their weights, (points, count)."""
    order = np.random.default_rng(0).permutation(len(values))[:20_000]
    distances = np.abs(values[order] - grid[:, None])
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :count]
    distances = np.take_along_axis(distances, nearest, 1)
    distances -= distances[:, :1]
    weights = 1 - np.square(distances / (1.01 * distances[:, -1:] + 1e-300))
    return order[nearest], weights / weights.sum(1, keepdims=True)


@saved("ConditionalDensityDisplay")
@dataclass(eq=False, repr=False)
class ConditionalDensityDisplay(Display):
    """A heat map of p(y | x) over one feature, with the data on top.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    x_grid : ndarray of shape (n_x,)
    y_grid : ndarray of shape (n_y,)
    density : ndarray of shape (n_x, n_y)
    points : ndarray of shape (rows, 2)
        The data's feature and y, without the censored rows.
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
        self.scatter_ = draw_points(ax, self.points)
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

        Parameters
        ----------
        estimator : fitted estimator
            Conditional; bare, or in a pipeline or search.
        X : array-like of shape (rows, features)
        y : array-like of shape (rows,)
        feature : int or str, default=0
            The position or name of the numeric column along the horizontal axis.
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
        x = column_values(table, position)
        known = np.flatnonzero(np.isfinite(x))  # A pipeline may impute the others.
        alone = table.shape[1] == 1
        x_grid = axis_points(
            x[known],
            _X_POINTS if alone else _X_POINTS_WHEN_AVERAGED,
            (x[known].min(), x[known].max()) if np.ptp(x[known]) else (-np.inf, np.inf),
        )
        [y_grid] = target_points(Y, distribution, _Y_POINTS)
        rows, weights = _nearest_rows(x[known], x_grid, 1 if alone else _NEIGHBORS)
        moved = with_column(
            take_rows(table, known[rows.ravel()]),
            position,
            x_grid.repeat(rows.shape[1]),
        )
        each = one_column_distribution(estimator, moved)
        density, masses = (
            np.einsum("xk,xky->xy", weights, part.reshape(*rows.shape, part.shape[1]))
            for part in (drawn_density(each, y_grid), atom_probabilities(each))
        )
        atoms = (each.atoms, masses) if masses.size else None
        labels = axis_label(table, position, f"x{position}"), axis_label(y, 0, "y")
        points = np.column_stack([x, Y])[is_exact]
        return cls(x_grid, y_grid, density, points, *labels, atoms).plot(ax, **style)
