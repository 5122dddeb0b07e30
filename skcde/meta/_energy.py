"""The energy model p(y | x) = q0(y) exp s(x, y) / Z(x), on one task at a time.

All tasks share one quadrature mesh. A network's features can be far sharper than its
inputs, but only where the data asked for it. So the mesh is refined once, after
training, where some training tasks' densities need it; a new task then costs no pass of
phi_y over the nodes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import cast

import numpy as np
from scipy.special import softmax
from sklearn.utils import gen_batches

from .._linalg import log_sum_exp
from .._persistence import saved
from .._quadrature import Mesh, box_rule
from ..distributions import BaseMeasure, Densities, Proposal, Support, TiltedFamily
from ._encoding import Encoding
from ._episodes import Episode
from ._scorers import Scorer, State

Map = Callable[[np.ndarray], np.ndarray]

# A fraction of the error at which `TiltedFamily` turns to a finer mesh.
_TOLERANCE = {1: 1e-5, 2: 1e-3}
_MAX_BOXES, _MAX_ROUNDS = 1200, 10
_NODES_IN_CACHE = 1024

_PROBES_PER_TASK = 6
_SCALE = 3  # of a landmark, in widths of its basis function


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


@saved("MetaEnergy")
@dataclass(frozen=True, eq=False)
class Energy:
    """The `Learner` of `MetaCDE` and `MetaNN`; ``scorer`` gives s."""

    encode_x: Encoding
    encode_y: Encoding
    log_base: BaseMeasure
    scorer: Scorer
    support: Support
    mesh: Mesh | None = None

    @property
    def floats_per_row(self) -> int:
        return self._shared.floats_per_row + 16 * self.scorer.k + self.encode_x.size

    def summary(self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        encoded = self.encode_x(X[None]), self.encode_y(Y[None])
        return self.scorer.summary(*encoded, weights[None])[0]

    def densities(
        self, summary: np.ndarray, n: float, X: np.ndarray, baseline: np.ndarray | None
    ) -> Densities:
        state, weights = self._state_and_weights(summary, n, X, baseline)
        family = self._shared.lifted(partial(self._lift, state), weights.shape[1])
        return family.members(weights)

    def ready(self, episodes: list[Episode]) -> "Energy":
        """Return the trained model with a mesh that resolves these tasks' densities."""
        if self.support.n_columns > 2:
            return self
        probes = []
        for context, target, baselines in episodes:
            for task, X_new in enumerate(target.X[:, :_PROBES_PER_TASK]):
                X, Y, _, _, weights = (
                    part.astype(float) for part in context.take(task)
                )
                summary, n = self.summary(X, Y, weights), weights.sum()
                baseline = None if baselines is None else baselines[task, : len(X_new)]
                probes.append(self._state_and_weights(summary, n, X_new, baseline))

        def log_densities(Y: np.ndarray) -> np.ndarray:
            psi = self._phi_y(Y)
            scores = [weights @ self._lift(state, psi).T for state, weights in probes]
            return np.vstack(scores) + self.log_base(Y)

        return replace(self, mesh=refined_mesh(self._shared.mesh, log_densities))

    @cached_property
    def _shared(self) -> SharedFamily:
        """The family on phi_y, whose mesh and values at the nodes serve every task."""
        centres, widths = self.encode_y.centres, self.encode_y.widths
        octaves = np.floor(np.log2(widths / widths.min()))
        ones = np.ones(centres.shape[1])
        landmarks = [
            (
                centres[octaves == octave],
                _SCALE * widths[octaves == octave].min() * ones,
            )
            for octave in np.unique(octaves)
        ]
        landmarks.append((np.zeros_like(centres[:1]), 6 * ones))
        return SharedFamily(
            self._phi_y,
            self.log_base,
            self.scorer.k,
            landmarks,
            self.support,
            boxes=self.mesh,
        )

    def _state_and_weights(
        self, summary: np.ndarray, n: float, X: np.ndarray, baseline: np.ndarray | None
    ) -> tuple[State, np.ndarray]:
        state = self.scorer.condition(summary, np.array([float(n)]))[0]
        baseline = None if baseline is None else baseline[None]
        return state, self.scorer.weights(state, self.encode_x(X[None]), baseline)[0][0]

    def _phi_y(self, Y: np.ndarray) -> np.ndarray:
        return self.scorer.phi_y(self.encode_y(Y))

    def _lift(self, state: State, psi: np.ndarray) -> np.ndarray:
        return self.scorer.basis(state, psi[None])[0][0]
