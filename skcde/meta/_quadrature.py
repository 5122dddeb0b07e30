"""One quadrature mesh for all tasks, fitted to the trained networks.

A network's features can be far sharper than its inputs, but only where the data
asked for it. So the mesh is refined once, after training, where some training tasks'
densities need it; a new task then costs no pass of phi_y over the nodes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

import numpy as np
from scipy.special import softmax
from sklearn.utils import gen_batches

from .._linalg import log_sum_exp
from .._quadrature import Mesh, box_rule
from ..distributions import Proposal, TiltedFamily

Map = Callable[[np.ndarray], np.ndarray]

# A fraction of the error at which `TiltedFamily` turns to a finer mesh.
_TOLERANCE = {1: 1e-5, 2: 1e-3}
_MAX_BOXES, _MAX_ROUNDS = 1200, 10
_NODES_IN_CACHE = 1024


def refined_mesh(mesh: Mesh, log_densities: Map) -> Mesh:
    """Halve boxes until each of some log densities is a polynomial where its mass is.

    ``log_densities`` maps points (m, columns) to unnormalised values (densities, m).
    """
    d = mesh.low.shape[1]
    masses, errors = _masses_and_errors(mesh, log_densities)
    for _ in range(_MAX_ROUNDS):
        shares = softmax(masses, axis=1)
        # A new task may have its mass where any of these has.
        harm = np.maximum(shares, shares.mean(axis=0)) * np.minimum(errors, 1)
        room = (_MAX_BOXES - len(mesh.low)) // (2**d - 1)
        worst = np.argsort(-harm.max(axis=0))
        left = np.cumsum(harm[:, worst[::-1]], axis=1).max(axis=0)[::-1]
        n_split = min(np.count_nonzero(left > _TOLERANCE[d]), room, len(worst) // 4 + 1)
        if n_split <= 0:
            break
        split, kept = np.split(worst, [n_split])
        new = Mesh(mesh.low[split], mesh.size[split]).divided(2)
        new_masses, new_errors = _masses_and_errors(new, log_densities)
        masses = np.hstack([masses[:, kept], new_masses])
        errors = np.hstack([errors[:, kept], new_errors])
        mesh = Mesh(np.r_[mesh.low[kept], new.low], np.r_[mesh.size[kept], new.size])
    order = np.argsort(mesh.low[:, 0], kind="stable")
    return Mesh(mesh.low[order], mesh.size[order])


def _masses_and_errors(mesh: Mesh, log_densities: Map) -> tuple[np.ndarray, np.ndarray]:
    """Return each density's log mass and interpolation error in each box."""
    rule, nodes = box_rule(mesh.low.shape[1]), mesh.nodes
    blocks = gen_batches(len(nodes), _NODES_IN_CACHE)
    logs = np.hstack([log_densities(nodes[rows]) for rows in blocks])
    logs = logs.reshape(len(logs), len(mesh.low), -1)
    highest = rule.to_legendre[:, rule.degrees.max(axis=1) == rule.degrees.max()]
    masses = log_sum_exp(logs + np.log(rule.weights)) + np.log(mesh.size).sum(axis=1)
    return masses, np.abs(logs @ highest).sum(axis=2)


@dataclass(frozen=True)
class SharedFamily(TiltedFamily):
    """A family on a given mesh, whose values at the nodes serve every task."""

    boxes: Mesh | None = field(kw_only=True)

    def lifted(self, lift: Map, n_terms: int) -> TiltedFamily:
        """Return the family whose basis is ``lift`` of this one's."""
        return _LiftedFamily(
            lambda Y: lift(self.basis(Y)),
            self.log_base,
            n_terms,
            self.landmarks,
            self.support,
            self.fineness,
            shared=self,
            lift=lift,
        )

    @cached_property
    def mesh(self) -> Mesh:
        mesh = self.boxes or Mesh.around(self.landmarks, self.support)
        return mesh.divided(self.fineness)


@dataclass(frozen=True)
class _LiftedFamily(TiltedFamily):
    shared: SharedFamily = field(kw_only=True)
    lift: Map = field(kw_only=True)

    @cached_property
    def mesh(self) -> Mesh:
        return self.shared.mesh

    @cached_property
    def proposal(self) -> Proposal:
        return self.shared.proposal

    @cached_property
    def nodes(self) -> np.ndarray:
        return self.shared.nodes

    @cached_property
    def _at_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        terms, log_base = self.shared._at_nodes
        lifted = np.empty((len(terms), self.n_terms))
        for rows in gen_batches(len(terms), _NODES_IN_CACHE):
            lifted[rows] = self.lift(terms[rows])
        return lifted, log_base

    @cached_property
    def _finer(self) -> TiltedFamily:
        return cast(SharedFamily, self.shared._finer).lifted(self.lift, self.n_terms)
