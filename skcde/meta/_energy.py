"""The energy model p(y | x) = q0(y) exp s(x, y) / Z(x), on one task at a time."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from .._persistence import saved
from ..distributions import BaseMeasure, Densities, Support
from ._encoding import Encoding
from ._episodes import Episode
from ._quadrature import Mesh, SharedFamily, refined_mesh
from ._scorers import Scorer, State

_PROBES_PER_TASK = 6
_SCALE = 3  # of a landmark, in widths of its basis function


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
