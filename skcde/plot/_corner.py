"""The marginals and pairs of one row's joint density."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from .._optional import optional_module
from .._persistence import saved
from .._quadrature import sobol
from .._wrappers import predict_distribution
from ..distributions import Distribution, kind_of, of_each_row
from ._base import BLUES, MASSES, Display, draw_points, points_of_one_row, target_labels
from ._cells import Cells, mass_of_denser, smoothed_masses

_TRUTH = {"color": "C3", "lw": 1}


def _even_draws(distribution: Distribution, count: int) -> np.ndarray:
    """Return quasi-random draws (count, columns) of a distribution of one row."""
    d = distribution.n_columns
    uniforms = sobol(1 << (int(count) - 1).bit_length(), 2 * d)[None, :count]
    return of_each_row(distribution, lambda d: d.draw(uniforms), shape=(count, d))[0]


def _new_frame(n_columns: int) -> Any:
    """Return axes with fixed margins, since laying out many panels takes seconds."""
    side = min(3 + 1.2 * n_columns, 14)
    margins = {"left": 1 / side, "bottom": 0.9 / side, "right": 0.97, "top": 0.97}
    pyplot = optional_module("matplotlib.pyplot", "plot")
    return pyplot.subplots(figsize=(side, side), layout="none", gridspec_kw=margins)[1]


def _meshes(cells: Cells) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the edges and the cells of the bins, and of the lone values.

    The gaps between those have the cell -1.
    """
    k, sides = len(cells.values), np.array([-0.5, 0.5]) * cells.width
    spaced = np.column_stack([np.arange(k), np.full(k, -1)]).ravel()[:-1]
    edges = np.sort(cells.values[:, None] + sides, axis=None)
    return [(cells.edges, np.arange(k, len(cells.widths))), (edges, spaced)]


def _draw_marginal(ax: Any, cells: Cells, y: np.ndarray, color: Any) -> None:
    """Draw bars for probabilities, and a curve for the density, each on its scale."""
    own, rest = np.split(smoothed_masses([cells], y[:, None]), [len(cells.values)])
    heights = own if len(rest) else own / own.max()
    ax.bar(cells.values, heights, cells.width, color=color)
    if len(rest):
        curve = rest / (rest.max() or 1)
        ax.plot(cells.centres, curve, color=color)
        ax.fill_between(cells.centres, curve, color=color, alpha=0.2, lw=0)
    for at in range(len(own)) if len(rest) else [own.argmax()]:
        side = "left" if cells.values[at] < np.mean(cells.limits) else "right"
        corner = cells.values[at] + cells.width / (-2 if side == "left" else 2)
        text, place = f"{100 * own[at]:.3g}%", (corner, heights[at])
        ax.annotate(text, place, ha=side, va="bottom", size="small")
    ax.set(ylim=(0, 1.15), yticks=[])


def _draw_pair(ax: Any, cells: list[Cells], Y: np.ndarray, colors: Any) -> None:
    """Draw contours between continuous values, and strips at steps and atoms."""
    first, second = cells
    areas = np.outer(first.widths, second.widths)
    shares = mass_of_denser(smoothed_masses(cells, Y), areas).T
    levels = np.r_[-1e-9, MASSES[::-1]]
    cmap, norm = optional_module("matplotlib.colors", "plot").from_levels_and_colors(
        levels, [*colors[::-1], "none"], extend="max"
    )
    shares = np.pad(shares, (0, 1), constant_values=1)
    for (x, columns), (y, rows) in product(_meshes(first), _meshes(second)):
        block = shares[np.ix_(rows, columns)]
        if block.size and x is first.edges and y is second.edges:
            ax.contourf(
                first.centres, second.centres, block, levels, colors=colors[::-1]
            )
        elif block.size:
            ax.pcolormesh(x, y, block, cmap=cmap, norm=norm)


@saved("CornerDisplay")
@dataclass(eq=False, repr=False)
class CornerDisplay(Display):
    """One row's joint density: its marginals on the diagonal, and its pairs below.

    The shades enclose 25, 50, 75, 90 and 99% of a pair's mass in view. Steps, if they
    are few, and atoms are bars on the diagonal and strips below it. All panels are
    smoothed from one set of draws, so they blur detail finer than about a fiftieth of
    an axis. Make one with :meth:`from_estimator`.

    Parameters
    ----------
    samples : ndarray of shape (n_samples, columns)
    labels : list of str
    support : ndarray of shape (columns, 2)
    periodic : ndarray of shape (columns,)
    resolution : list of float or None
        Each column's step.
    atoms : list of ndarray
        Each column's atoms.
    points : ndarray of shape (points, columns), optional
        Observed values. A single one is marked by lines, as a true value.

    Attributes
    ----------
    ax_, figure_ : matplotlib objects
        `ax_` is the invisible frame of the panels.
    axes_ : ndarray of shape (columns, columns)
        The panels, with None above the diagonal.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skcde import EpsilonKDE
    >>> from skcde.plot import CornerDisplay
    >>> table = load_diabetes(as_frame=True).data
    >>> X, Y = table[["age"]], table[["bmi", "bp", "s5"]]
    >>> model = EpsilonKDE().fit(X[1:], Y[1:])
    >>> display = CornerDisplay.from_estimator(model, X[:1], Y[:1])
    >>> display.axes_[2, 0].get_xlabel(), display.axes_[2, 0].get_ylabel()
    ('bmi', 's5')
    """

    samples: np.ndarray
    labels: list[str]
    support: np.ndarray
    periodic: np.ndarray
    resolution: list[float | None]
    atoms: list[np.ndarray]
    points: np.ndarray | None = None

    def _cells(self, j: int, points: np.ndarray) -> Cells:
        y = np.r_[self.samples[:, j], points[:, j]]
        marked = points[:, j] if len(points) == 1 else np.empty(0)
        kind = self.support[j], self.periodic[j], self.resolution[j], self.atoms[j]
        return Cells.of(y, marked, *kind)

    def _label(self, ax: Any, cells: list[Cells], i: int, j: int) -> None:
        """Give the panel in row `i` and column `j` its limits, ticks and labels."""
        ticker = optional_module("matplotlib.ticker", "plot")
        ax.set_xlim(cells[j].limits)
        ax.tick_params("x", labelrotation=90)
        if i > j:
            ax.set_ylim(cells[i].limits)
        sides = [(ax.xaxis, j, i == len(cells) - 1), (ax.yaxis, i, j == 0)]
        for axis, column, is_outer in sides[: 1 + (i > j)]:
            is_whole = (self.resolution[column] or 0.5) % 1 == 0
            options = {"steps": [1, 2, 5, 10], "integer": is_whole, "min_n_ticks": 2}
            axis.set_major_locator(ticker.MaxNLocator(5, **options))
            if is_outer:
                axis.set_label_text(self.labels[column])
            else:
                axis.set_major_formatter(ticker.NullFormatter())

    def plot(self, ax: Any = None, *, color: Any = None) -> Self:
        """Draw the panels.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            The space to divide among them.
        color : matplotlib color, optional
            That of the densities, by default blue.

        Returns
        -------
        self
        """
        d = len(self.labels)
        frame = self._use(_new_frame(d) if ax is None else ax)
        frame.set_axis_off()
        colors: Any = BLUES
        if color is not None:
            rgb = optional_module("matplotlib.colors", "plot").to_rgb(color)
            colors = 1 - np.outer([0.12, 0.28, 0.5, 0.75, 1], 1 - np.array(rgb))
        points = np.empty((0, d)) if self.points is None else self.points
        cells = [self._cells(j, points) for j in range(d)]
        grid = frame.get_subplotspec().subgridspec(d, d, wspace=0.08, hspace=0.08)
        self.axes_ = np.full((d, d), None)
        for i, j in np.argwhere(np.tri(d)).tolist():
            panel = self.axes_[i, j] = self.figure_.add_subplot(grid[i, j])
            if i == j:
                _draw_marginal(panel, cells[j], self.samples[:, j], colors[-1])
            else:
                _draw_pair(panel, [cells[j], cells[i]], self.samples[:, [j, i]], colors)
            if len(points) == 1:
                panel.axvline(points[0, j], **_TRUTH)
                if i > j:
                    panel.axhline(points[0, i], **_TRUTH)
            elif len(points) and i > j:
                draw_points(panel, points[:, [j, i]])
            self._label(panel, cells, i, j)
        self.figure_.align_labels([*self.axes_[:, 0], *self.axes_[-1]])
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        columns: Sequence[int | str] | None = None,
        n_samples: int = 4096,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Draw a fitted model's density of y for one row.

        Parameters
        ----------
        estimator : fitted estimator
            Conditional; bare, or in a pipeline or search.
        X : array-like of shape (1, features)
            The row to condition on.
        y : array-like of shape (columns,) or (points, columns), optional
            A true value to mark, or data to draw on top. It has all of y's columns.
        columns : list of str or int, optional
            The names or positions of those to draw, in order. By default all.
        n_samples : int, default=4096
            The number of quasi-random draws. More show finer detail and rarer values.
        ax : matplotlib Axes, optional
        **style
            Passed to :meth:`plot`.

        Returns
        -------
        CornerDisplay
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=16)
        distribution = predict_distribution(estimator, X)
        if len(distribution) != 1:
            raise ValueError(
                f"X has {len(distribution)} rows, and a corner plot is of one. Pass "
                "the row that you want to see, such as X[:1]."
            )
        kind, d = kind_of(distribution), distribution.n_columns
        kept = kind.positions(range(d) if columns is None else columns)
        points = None if y is None else points_of_one_row(y, distribution)[:, kept]
        each = [kind.take([j]) for j in kept]
        labels = target_labels(y, distribution)
        display = cls(
            _even_draws(distribution, n_samples)[:, kept],
            [labels[j] for j in kept],
            distribution.support[kept],
            distribution.periodic[kept],
            [own.step_sizes for own in each],
            [own.atoms for own in each],
            points,
        )
        return display.plot(ax, **style)
