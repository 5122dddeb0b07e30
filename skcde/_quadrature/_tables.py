"""Compiled reading of one-column densities whose log is a polynomial on each cell.

Row i owns the `cells` from ``starts[i]`` to ``starts[i + 1]``, in order. A cell holds
its low end, its size, the mass before it, its own mass, and the polynomial's
coefficients in a position from -1 to 1, highest power first.
"""

import numpy as np

from .._kernels import negative_exp
from .._runtime import jit
from ._mesh import NODES, ORDER, WEIGHTS

LOW, SIZE, BEFORE, SHARE, POWERS = range(5)
FLOOR = -700.0  # The log density where no cell is.


@jit
def _log_density(cells: np.ndarray, c: int, t: float) -> float:
    value = 0.0
    for power in range(ORDER):
        value = value * (2 * t - 1) + cells[c, POWERS + power]
    return value


@jit
def _mass_to(cells: np.ndarray, c: int, t: float) -> float:
    total = 0.0
    for i in range(ORDER):
        log = _log_density(cells, c, t * (NODES[i] + 1) / 2)
        total += WEIGHTS[i] / 2 * negative_exp(-log)
    return total * t * cells[c, SIZE]


@jit
def _last_from(cells: np.ndarray, field: int, a: int, b: int, value: float) -> int:
    """Return the last cell from `a` to before `b` whose `field` is at most `value`."""
    while b - a > 1:
        middle = (a + b) // 2
        if cells[middle, field] <= value:
            a = middle
        else:
            b = middle
    return a


@jit
def sorted_in_rows(row: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Return the order of cells that are sorted by `row`, and nearly so by `low`."""
    order = np.arange(len(row))
    for i in range(len(row)):
        j = i
        while j and row[j - 1] == row[i] and low[order[j - 1]] > low[i]:
            order[j], j = order[j - 1], j - 1
        order[j] = i
    return order


@jit
def fill_mass_before(starts: np.ndarray, cells: np.ndarray) -> None:
    for row in range(len(starts) - 1):
        total = 0.0
        for c in range(starts[row], starts[row + 1]):
            cells[c, BEFORE] = total
            total += cells[c, SHARE]


@jit
def fill_values(
    starts: np.ndarray,
    cells: np.ndarray,
    y: np.ndarray,
    logs: np.ndarray,
    cdf: np.ndarray,
) -> None:
    """Fill `logs`, and `cdf` if it has rows, at `y` (rows or 1, k). NaN is skipped."""
    for row in range(len(logs)):
        c, points = starts[row], y[row % len(y)]
        for k in range(len(points)):
            if np.isnan(points[k]):
                continue
            if not 0 <= points[k] - cells[c, LOW] < cells[c, SIZE]:
                c = _last_from(cells, LOW, starts[row], starts[row + 1], points[k])
            t = (points[k] - cells[c, LOW]) / cells[c, SIZE]
            inside = min(max(t, 0.0), 1.0)
            is_near = abs(t - inside) < 1e-6
            logs[row, k] = _log_density(cells, c, inside) if is_near else FLOOR
            if len(cdf):
                own = min(_mass_to(cells, c, inside), cells[c, SHARE])
                cdf[row, k] = cells[c, BEFORE] + own


@jit
def fill_quantiles(
    starts: np.ndarray, cells: np.ndarray, levels: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (rows, k) by Newton steps within a cell, kept in a bracket."""
    for row in range(len(out)):
        for k in range(out.shape[1]):
            level = levels[row % len(levels), k]
            c = _last_from(cells, BEFORE, starts[row], starts[row + 1], level)
            share = max(cells[c, SHARE], 1e-300)
            wanted = min(max(level - cells[c, BEFORE], 0.0), share)
            low, high, t = 0.0, 1.0, wanted / share
            for _ in range(60):
                error = _mass_to(cells, c, t) - wanted
                if abs(error) <= 1e-13 * share:
                    break
                low, high = (t, high) if error < 0 else (low, t)
                t -= error / (cells[c, SIZE] * np.exp(_log_density(cells, c, t)))
                t = t if low < t < high else (low + high) / 2
            out[row, k] = cells[c, LOW] + t * cells[c, SIZE]
