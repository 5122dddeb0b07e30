"""Annealed importance sampling (Neal 2001), for three or more columns."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._linalg import log_sum_exp
from ..distributions import BaseMeasure

#: Chains and temperatures, tried in turn. One temperature is importance sampling.
_BUDGETS = ((16384, 1), (2048, 16), (1024, 192))
_GOOD_ENOUGH = 0.02
_LEAPFROG_STEPS = 3


class Target(Protocol):
    def unnormalised(self, X: np.ndarray) -> np.ndarray: ...

    def gradient(self, X: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Bridge:
    """The density start^(1 - heat) target^heat."""

    target: Target
    start: BaseMeasure
    heat: float

    def unnormalised(self, X: np.ndarray) -> np.ndarray:
        cold = self.start.logpdf(X)
        return cold + self.heat * (self.target.unnormalised(X) - cold)

    def gradient(self, X: np.ndarray) -> np.ndarray:
        cold = self.start.gradient(X)
        return cold + self.heat * (self.target.gradient(X) - cold)


def hamiltonian_move(
    target: Target, X: np.ndarray, step: np.ndarray, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Move every chain once. Return them, and `step` steered to 70% acceptance."""
    size = step * rng.uniform(0.3, 1.3, (len(X), 1))
    momentum = rng.normal(size=X.shape)
    before = target.unnormalised(X) - np.square(momentum).sum(1) / 2
    trial = X
    for leap in range(_LEAPFROG_STEPS):
        momentum += (1.0 if leap else 0.5) * size * target.gradient(trial)
        trial = trial + size * momentum
    momentum += 0.5 * size * target.gradient(trial)
    after = target.unnormalised(trial) - np.square(momentum).sum(1) / 2
    accepted = after - before > -rng.exponential(size=len(X))
    return np.where(accepted[:, None], trial, X), step * np.exp(accepted.mean() - 0.7)


@dataclass(frozen=True)
class Chains:
    """Weighted draws; the mean weight estimates the normaliser."""

    X: np.ndarray
    log_weights: np.ndarray
    step: np.ndarray

    @property
    def log_normaliser(self) -> float:
        return float(log_sum_exp(self.log_weights) - np.log(len(self.X)))

    @property
    def standard_error(self) -> float:
        """Of `log_normaliser`. It nears 1 when one chain has all the weight."""
        weights = np.exp(self.log_weights - self.log_normaliser)
        return float(weights.std(ddof=1) / np.sqrt(len(weights)))

    def sample(
        self, target: Target, n_samples: int, rng: np.random.RandomState
    ) -> np.ndarray:
        """Resample the chains, then part the copies by Hamiltonian moves."""
        weights = np.exp(self.log_weights - log_sum_exp(self.log_weights))
        X = self.X[rng.choice(len(weights), n_samples, p=weights / weights.sum())]
        for _ in range(12):
            X = hamiltonian_move(target, X, self.step, rng)[0]
        return X


def annealed_chains(
    target: Target, start: BaseMeasure, step: np.ndarray, rng: np.random.RandomState
) -> Chains:
    """Anneal from `start` to `target`, ever more slowly until the error is small."""
    for n_chains, n_temperatures in _BUDGETS:
        X, log_weights = start.sample(n_chains, rng), np.zeros(n_chains)
        heats = np.linspace(0, 1, n_temperatures + 1) ** 2
        for heat, rise in zip(heats[1:], np.diff(heats), strict=True):
            log_weights += rise * (target.unnormalised(X) - start.logpdf(X))
            if heat < 1:
                X, step = hamiltonian_move(Bridge(target, start, heat), X, step, rng)
        chains = Chains(X, log_weights, step)
        if chains.standard_error < _GOOD_ENOUGH:
            break
    pilot = chains.sample(target, 64, rng)
    for _ in range(10):
        pilot, step = hamiltonian_move(target, pilot, step, rng)
    return Chains(X, log_weights, step)
