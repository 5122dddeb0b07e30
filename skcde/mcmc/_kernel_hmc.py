"""Hamiltonian Monte Carlo on a learned gradient."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._chain import History, LogTarget, MCMCResult, sampled
from ._leapfrog import stable_step
from ._metropolis import FALLBACK_SHARE, AdaptiveWalk, Duration
from ._regression import regression_surrogate
from ._score_matching import score_matching_surrogate

_SURROGATES: dict[str, Callable[..., Any]] = {
    "regression": regression_surrogate,
    "score_matching": score_matching_surrogate,
}
# Where the surrogate is wrongly low, no path would go to correct it. So some paths
# start with more energy, and explore a flatter version of it.
# In many dimensions they are seldom accepted, so after the warm-up they become fewer.
_HOT_SHARE, _LEAST_HOT_SHARE, _HEAT = 0.25, 0.08, 4.0
_DIVERGENCE = 1000.0  # Nats of kinetic energy gained or lost along a path.


class KernelHamiltonian:
    """Paths on a surrogate, in coordinates that whitened the chain at its last fit."""

    def __init__(
        self,
        fit: Callable[..., Any],
        n_dimensions: int,
        n_warmup: int,
        rng: np.random.Generator,
    ) -> None:
        self.fit, self.rng = fit, rng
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
        end, rest = self.surrogate.path(start, push, duration, self._step)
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
        self.surrogate = self.fit(whitened, self.surrogate, self.rng)
        if self.surrogate is not None:
            states = whitened.states[len(history) // 5 :]
            self._step = stable_step(self.surrogate.gradient, states, self.rng)
            self.duration.affordable = self._step * self.surrogate.most_steps


def kernel_hmc(
    log_target: LogTarget,
    x0: ArrayLike,
    n_samples: int,
    *,
    n_warmup: int = 1000,
    surrogate: str = "regression",
    random_state: Any = None,
    verbose: bool = False,
) -> MCMCResult:
    """Sample by kernel Hamiltonian Monte Carlo (Strathmann et al. 2015).

    Proposals follow the gradient of a kernel exponential family fitted to the chain's
    history, and are accepted against the true target. The step size and the surrogate
    adapt throughout, ever less. The surrogate's gradient fades away from the history,
    where a proposal becomes a random walk's. Before the first fit, and one time in
    twenty after it, the proposal is that of `adaptive_metropolis`.

    Up to half of the warm-up goes to measuring the target's scales and correlations,
    so that the parameters' units do not matter.

    Parameters
    ----------
    log_target : callable
        Maps a point of shape (dimensions,) to the log of its unnormalised density, or
        of an unbiased estimate of that. It is called once at `x0` and once per
        iteration, never again for the current state. -inf rejects the proposal; NaN
        and +inf raise an error.
    x0 : array-like of shape (dimensions,) or (chains, dimensions)
        The start of each chain. Chains run one after another and share nothing.
    n_samples : int
        The iterations to keep from each chain.
    n_warmup : int, default=1000
        The calls of `log_target` to make before those. No draw is kept from them.
    surrogate : {"regression", "score_matching"}, default="regression"
        Fit to the values of `log_target` at all proposals, accepted or not; or, as in
        the paper, to the states alone, which needs a far longer history.
    random_state : int, RandomState or None, default=None
        Seeds the sampler, but not any noise inside `log_target`.
    verbose : bool, default=False
        Whether to show progress.

    Returns
    -------
    MCMCResult

    Examples
    --------
    >>> from skcde.mcmc import kernel_hmc
    >>> def log_banana(x):
    ...     return -(x[0] ** 2 + (x[1] - x[0] ** 2) ** 2) / 2
    >>> result = kernel_hmc(log_banana, [0, 0], 1000, n_warmup=500, random_state=0)
    >>> abs(result.samples[0].mean(axis=0).round())
    array([0., 1.])
    """
    if not isinstance(surrogate, str) or surrogate not in _SURROGATES:
        raise ValueError(
            f"surrogate must be one of {list(_SURROGATES)}; got {surrogate!r}."
        )
    proposer = partial(KernelHamiltonian, _SURROGATES[surrogate])
    options = n_samples, n_warmup, random_state, verbose
    return sampled(proposer, log_target, x0, *options, precondition=True)
