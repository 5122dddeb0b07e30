"""A family whose mesh is finer only where its members have their mass."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import softmax

from .._linalg import log_sum_exp
from .._quadrature import Mesh, box_rule
from ..distributions import TiltedFamily

_LEAST_SHARE = 5e-4  # Of some member's mass, for a box to be halved.


@dataclass(frozen=True)
class _OnBoxes(TiltedFamily):
    boxes: Mesh = field(kw_only=True)

    @cached_property
    def mesh(self) -> Mesh:
        return self.boxes.divided(self.fineness)


def refined(family: TiltedFamily, weights: np.ndarray) -> TiltedFamily:
    """Return `family` with the boxes halved that matter to the members of `weights`."""
    mesh, rule = family.mesh, box_rule(family.support.n_columns)
    logs = family.unnormalised(weights, family.nodes[None])
    logs = logs.reshape(len(weights), len(mesh.low), -1) + np.log(rule.weights)
    shares = softmax(log_sum_exp(logs) + np.log(mesh.size).sum(1), axis=1)
    split = shares.max(0) > _LEAST_SHARE
    new = Mesh(mesh.low[split], mesh.size[split]).divided(2)
    boxes = Mesh(np.r_[mesh.low[~split], new.low], np.r_[mesh.size[~split], new.size])
    parts = family.basis, family.log_base, family.n_terms, family.landmarks
    return _OnBoxes(*parts, family.support, boxes=boxes)
