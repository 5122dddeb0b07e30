"""Boxes that cover one or two columns finely enough to interpolate a log density."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander
from scipy.spatial import KDTree

from .._persistence import saved
from .._runtime import check_memory

if TYPE_CHECKING:
    from ..distributions import Support

#: Centres (m, columns) and a scale (columns,): near them a function varies on it.
Landmarks = Sequence[tuple[np.ndarray, np.ndarray]]

ORDER = 8
NODES, WEIGHTS = leggauss(ORDER)
_TO_LEGENDRE = np.linalg.inv(legvander(NODES, ORDER - 1))
_REACH = 5.0  # Scales from a landmark, beyond which boxes may grow.
_TAIL = 200.0  # Standard deviations covered beyond the landmarks.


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
    margin = np.maximum(_TAIL, 12 * scales.max(0))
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
