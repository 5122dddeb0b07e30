"""The fewest boxes on which a tilt's densities can be integrated and tabulated.

Every prediction pays for every box. Boxes are halved until polynomials follow the log
densities of some training rows; a new row that needs more is refined by its family.
"""

import numpy as np
from scipy.special import logsumexp

from .._quadrature import box_rule
from ._basis import Basis

_REACH, _REACH_IN_SCALES = 200.0, 12.0  # Beyond the base measure's means.
_CELLS_PER_BOX, _CORE_SCALES = 10, 4.0  # Of the boxes to start from.
_MAX_HALVINGS = 30
# A box is halved if its error in the log density times its mass exceeds `_MASS_ERROR`,
# or if that error exceeds `_LOG_ERROR` and its log mass is above -`_OUT_OF_SIGHT`.
_MASS_ERROR, _LOG_ERROR, _OUT_OF_SIGHT = 1e-4, 0.02, 40.0


def fitted_edges(basis: Basis, weights: np.ndarray) -> np.ndarray:
    """Return the ends of boxes that suit the members with `weights` (rows, terms)."""
    base, support, rule = basis.base, basis.support, box_rule(1)
    means, scales = support.fold(base.means)[:, 0], base.scales[:, 0]
    reach = max(_REACH, _REACH_IN_SCALES * scales.max())
    low = max(means.min() - reach, support.low[0])
    high = min(means.max() + reach, support.high[0])
    if support.periodic[0]:
        low, high = support.low[0], support.high[0]
    # A component that no other shows must not fall between the nodes.
    sides = means + _CORE_SCALES * scales * [[-1], [1]]
    sides = support.wrap(sides[:, scales <= np.median(scales)].reshape(-1, 1))[:, 0]
    inner = basis.edges[_CELLS_PER_BOX // 2 :: _CELLS_PER_BOX]
    edges = np.unique(np.r_[low, high, sides, inner, basis.gaps].clip(low, high))
    for _ in range(_MAX_HALVINGS):
        sizes = np.diff(edges)
        nodes = (edges[:-1, None] + sizes[:, None] * rule.nodes[:, 0]).reshape(-1, 1)
        logs = weights @ basis(nodes).T + base(nodes)
        logs = logs.reshape(len(weights), len(sizes), -1)
        masses = logsumexp(logs + np.log(rule.weights), axis=2) + np.log(sizes)
        masses -= logsumexp(masses, axis=1, keepdims=True)
        errors = np.abs(logs @ rule.to_legendre[:, -2:]) @ [0.05, 1]
        is_coarse = (errors * np.exp(masses)).max(0) > _MASS_ERROR
        is_coarse |= ((errors > _LOG_ERROR) & (masses > -_OUT_OF_SIGHT)).any(0)
        if not is_coarse.any():
            break
        edges = np.union1d(edges, (edges[:-1] + sizes / 2)[is_coarse])
    return edges
