"""The densities of a few rows, with their regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from .._persistence import saved
from .._wrappers import table_for
from ..conformal import ConformalRegion
from ..distributions import Distribution
from ._base import (
    Display,
    axis_label,
    drawn_density,
    observed_points,
    one_column_distribution,
    target_points,
)

_MOST_ROWS, _POINTS, _MOST_STEMS = 30, 600, 120


def _visible_points(distribution: Distribution) -> np.ndarray:
    """Return the rows' quantiles, but for those in a tail too low to be seen."""
    points = distribution.quantile(np.linspace(0.002, 0.998, 100))
    heights = np.transpose([distribution.pdf(y) for y in points.T])
    is_atom = np.isin(points, distribution.atoms)
    top = np.where(is_atom, 0, heights).max(1, keepdims=True)
    return points[is_atom | (heights > 0.01 * top)]


def _around_narrow_peaks(distribution: Distribution, grid: np.ndarray) -> np.ndarray:
    """Return more points for the rows whose mass falls in few cells of `grid`."""
    points = distribution.quantile(ndtr(np.linspace(-4, 4, 81)))
    is_narrow = np.diff(points[:, [35, 45]])[:, 0] < 4 * (grid[1] - grid[0])
    points = points[is_narrow].clip(grid[0], grid[-1])
    return points[np.diff(points, prepend=-np.inf) > 1e-9 * np.ptp(grid)]


def _is_inside(y: np.ndarray, region: np.ndarray, slack: float = 0.0) -> np.ndarray:
    return ((region[:, :1] - slack <= y) & (y <= region[:, 1:] + slack)).any(0)


def _stems(
    distribution: Distribution, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the steps, if they are few, or else the atoms; and their probabilities."""
    values, size = distribution.atoms, distribution.resolution
    if size is not None and np.ptp(grid) <= _MOST_STEMS * size:
        offsets = size * np.arange(-_MOST_STEMS, _MOST_STEMS + 1)
        values = distribution[0].median() + offsets
        values = values[(values > grid[0] - size / 2) & (values < grid[-1] + size / 2)]
    elif size is not None or not len(values):
        return None
    return values, np.transpose([distribution.pmf(value) for value in values])


@saved("DistributionDisplay")
@dataclass(eq=False, repr=False)
class DistributionDisplay(Display):
    """The densities of a few rows, stacked on one scale, with their regions shaded.

    Probabilities of steps and atoms are stems, on a scale of their own. Make one with
    :meth:`from_estimator`.

    Parameters
    ----------
    grid : ndarray of shape (points,)
    density : ndarray of shape (rows, points)
    regions : list of ndarray of shape (k, 2)
    coverage : float
        What the regions hold.
    labels : list of str
        One per row.
    y : ndarray of shape (rows,), optional
        The observed values.
    xlabel : str
    stems : tuple of ndarray of shapes (k,) and (rows, k), optional
        Steps or atoms, and their probabilities.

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
    stems: tuple[np.ndarray, np.ndarray] | None = None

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
        curves = floors[:, None] + 0.9 * self.density / (self.density.max() or 1)
        self.lines_ = ax.plot(self.grid, curves.T, **style)
        for floor, curve, region in zip(floors, curves, self.regions, strict=True):
            inside = _is_inside(self.grid, region)
            shade = ax.fill_between(
                self.grid, floor, curve, inside, color=style["color"], alpha=0.3, lw=0
            )
        legend = {f"{100 * self.coverage:g}% region": shade}
        if self.stems is not None:
            label = f"probability (tallest {self.stems[1].max():.2g})"
            legend[label] = self._draw_stems(ax, floors, *self.stems, style["color"])
        if self.y is not None:
            [legend["observed"]] = ax.plot(self.y, floors, "^", color="C3")
        ax.legend(legend.values(), legend, loc="upper center", ncols=3, frameon=False)
        ax.set_yticks(floors, self.labels)
        top = 1.12 * len(floors)
        ax.set(xlabel=self.xlabel, ylim=(-0.03 * top, top))
        margin = 0.02 * np.ptp(self.grid) * (self.stems is not None)
        ax.set_xlim(self.grid[0] - margin, self.grid[-1] + margin)
        return self

    def _draw_stems(
        self,
        ax: Any,
        floors: np.ndarray,
        values: np.ndarray,
        masses: np.ndarray,
        color: Any,
    ) -> Any:
        """Draw them, faintly where they lie outside the regions."""
        tops = floors[:, None] + 0.9 * masses / masses.max()
        slack = 1e-9 * np.ptp(self.grid)
        for floor, top, region in zip(floors, tops, self.regions, strict=True):
            alpha = np.where(_is_inside(values, region, slack), 1.0, 0.35)
            ax.vlines(values, floor, top, color=color, alpha=alpha, lw=2)
            heads = ax.scatter(values, top, s=14, color=color, alpha=alpha)
        return heads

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
            One per row. By default a frame's index, or the rows' positions.
        ax : matplotlib Axes, optional
        **style
            Passed to :meth:`plot`.

        Returns
        -------
        DistributionDisplay
        """
        table = table_for(estimator, X)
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
            points, is_exact = observed_points(y, distribution)
            values = np.where(is_exact, points[:, 0], np.nan)
            shown.append(values)
        ends = np.concatenate(shown, axis=None)
        ends = np.sort(ends[np.isfinite(ends)])[[0, -1], None]
        [grid] = target_points(ends, distribution, _POINTS)
        if distribution.periodic[0]:  # An arc across the seam shows at both ends.
            regions = [np.vstack([r - np.ptp(grid), r]) for r in regions]
        stems = _stems(distribution, grid)
        if distribution.resolution is None:
            grid = np.union1d(grid, _around_narrow_peaks(distribution, grid))
        density = drawn_density(distribution, grid)
        if distribution.resolution is not None and stems is not None:
            density = np.zeros_like(density)
        xlabel, names = axis_label(y, 0, "y"), list(labels)
        display = cls(grid, density, regions, coverage, names, values, xlabel, stems)
        return display.plot(ax, **style)
