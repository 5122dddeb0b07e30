"""The densities of a few rows, with their regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._persistence import saved
from .._tables import as_table
from ..conformal import ConformalRegion
from ..distributions import Distribution, observed, wrapped
from ._base import Display, axis_label, one_column_distribution, target_points

_MOST_ROWS, _POINTS = 30, 600


def _visible_points(distribution: Distribution) -> np.ndarray:
    """Return the rows' quantiles, but for those in a tail too low to be seen."""
    points = distribution.quantile(np.linspace(0.002, 0.998, 100))
    heights = np.transpose([distribution.pdf(y) for y in points.T])
    return points[heights > 0.01 * heights.max(1, keepdims=True)]


@saved("DistributionDisplay")
@dataclass(eq=False, repr=False)
class DistributionDisplay(Display):
    """The densities of a few rows, stacked on one scale, with their regions shaded.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    grid : ndarray of shape (points,)
    density : ndarray of shape (rows, points)
    regions : list of ndarray of shape (k, 2)
    coverage : float
        What the regions hold.
    labels : list of str
        One a row.
    y : ndarray of shape (rows,), optional
        The observed values.
    xlabel : str

    Attributes
    ----------
    ax_, figure_ : matplotlib objects
    lines_ : list of matplotlib Line2D

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skcde import EpsilonKDE
    >>> from skcde.plot import DistributionDisplay
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = EpsilonKDE().fit(X[3:], y[3:])
    >>> len(DistributionDisplay.from_estimator(model, X[:3], y[:3]).lines_)
    3
    """

    grid: np.ndarray
    density: np.ndarray
    regions: list[np.ndarray]
    coverage: float
    labels: list[str]
    y: np.ndarray | None = None
    xlabel: str = "y"

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw the densities, the first row at the top.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        **style
            Passed to the curves' ``plot``.

        Returns
        -------
        self
        """
        ax, style = self._use(ax), {"color": "C0"} | style
        floors = np.arange(len(self.density))[::-1]
        curves = floors[:, None] + 0.9 * self.density / self.density.max()
        self.lines_ = ax.plot(self.grid, curves.T, **style)
        for floor, curve, region in zip(floors, curves, self.regions, strict=True):
            inside = ((region[:, :1] <= self.grid) & (self.grid <= region[:, 1:])).any(
                0
            )
            shade = ax.fill_between(
                self.grid, floor, curve, inside, color=style["color"], alpha=0.3, lw=0
            )
        legend = {f"{100 * self.coverage:g}% region": shade}
        if self.y is not None:
            [legend["observed"]] = ax.plot(self.y, floors, "^", color="C3")
        ax.legend(legend.values(), legend, loc="upper center", ncols=2, frameon=False)
        ax.set_yticks(floors, self.labels)
        top = 1.12 * len(floors)
        ax.set(xlabel=self.xlabel, xlim=self.grid[[0, -1]], ylim=(-0.03 * top, top))
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        coverage: float = 0.9,
        labels: Sequence[str] | None = None,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Draw a fitted model's density and highest-density region for each row.

        Parameters
        ----------
        estimator : fitted estimator
            Conditional; bare, or in a pipeline or search. A ``ConformalRegion`` shows
            its calibrated regions.
        X : array-like of shape (rows, features)
            The chosen rows, at most 30.
        y : array-like of shape (rows,), optional
            Their observed values, to mark.
        coverage : float, default=0.9
        labels : list of str, optional
            One a row. By default a frame's index, or the rows' positions.
        ax : matplotlib Axes, optional
        **style
            Passed to :meth:`plot`.

        Returns
        -------
        DistributionDisplay
        """
        table = as_table(X)
        distribution = one_column_distribution(estimator, table)
        n = len(distribution)
        if n > _MOST_ROWS:
            raise ValueError(
                f"X has {n} rows, and at most {_MOST_ROWS} can be drawn. Pass the rows "
                "that you want to see, such as X[:5]."
            )
        if labels is None:
            labels = [f"row {name}" for name in getattr(table, "index", range(n))]
        if len(labels) != n:
            raise ValueError(f"There are {len(labels)} labels for {n} row(s).")
        if isinstance(estimator, ConformalRegion):
            regions = estimator.predict_region(table, coverage)
        else:
            regions = distribution.hdr(coverage)
        shown = [_visible_points(distribution), *regions]
        values = None
        if y is not None:
            values = wrapped(
                observed(y, distribution).exact("This display", "Use PITDisplay."),
                distribution,
            )[:, 0]
            shown.append(values)
        ends = np.concatenate(shown, axis=None)
        ends = np.sort(ends[np.isfinite(ends)])[[0, -1], None]
        [grid] = target_points(ends, distribution, _POINTS)
        if distribution.periodic[0]:  # An arc across the seam shows at both ends.
            regions = [np.vstack([r - np.ptp(grid), r]) for r in regions]
        density, xlabel = distribution.pdf_grid(grid), axis_label(y, 0, "y")
        display = cls(grid, density, regions, coverage, list(labels), values, xlabel)
        return display.plot(ax, **style)
