"""What the displays share."""

from typing import Any

import numpy as np

from .._optional import literal_text, new_axes
from .._tables import column_name
from .._wrappers import predict_distribution
from ..distributions import Distribution, observed, wrapped

#: What the shades of a density in two dimensions enclose, and their colours.
MASSES = np.array([0.99, 0.9, 0.75, 0.5, 0.25])
BLUES = ["#e3eef9", "#c2daee", "#94c4df", "#5ca4d0", "#2e7ebc"]


class Display:
    """A picture's numbers. Once drawn, it has the attributes `ax_` and `figure_`."""

    def _use(self, ax: Any) -> Any:
        self.ax_ = new_axes() if ax is None else ax
        self.figure_ = self.ax_.figure
        return self.ax_


def axis_label(table: Any, position: int, default: str) -> str:
    """Return a column's name as an axis label."""
    return literal_text(column_name(table, position, default))


def target_labels(y: Any, distribution: Distribution) -> list[str]:
    """Return a label for each column: its name in fit, or else in `y`."""
    return [
        literal_text(name) if isinstance(name, str) else axis_label(y, j, f"y{j}")
        for j, name in enumerate(distribution.columns)
    ]


def one_column_distribution(estimator: Any, X: Any) -> Distribution:
    distribution = predict_distribution(estimator, X)
    if distribution.n_columns > 1:
        raise ValueError(
            f"This display needs y of one column, not {distribution.n_columns}. "
            "ContourDisplay draws two, and CornerDisplay any number."
        )
    return distribution


def observed_points(
    y: Any, distribution: Distribution
) -> tuple[np.ndarray, np.ndarray]:
    """Return a finite bound of each y, (rows, columns), and whether it is exact."""
    low, high, _ = observed(y, distribution)
    points = np.where(np.isinf(low), high, low)
    return wrapped(points, distribution), (low == high).all(1)


def exact_points(y: Any, distribution: Distribution) -> np.ndarray:
    """Return y, (rows, columns), for a display that cannot show a censored one."""
    Y = observed(y, distribution).exact("This display", "Use PITDisplay.")
    return wrapped(Y, distribution)


def points_of_one_row(y: Any, distribution: Distribution) -> np.ndarray:
    """Return any number of values of y, (points, columns), for a single row."""
    d = distribution.n_columns
    if d > 1 and np.ndim(y) == 1:
        y = y.to_frame().T if hasattr(y, "index") and hasattr(y, "T") else [y]
    if np.ndim(y) == 0 or not len(y) or (d > 1 and np.shape(y)[1:] != (d,)):
        raise ValueError(f"y must have shape (points, {d}), got {np.shape(y)}.")
    return exact_points(y, distribution[np.zeros(len(y), int)])


def atom_probabilities(distribution: Distribution) -> np.ndarray:
    """Return those of the atoms beside a continuous density, (rows, atoms)."""
    atoms = distribution.atoms[: None if distribution.resolution is None else 0]
    masses = [distribution.pmf(atom) for atom in atoms]
    return np.reshape(masses, (-1, len(distribution))).T


def drawn_density(distribution: Distribution, grid: np.ndarray) -> np.ndarray:
    """Return the densities (rows, points), without their atoms.

    A row that is too narrow for the grid gets its mean over each point's cell instead.
    """
    edges = np.r_[grid[0], (grid[1:] + grid[:-1]) / 2, grid[-1]]
    size = distribution.resolution
    are_steps_wide = size is not None and np.ptp(grid) < len(grid) * size
    if size is not None and not are_steps_wide:
        # Cells of whole steps, or their varying number would draw stripes.
        start = distribution[0].median() + size / 2
        edges = start + size * np.round((edges - start) / size)
        edges[[0, -1]] += -size, size
    masses = np.diff(distribution.cdf_grid(edges))
    own = atom_probabilities(distribution)
    masses -= own @ np.diff(1.0 * (edges >= distribution.atoms[: own.shape[1], None]))
    is_atom = np.isin(grid, distribution.atoms)
    beside = np.nextafter(grid, grid.mean())
    heights = distribution.pdf_grid(np.where(is_atom, beside, grid))
    if are_steps_wide:
        return heights
    is_resolved = np.abs(heights * np.diff(edges) - masses).sum(1) < 0.02
    return np.where(is_resolved[:, None], heights, masses.clip(0) / np.diff(edges))


def axis_points(
    values: np.ndarray, count: int, bounds: Any = (-np.inf, np.inf), whole: bool = False
) -> np.ndarray:
    """Return even points over `values` and a margin, or over the `whole` of `bounds`.

    Values far beyond the bulk are left out, or one of them would flatten the picture.
    """
    if whole:
        return np.linspace(bounds[0], bounds[1], count)
    first, last = np.quantile(values, [0.02, 0.98], method="nearest")
    near = values[np.abs(values - (first + last) / 2) <= 2 * (last - first)]
    margin = 0.08 * (np.ptp(near) or np.ptp(values) or 1.0)
    low, high = np.clip([near.min() - margin, near.max() + margin], *bounds)
    return np.linspace(low, high, count)


def target_points(
    Y: np.ndarray, distribution: Distribution, count: int
) -> list[np.ndarray]:
    """Return an axis for each column of `Y`, within the support."""
    columns = zip(Y.T, distribution.support, distribution.periodic, strict=True)
    return [axis_points(y, count, bounds, whole) for y, bounds, whole in columns]


def draw_points(ax: Any, points: np.ndarray) -> Any:
    """Scatter (rows, 2) `points`, smaller and fainter the more there are."""
    size = np.clip(2000 / len(points), 0.5, 8)
    alpha = np.clip(20 / np.sqrt(len(points)), 0.1, 0.7)
    return ax.scatter(*points.T, s=size, alpha=alpha, color="black", linewidths=0)
