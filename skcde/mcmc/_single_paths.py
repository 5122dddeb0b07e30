"""The paper's proposal: one Hamiltonian path on a surrogate from score matching."""

from dataclasses import replace
from typing import Any

import numpy as np

from ._chain import History
from ._leapfrog import MOST_STEPS, leapfrog, stable_steps
from ._lengths import Duration
from ._metropolis import FALLBACK_SHARE, AdaptiveWalk
from ._score_matching import score_matching_surrogate

# Where the surrogate is wrongly low, no path would go to correct it. So some paths
# start with more energy, and explore a flatter version of it.
# In many dimensions they are seldom accepted, so after the warm-up they become fewer.
_HOT_SHARE, _LEAST_HOT_SHARE, _HEAT = 0.25, 0.08, 4.0
_DIVERGENCE = 1000.0  # Nats of kinetic energy gained or lost along a path.


class KernelHamiltonian:
    """Paths on a surrogate, in coordinates that whitened the chain at its last fit."""

    def __init__(
        self, n_dimensions: int, n_warmup: int, rng: np.random.Generator
    ) -> None:
        self.rng = rng
        self.walk = AdaptiveWalk(n_dimensions, n_warmup, rng)
        self.duration = Duration()
        self.surrogate: Any = None
        self._hot_share = _HOT_SHARE
        self._next_fit = 100.0 + 20 * n_dimensions
        self._is_walk, self._is_hot = True, False

    def propose(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        if self._is_walk:
            return self.walk.propose(x)
        self._is_hot = self.rng.random() < self._hot_share
        heat = _HEAT if self._is_hot else 1.0
        start = (x - self._mean) @ self._whiten
        push = self.rng.normal(0, np.sqrt(heat), len(x))
        duration = self.duration.draw(self.rng)
        end, rest = leapfrog(self.surrogate.gradient, start, push, duration, self._step)
        correction = (push @ push - rest @ rest) / (2 * heat)
        if not abs(correction) < _DIVERGENCE:
            # Refused in both directions, and the target is spared a wild point.
            end, correction = start + push, -np.inf
        self._ends = start, end
        return x + self._root @ (end - start), correction

    def adapt(self, history: History, log_ratio: float) -> None:
        if self._is_walk:
            self.walk.adapt(history, log_ratio)
        else:
            if not self._is_hot:
                self.duration.update(log_ratio)
                self.duration.limit(*self._ends, log_ratio)
            self.walk.observe(history)
        if len(history) == self.walk.n_warmup + 1:
            d = history.states.shape[1]
            self._hot_share = max(_HOT_SHARE * min(2 / d, 1), _LEAST_HOT_SHARE)
        if len(history) >= self._next_fit and self.walk.root is not None:
            self._refit(history, self.walk.moments.mean, self.walk.root)
            # Random, growing gaps: the chance of a change at an iteration tends to 0.
            self._next_fit = len(history) * self.rng.uniform(1.2, 1.4)
        self._is_walk = self.surrogate is None or self.rng.random() < FALLBACK_SHARE

    def _refit(self, history: History, mean: np.ndarray, root: np.ndarray) -> None:
        self._mean, self._root, self._whiten = mean, root, np.linalg.inv(root).T
        whitened = replace(
            history,
            states=(history.states - mean) @ self._whiten,
            proposals=(history.proposals - mean) @ self._whiten,
        )
        self.surrogate = score_matching_surrogate(whitened, self.surrogate, self.rng)
        if self.surrogate is not None:
            states = whitened.states[len(history) // 5 :]
            self._step = stable_steps(self.surrogate.gradient, states, self.rng).min()
            self.duration.affordable = self._step * MOST_STEPS
