"""Meshes of one or two columns, and adaptive quadrature of exp(g) on them.

A log density is smooth on the scale of its kernel however narrow its peaks are. So
it is evaluated once, on a mesh that all rows share, and each row then halves the
boxes that hold a peak by interpolating g, which needs no further evaluations.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander
from scipy.spatial import KDTree

from .._kernels import negative_exp
from .._persistence import saved
from .._runtime import check_memory, jit, plain_floats

if TYPE_CHECKING:
    from ..distributions import Support

#: Centres (m, columns) and a scale (columns,): near them a function varies on it.
Landmarks = Sequence[tuple[np.ndarray, np.ndarray]]

ORDER = 8
NODES, WEIGHTS = leggauss(ORDER)
_TO_LEGENDRE = np.linalg.inv(legvander(NODES, ORDER - 1))
_REACH = 5.0  # Scales from a landmark, beyond which boxes may grow.
_MARGIN = 200.0  # Standard deviations covered beyond the landmarks.

_NEGLIGIBLE = 36.0  # Nats below a row's heaviest box, at which a box is dropped.
_MINOR = 16.0  # The same, at which it is no longer halved.
_STEEPEST = 6.0  # Slope of g over half a box that the rule integrates to 1e-6.
_MOST_HALVINGS = {1: 40, 2: 9}


def interpolation(t: np.ndarray) -> np.ndarray:
    """Return the weights (..., ORDER) that take values at the nodes to `t`."""
    return legvander(t, ORDER - 1) @ _TO_LEGENDRE


@dataclass(frozen=True)
class BoxRule:
    """The tensor Gauss-Legendre rule on the unit box, and maps of its node values."""

    nodes: np.ndarray  # (nodes, d)
    weights: np.ndarray  # (nodes,)
    to_legendre: np.ndarray  # (nodes, nodes)
    degrees: np.ndarray  # (nodes, d), of each Legendre coefficient
    corners: np.ndarray  # (2^d, d), of the halves
    to_halves: np.ndarray  # (nodes, 2^d nodes)


@cache
def box_rule(d: int) -> BoxRule:
    degrees = np.array(list(product(range(ORDER), repeat=d)))
    corners = np.array(list(product(range(2), repeat=d)))
    half = [interpolation((NODES + side) / 2).T for side in (-1, 1)]
    kron: Any = np.kron
    return BoxRule(
        nodes=(NODES[degrees] + 1) / 2,
        weights=(WEIGHTS[degrees] / 2).prod(1),
        to_legendre=reduce(kron, [_TO_LEGENDRE.T] * d),
        degrees=degrees,
        corners=corners / 2,
        to_halves=np.hstack([reduce(kron, [half[c] for c in at]) for at in corners]),
    )


@saved("Mesh")
@dataclass(frozen=True)
class Mesh:
    """Boxes, by their low corners and sizes, each (boxes, columns)."""

    low: np.ndarray
    size: np.ndarray

    @classmethod
    def between(cls, edges: np.ndarray) -> "Mesh":
        """Return the boxes of one column that have these sorted `edges`."""
        return cls(edges[:-1, None], np.diff(edges)[:, None])

    @classmethod
    def around(
        cls, landmarks: Landmarks, support: "Support", fineness: float = 1
    ) -> "Mesh":
        """Return boxes about a scale wide near the landmarks, growing further out."""
        d = support.n_columns
        near = (1.0 if d == 1 else 1.5) / fineness
        signs, shifts = support.images(1e-9)
        trees = []
        for centres, scale in landmarks:
            images = support.fold(centres)[:, None] * signs + shifts
            trees.append((KDTree(images.reshape(-1, d) / scale), scale))
        low, size = _outer_box(landmarks, support, near)
        finished = []
        while len(low):
            allowed = np.full(size.shape, np.inf)
            for tree, scale in trees:
                distance = tree.query((low + size / 2) / scale, p=np.inf)[0]
                gap = distance - (size / scale).max(1) / 2 - _REACH
                allowed = np.minimum(
                    allowed, scale * near * (1 + np.maximum(gap, 0)[:, None])
                )
            # Only the sides that are most out of proportion are halved in a round.
            excess = size / allowed
            split = (excess > 1.001) & (excess > excess.max(1, keepdims=True) / 2)
            done = ~split.any(1)
            finished.append((low[done], size[done]))
            low, size = _halves(low[~done], size[~done], split[~done])
            check_memory(
                16 * len(low) * ORDER**d,
                "Normalising the density",
                "Use a larger bandwidth.",
            )
        low, size = map(np.vstack, zip(*finished, strict=True))
        order = np.argsort(low[:, 0], kind="stable")
        return cls(low[order], size[order])

    @property
    def nodes(self) -> np.ndarray:
        """The points (boxes * nodes per box, columns) of the rule in every box."""
        d = self.low.shape[1]
        points = self.low[:, None] + self.size[:, None] * box_rule(d).nodes
        return points.reshape(-1, d)

    @cached_property
    def boxes(self) -> np.ndarray:
        """Each box's low corner, size and log volume, and a 0 for its error."""
        volumes = np.log(self.size).sum(1)
        return np.column_stack([self.low, self.size, volumes, np.zeros(len(volumes))])

    def divided(self, parts: int) -> "Mesh":
        """Return the mesh with every side of every box cut into equal `parts`."""
        d, size = self.low.shape[1], self.size / parts
        corners = np.array(list(product(range(parts), repeat=d)))
        low = self.low[:, None] + size[:, None] * corners
        return Mesh(low.reshape(-1, d), size.repeat(len(corners), axis=0))


def _outer_box(
    landmarks: Landmarks, support: "Support", near: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the box with all the mass. Halving it reaches the widest allowed size."""
    centres = np.vstack([centres for centres, _ in landmarks])
    scales = np.array([scale for _, scale in landmarks])
    margin = np.maximum(_MARGIN, 12 * scales.max(0))
    low = np.maximum(centres.min(0) - margin, support.low)
    high = np.minimum(centres.max(0) + margin, support.high)
    low = np.where(support.periodic, support.low, low)
    high = np.where(support.periodic, support.high, high)
    unit = near * scales[0]
    size = unit * np.exp2(np.ceil(np.log2((high - low) / unit)))
    size = np.where(np.isinf(support.length), size, high - low)
    low = np.where(np.isinf(support.low), high - size, low)
    return low[None], size[None]


def _halves(
    low: np.ndarray, size: np.ndarray, split: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    size = np.where(split, size / 2, size)
    for j, axis in enumerate(np.eye(low.shape[1])):
        rows = split[:, j]
        low = np.vstack([low, low[rows] + size[rows] * axis])
        size, split = np.vstack([size, size[rows]]), np.vstack([split, split[rows]])
    return low, size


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


@dataclass(frozen=True)
class Integrals:
    """Each row's log integral of exp(g), and the cells on which it was taken.

    `errors` are relative, and are what halving cannot cure: g itself varies too fast
    for the mesh. The cells are sorted by row.
    """

    log_integrals: np.ndarray
    errors: np.ndarray
    cells: Cells

    def replaced(self, rows: np.ndarray, other: "Integrals") -> "Integrals":
        """Return these integrals, with `other`'s in the place of some rows."""
        logs, errors = self.log_integrals.copy(), self.errors.copy()
        logs[rows], errors[rows] = other.log_integrals, other.errors
        kept = self.cells[np.flatnonzero(~np.isin(self.cells.row, rows))]
        cells = Cells.joined([kept, replace(other.cells, row=rows[other.cells.row])])
        return Integrals(logs, errors, cells[np.argsort(cells.row, kind="stable")])


@cache
def _measures(d: int) -> np.ndarray:
    """Return the map from the sizes of Legendre coefficients to three bounds on g."""
    degrees = box_rule(d).degrees
    swing = degrees.any(1)  # How far g can be from its mean.
    slope = (degrees * (degrees + 1) / 2).sum(1) / np.sqrt(d)
    # Of interpolation. A symmetric g has no term of the last degree.
    error = np.choose((ORDER - 1 - degrees.max(1)).clip(0, 2), [1.0, 0.05, 0.0])
    return np.array([swing, slope, error])


@jit
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@jit
def _integrate(
    logs: np.ndarray,
    mesh: np.ndarray,
    weights: np.ndarray,
    to_legendre: np.ndarray,
    measures: np.ndarray,
    corners: np.ndarray,
    to_halves: np.ndarray,
    max_halvings: int,
    results: np.ndarray,
) -> np.ndarray:
    """Fill `results` with each row's log integral, error and count; return the cells.

    `logs` is (rows, boxes, nodes). A box holds its low corner, its size, its log volume
    and its error, and a cell holds its box and then its values.
    """
    n_nodes, width, (n_halves, d) = len(weights), mesh.shape[1], corners.shape
    volume, inherited = width - 2, width - 1
    out, used = np.empty((len(logs) * min(len(mesh), 128), width + n_nodes)), 0
    for row in range(len(logs)):
        values, boxes, first = logs[row], mesh, used
        top, heaviest, total, wrong = -np.inf, -np.inf, 0.0, 0.0
        for c in range(len(values)):
            for k in range(n_nodes):
                top = max(top, values[c, k])
        for level in range(max_halvings + 1):
            n, before = len(boxes), top
            if used + n > len(out):
                old, out = out, np.empty((2 * (used + n), out.shape[1]))
                for c in range(used):
                    _copy(old[c], out[c])
            work, least = np.dot(values, to_legendre), np.empty(n)
            for c in range(n):
                least[c] = work[c, 0] + boxes[c, volume]
                heaviest = max(heaviest, least[c])  # A lower bound on the log integral.
                top = max(top, work[c, 0])  # Halving can find a peak above all nodes.
            total, wrong = total * np.exp(before - top), wrong * np.exp(before - top)
            halves, n_rough = np.empty((n * n_halves, width)), 0
            for c in range(n):
                swing, slope, error = 0.0, 0.0, 0.0
                for k in range(n_nodes):
                    swing += abs(work[c, k]) * measures[0, k]
                    slope += abs(work[c, k]) * measures[1, k]
                    error += abs(work[c, k]) * measures[2, k]
                deficit = heaviest - least[c] - swing
                error = boxes[c, inherited] if level else min(error, 1.0)
                is_rough = slope > _STEEPEST and deficit < _MINOR
                if is_rough and level < max_halvings:
                    for h in range(n_halves):
                        half = halves[n_rough * n_halves + h]
                        for j in range(d):
                            half[j] = boxes[c, j] + boxes[c, d + j] * corners[h, j]
                            half[d + j] = boxes[c, d + j] / 2
                        half[volume] = boxes[c, volume] - d * np.log(2.0)
                        half[inherited] = error
                    _copy(values[c], work[n_rough])  # That row is free by now.
                    n_rough += 1
                elif not deficit >= _NEGLIGIBLE:
                    mass = 0.0
                    for k in range(n_nodes):
                        mass += weights[k] * negative_exp(
                            max(top - values[c, k], -600.0)
                        )
                    mass *= np.exp(boxes[c, volume])
                    total = total + mass
                    wrong = wrong + mass * (1 if is_rough else error)
                    _copy(boxes[c], out[used])
                    _copy(values[c], out[used, width:])
                    used += 1
            if not n_rough:
                break
            boxes = halves[: n_rough * n_halves]
            values = np.dot(work[:n_rough], to_halves).reshape(-1, n_nodes)
        results[row, 0], results[row, 1] = top + np.log(total), wrong / total
        results[row, 2] = used - first
    return out[:used]


def adaptive_integrals(logs: np.ndarray, mesh: Mesh) -> Integrals:
    """Integrate exp(g), where `logs` (rows, nodes) is g at the mesh's nodes."""
    n_rows, (n_boxes, d) = len(logs), mesh.low.shape
    rule, results = box_rule(d), np.empty((n_rows, 3))
    arrays = (
        logs.reshape(n_rows, n_boxes, -1),
        mesh.boxes,
        rule.weights,
        rule.to_legendre,
        _measures(d),
        rule.corners,
        rule.to_halves,
    )
    found = _integrate(*map(plain_floats, arrays), _MOST_HALVINGS[d], results)
    row = np.arange(n_rows).repeat(results[:, 2].astype(np.intp))
    cells = Cells(row, found[:, :d], found[:, d : 2 * d], found[:, 2 * d + 2 :])
    return Integrals(results[:, 0], results[:, 1], cells)
