"""Adaptive quadrature of exp(g), for g tabulated on a mesh.

A log density is smooth on the scale of its kernel however narrow its peaks are. So
it is evaluated once, on a mesh that all rows share, and each row then halves the
boxes that hold a peak by interpolating g, which needs no further evaluations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ._mesh import ORDER, Mesh, box_rule

_NEGLIGIBLE = 36.0  # Nats below a row's heaviest box, at which a box is dropped.
_MINOR = 16.0  # The same, at which it is no longer halved.
_STEEPEST = 6.0  # Slope of g over half a box that the rule integrates to 1e-6.
_MOST_HALVINGS = {1: 40, 2: 9}


@dataclass(frozen=True)
class Cells:
    """Boxes that belong to rows, with g at each one's nodes."""

    n_rows: int
    row: np.ndarray  # (cells,)
    low: np.ndarray  # (cells, d)
    size: np.ndarray  # (cells, d)
    logs: np.ndarray  # (cells, nodes)

    def __getitem__(self, index: np.ndarray) -> "Cells":
        parts = self.row, self.low, self.size, self.logs
        return Cells(self.n_rows, *(part[index] for part in parts))

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        arrays = zip(*((c.row, c.low, c.size, c.logs) for c in parts), strict=True)
        return cls(parts[0].n_rows, *map(np.concatenate, arrays))

    def halves(self) -> "Cells":
        rule = box_rule(self.low.shape[1])
        count = len(rule.corners)
        low = self.low[:, None] + self.size[:, None] * rule.corners
        return Cells(
            self.n_rows,
            self.row.repeat(count),
            low.reshape(-1, self.low.shape[1]),
            (self.size / 2).repeat(count, axis=0),
            (self.logs @ rule.to_halves).reshape(-1, len(rule.weights)),
        )

    @cached_property
    def _scaled_mass(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's largest g, and the cells' and rows' mass relative to it."""
        top = np.full(self.n_rows, -np.inf)
        # Column by column, because NumPy is slow to reduce a short last axis.
        np.maximum.at(top, self.row, np.asfortranarray(self.logs).max(1))
        values = np.exp(np.maximum(self.logs - top[self.row, None], -700.0))
        mass = values @ box_rule(self.low.shape[1]).weights * self.size.prod(1)
        return top, mass, np.bincount(self.row, mass, self.n_rows)

    @property
    def log_integrals(self) -> np.ndarray:
        """The log of each row's integral of exp(g)."""
        top, _, total = self._scaled_mass
        return top + np.log(total)

    @property
    def shares(self) -> np.ndarray:
        """Each cell's share of its row's integral."""
        _, mass, total = self._scaled_mass
        return mass / total[self.row]


def resolved_cells(logs: np.ndarray, mesh: Mesh) -> tuple[Cells, np.ndarray]:
    """Return cells on which the rule is accurate, and each row's relative error.

    `logs` is g at the mesh's nodes, (rows, nodes). The error is what halving cannot
    cure: g itself varies too fast for the mesh.
    """
    n_rows, (n_boxes, d) = len(logs), mesh.low.shape
    rule = box_rule(d)
    measures = np.column_stack(
        [
            rule.degrees.any(1),  # how far g can be from its mean
            (rule.degrees * (rule.degrees + 1) / 2).sum(1) / np.sqrt(d),  # its slope
            # The interpolation error. A symmetric g has no term of the last degree.
            np.choose((ORDER - 1 - rule.degrees.max(1)).clip(0, 2), [1.0, 0.1, 0.0]),
        ]
    )
    cells = Cells(
        n_rows,
        np.arange(n_rows).repeat(n_boxes),
        np.tile(mesh.low, (n_rows, 1)),
        np.tile(mesh.size, (n_rows, 1)),
        logs.reshape(n_rows * n_boxes, -1),
    )
    heaviest = np.full(n_rows, -np.inf)  # A lower bound on the log integral.
    finished, errors, inherited = [], [], None
    for halvings_left in range(_MOST_HALVINGS[d], -1, -1):
        coefficients = cells.logs @ rule.to_legendre
        least = coefficients[:, 0] + np.log(cells.size.prod(1))
        swing, slope, error = (np.abs(coefficients, out=coefficients) @ measures).T
        error = error if inherited is None else inherited
        np.maximum.at(heaviest, cells.row, least)
        deficit = heaviest[cells.row] - least - swing
        rough = (slope > _STEEPEST) & (deficit < _MINOR)
        if not halvings_left:
            error, rough = np.where(rough, 1.0, error), np.zeros_like(rough)
        kept = np.flatnonzero(~rough & (deficit < _NEGLIGIBLE))
        finished.append(cells[kept])
        errors.append(error[kept])
        if not rough.any():
            break
        cells, inherited = cells[rough].halves(), error[rough].repeat(2**d)
    cells = Cells.joined(finished)
    error = np.minimum(np.concatenate(errors), 1.0)
    return cells, np.bincount(cells.row, cells.shares * error, n_rows)
