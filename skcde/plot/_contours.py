"""Contours of a density in two dimensions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._persistence import saved
from .._tables import column_values, take_rows, with_column
from .._wrappers import log_density, predict_distribution, table_for, unwrap
from ..distributions import Distribution, kind_of
from ._base import (
    BLUES,
    MASSES,
    Display,
    axis_label,
    axis_points,
    draw_points,
    exact_points,
    points_of_one_row,
    target_labels,
)

_POINTS, _ARROW_STEP = 121, 6


def _pairs(axes: list[np.ndarray]) -> np.ndarray:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)


def _rows_at(table: Any, pairs: np.ndarray) -> Any:
    """Return `pairs` (rows, 2) as the same kind of table, with the same names."""
    rows = take_rows(table, np.zeros(len(pairs), int))
    return with_column(with_column(rows, 0, pairs[:, 0]), 1, pairs[:, 1])


def _joint_picture(estimator: Any, table: Any) -> tuple[Any, ...]:
    """Return an unconditional model's axes, density, data and score field."""
    if table.shape[1] != 2:
        raise ValueError(f"Contours need X of two columns, not {table.shape[1]}.")
    points = np.column_stack([column_values(table, j) for j in (0, 1)])
    axes = [axis_points(values, _POINTS) for values in points.T]
    rows = _rows_at(table, _pairs(axes))
    density = np.exp(log_density(estimator, rows))
    inner, scaled, _ = unwrap(estimator, rows)
    if not hasattr(inner, "grad_log_density"):
        return axes, density, points, None
    # Only affine scalers can stand before the estimator.
    slopes = np.ptp(np.asarray(scaled), axis=0) / np.ptp(axes, axis=1)
    field = inner.grad_log_density(scaled) * slopes
    return axes, density, points, field.reshape(_POINTS, _POINTS, 2)


def _conditional_picture(distribution: Distribution, y: Any) -> tuple[Any, ...]:
    """Return the same for the average of a conditional model's rows."""
    if distribution.n_columns != 2:
        raise ValueError(
            f"Contours need y of two columns, not {distribution.n_columns}. "
            "ConditionalDensityDisplay draws one, and CornerDisplay any number."
        )
    if any(map(len, distribution.atoms)):
        raise ValueError(
            "Contours cannot show the probability of an atom, and y has some. Use "
            "CornerDisplay."
        )
    read = points_of_one_row if len(distribution) == 1 else exact_points
    points = None if y is None else read(y, distribution)
    distribution = distribution[:: 1 + (len(distribution) - 1) // 50]
    draws = distribution.sample(1 + 500 // len(distribution), 0).reshape(-1, 2)
    shown = draws if points is None else np.vstack([draws, points])
    kind = kind_of(distribution)
    # A step at a bound is drawn as wide as the others.
    ranges = (kind.take([j]).latent_support for j in (0, 1))
    axes = [
        axis_points(values, _POINTS, (own.low[0], own.high[0]), own.periodic[0])
        for values, own in zip(shown.T, ranges, strict=True)
    ]
    grid, inverse = np.unique(kind.snapped(_pairs(axes)), axis=0, return_inverse=True)
    return axes, distribution.pdf_grid(grid).mean(0)[inverse.ravel()], points, None


@saved("ContourDisplay")
@dataclass(eq=False, repr=False)
class ContourDisplay(Display):
    """Contours of a density in two dimensions, with the data and the score field.

    The contours enclose 25, 50, 75, 90 and 99% of the mass in view. Arrows point up
    the gradient of the log density. For a y with atoms, use :class:`CornerDisplay`.
    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    x_grid : ndarray of shape (n_x,)
    y_grid : ndarray of shape (n_y,)
    density : ndarray of shape (n_x, n_y)
    points : ndarray of shape (rows, 2), optional
    gradient : ndarray of shape (n_x, n_y, 2), optional
    xlabel, ylabel : str

    Attributes
    ----------
    ax_, figure_, contours_ : matplotlib objects
    scatter_, quiver_ : matplotlib objects, or None

    Examples
    --------
    >>> from skcde import NystromKEF
    >>> from skcde.datasets import make_grid
    >>> from skcde.plot import ContourDisplay
    >>> X, _ = make_grid(100, random_state=0)
    >>> model = NystromKEF(bandwidth=1, alpha=0.01, n_components=20).fit(X)
    >>> ContourDisplay.from_estimator(model, X).gradient.shape
    (121, 121, 2)
    """

    x_grid: np.ndarray
    y_grid: np.ndarray
    density: np.ndarray
    points: np.ndarray | None = None
    gradient: np.ndarray | None = None
    xlabel: str = "x0"
    ylabel: str = "x1"

    def _levels(self) -> np.ndarray:
        heights = np.sort(self.density, axis=None)
        below = np.cumsum(heights) / heights.sum()
        levels = heights[np.searchsorted(below, 1 - MASSES)]
        return np.append(np.unique(levels), 1.01 * heights[-1])

    def _draw_arrows(self, gradient: np.ndarray) -> Any:
        """Draw arrows whose length saturates, since the score is huge in the tails."""
        some = slice(_ARROW_STEP // 2, None, _ARROW_STEP)
        x, y = self.x_grid[some], self.y_grid[some]
        cell = np.array([x[1] - x[0], y[1] - y[0]])
        arrows = gradient[some, some] * cell
        size = np.linalg.norm(arrows, axis=-1, keepdims=True)
        arrows = 0.9 * cell * arrows / (size + np.median(size) / 2 + 1e-300)
        units = {"angles": "xy", "scale_units": "xy", "scale": 1, "pivot": "middle"}
        return self.ax_.quiver(x, y, *arrows.T, color="C1", width=0.004, **units)

    def plot(self, ax: Any = None, *, arrows: bool = True, **style: Any) -> Self:
        """Draw the contours.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        arrows : bool, default=True
            Whether to draw the score field, if there is one.
        **style
            Passed to ``contourf``.

        Returns
        -------
        self
        """
        ax = self._use(ax)
        if not {"cmap", "colors"} & set(style):
            style["colors"] = BLUES
        style = {"levels": self._levels()} | style
        self.contours_ = ax.contourf(self.x_grid, self.y_grid, self.density.T, **style)
        self.scatter_ = None if self.points is None else draw_points(ax, self.points)
        self.quiver_ = None
        if arrows and self.gradient is not None:
            self.quiver_ = self._draw_arrows(self.gradient)
        ax.set(xlim=self.x_grid[[0, -1]], ylim=self.y_grid[[0, -1]])
        ax.set(xlabel=self.xlabel, ylabel=self.ylabel)
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Draw p(x) for two features, or p(y | x) for y of two columns.

        Parameters
        ----------
        estimator : fitted estimator
            Bare, or in a pipeline or search.
        X : array-like of shape (rows, features)
            For an unconditional model, the data to draw on top. For a conditional
            one, the row to condition on; the densities of several rows (up to 50,
            evenly spaced) are averaged.
        y : array-like of shape (rows, 2), optional
            For a conditional model, the data to draw on top: a value for each row of
            X, or any number if X has one row.
        ax : matplotlib Axes, optional
        **style
            Passed to :meth:`plot`.

        Returns
        -------
        ContourDisplay
        """
        table = table_for(estimator, X)
        if hasattr(unwrap(estimator, table)[0], "predict_distribution"):
            distribution = predict_distribution(estimator, table)
            axes, density, points, field = _conditional_picture(distribution, y)
            xlabel, ylabel = target_labels(y, distribution)
        else:
            axes, density, points, field = _joint_picture(estimator, table)
            xlabel, ylabel = (axis_label(table, j, f"x{j}") for j in (0, 1))
        density = density.reshape(_POINTS, _POINTS)
        display = cls(axes[0], axes[1], density, points, field, xlabel, ylabel)
        return display.plot(ax, **style)
