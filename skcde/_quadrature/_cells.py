"""Adaptive quadrature of exp(g), for g tabulated on a mesh.

A log density is smooth on the scale of its kernel however narrow its peaks are. So
it is evaluated once, on a mesh that all rows share, and each row then halves the
boxes that hold a peak by interpolating g, which needs no further evaluations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ._mesh import ORDER, Mesh, box_rule

_NEGLIGIBLE = 36.0  # Nats below a row's heaviest box, at which a box is dropped.
_MINOR = 16.0  # The same, at which it is no longer halved.
_STEEPEST = 6.0  # Slope of g over half a box that the rule integrates to 1e-6.
_MOST_HALVINGS = {1: 40, 2: 9}


@dataclass(frozen=True)
class Cells:
    """Boxes that belong to rows, with g at each one's nodes."""

    row: np.ndarray  # (cells,)
    low: np.ndarray  # (cells, d)
    size: np.ndarray  # (cells, d)
    logs: np.ndarray  # (cells, nodes)

    def __getitem__(self, index: np.ndarray) -> "Cells":
        parts = self.row, self.low, self.size, self.logs
        return Cells(*(part.take(index, axis=0) for part in parts))

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        arrays = zip(*((c.row, c.low, c.size, c.logs) for c in parts), strict=True)
        return cls(*map(np.concatenate, arrays))

    def halves(self) -> "Cells":
        rule = box_rule(self.low.shape[1])
        count = len(rule.corners)
        low = self.low[:, None] + self.size[:, None] * rule.corners
        return Cells(
            self.row.repeat(count),
            low.reshape(-1, self.low.shape[1]),
            (self.size / 2).repeat(count, axis=0),
            (self.logs @ rule.to_halves).reshape(-1, len(rule.weights)),
        )


@dataclass(frozen=True)
class Integrals:
    """Each row's log integral of exp(g), and the cells on which it was taken.

    `errors` are relative, and are what halving cannot cure: g itself varies too fast
    for the mesh. Most callers need no cells, so they are only gathered on demand.
    """

    log_integrals: np.ndarray
    errors: np.ndarray
    gather: Callable[[], Cells]

    def replaced(self, rows: np.ndarray, other: "Integrals") -> "Integrals":
        """Return these integrals, with `other`'s in the place of some rows."""
        logs, errors = self.log_integrals.copy(), self.errors.copy()
        logs[rows], errors[rows] = other.log_integrals, other.errors

        def gather() -> Cells:
            old, new = self.gather(), other.gather()
            kept = old[np.flatnonzero(~np.isin(old.row, rows))]
            return Cells.joined([kept, replace(new, row=rows[new.row])])

        return Integrals(logs, errors, gather)


@cache
def _measures(d: int) -> np.ndarray:
    """Return the map from the sizes of Legendre coefficients to three bounds on g."""
    degrees = box_rule(d).degrees
    swing = degrees.any(1)  # How far g can be from its mean.
    slope = (degrees * (degrees + 1) / 2).sum(1) / np.sqrt(d)
    # Of interpolation. A symmetric g has no term of the last degree.
    error = np.choose((ORDER - 1 - degrees.max(1)).clip(0, 2), [1.0, 0.05, 0.0])
    return np.array([swing, slope, error])


def adaptive_integrals(logs: np.ndarray, mesh: Mesh) -> Integrals:
    """Integrate exp(g), where `logs` (rows, nodes) is g at the mesh's nodes."""
    n_rows, (n_boxes, d) = len(logs), mesh.low.shape
    rule, top = box_rule(d), logs.max(1)
    cells = Cells(
        np.arange(n_rows).repeat(n_boxes),
        np.tile(mesh.low, (n_rows, 1)),
        np.tile(mesh.size, (n_rows, 1)),
        logs.reshape(n_rows * n_boxes, -1),
    )
    log_volume = np.tile(np.log(mesh.size).sum(1), n_rows)
    heaviest = np.full(n_rows, -np.inf)  # A lower bound on the log integral.
    total, wrong = np.zeros((2, n_rows))  # In units of exp(top).
    finished: list[tuple[Cells, np.ndarray]] = []
    inherited = None
    for halvings_left in range(_MOST_HALVINGS[d], -1, -1):
        work = rule.to_legendre.T @ cells.logs.T
        least = work[0] + log_volume
        swing, slope, error = _measures(d) @ np.abs(work, out=work)
        error = np.minimum(error, 1.0) if inherited is None else inherited
        np.maximum.at(heaviest, cells.row, least)
        deficit = heaviest[cells.row] - least - swing
        rough = (slope > _STEEPEST) & (deficit < _MINOR)
        if not halvings_left:
            error, rough = np.where(rough, 1.0, error), np.zeros_like(rough)
        if inherited is not None:  # Halving can find a peak above all the nodes.
            before = top.copy()
            np.maximum.at(top, cells.row, least - log_volume)
            total, wrong = np.exp(before - top) * (total, wrong)
        kept = ~rough & (deficit < _NEGLIGIBLE)
        np.subtract(cells.logs.T, top[cells.row] - log_volume, out=work)
        mass = kept * (rule.weights @ np.exp(work.clip(-700, 700, out=work), out=work))
        total = total + np.bincount(cells.row, mass, n_rows)
        wrong = wrong + np.bincount(cells.row, mass * error, n_rows)
        finished.append((cells, kept))
        if not rough.any():
            break
        at = np.flatnonzero(rough)
        cells, inherited = cells[at].halves(), error[at].repeat(2**d)
        log_volume = log_volume[at].repeat(2**d) - d * np.log(2)

    def gather() -> Cells:
        return Cells.joined([some[np.flatnonzero(kept)] for some, kept in finished])

    return Integrals(top + np.log(total), wrong / total, gather)
