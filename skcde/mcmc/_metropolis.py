"""Random-walk samplers, and how their proposals learn their shape."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._compat import validate_parameter_constraints
from ..base import AUTO, POSITIVE, is_auto
from ._chain import History, LogTarget, MCMCResult, sampled
from ._lengths import JumpLength

_BEST_LENGTH = 2.38  # For a Gaussian target, in its standard deviations.
FALLBACK_SHARE = 0.05  # Of proposals, left to a simpler kind in case adaptation errs.


class Moments:
    """The running mean and covariance of a chain, which fade its start.

    The state of iteration t has weight t.
    """

    def __init__(self, n_dimensions: int) -> None:
        self.mean = np.zeros(n_dimensions)
        self.covariance = np.zeros((n_dimensions, n_dimensions))
        self._n_states = self._n_moves = 0
        self._mean_log = 0.0
        self._last = np.full(n_dimensions, np.nan)

    def update(self, x: np.ndarray, log_target: float) -> None:
        self._n_states += 1
        self._n_moves += (x != self._last).any()
        share, offset = 2 / (self._n_states + 1), x - self.mean
        self.mean, self._last = self.mean + share * offset, x
        self.covariance += share * np.outer(offset, offset)
        self.covariance *= 1 - share
        self._mean_log += share * (log_target - self._mean_log)

    def forget_climb(self, log_target: float) -> None:
        """Keep the memory short while it is of much lower places than the present."""
        if log_target > self._mean_log + 10 + len(self.mean):
            self._n_states = min(self._n_states, 20 * len(self.mean))
            self._n_moves = min(self._n_moves, 5 + 2 * len(self.mean))

    def root(self) -> np.ndarray | None:
        """Return L, where L L' is the covariance, or None before the chain has moved.

        Correlations are shrunk while there are few distinct states, which would
        otherwise trap the chain near their span.
        """
        d, scale = len(self.mean), np.sqrt(self.covariance.diagonal())
        if self._n_moves < 5 + d or not scale.all():
            return None
        shrinkage = max(1 / (1 + (self._n_moves / (2 * d * d)) ** 3), 1e-10)
        correlation = (1 - shrinkage) * self.covariance / np.outer(scale, scale)
        np.fill_diagonal(correlation, 1.0)
        return scale[:, None] * np.linalg.cholesky(correlation)


def _last_size(history: History, length: float) -> float:
    """Return the squared length of the last proposed jump, in units of `length`."""
    return float(np.square((history.proposals[-1] - history.states[-2]) / length).sum())


class RandomWalk:
    """Gaussian jumps of one scale, which is tuned in the warm-up and then fixed."""

    def __init__(
        self,
        step_size: float | None,
        n_dimensions: int,
        n_warmup: int,
        rng: np.random.Generator,
    ) -> None:
        self.rng, self.tuner = rng, JumpLength(_BEST_LENGTH)
        self.length = step_size * n_dimensions**0.5 if step_size else self.tuner.trial
        self.n_warmup = 0 if step_size else n_warmup
        self._log_lengths: list[float] = []

    def propose(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        return x + self.rng.normal(0, self.length / math.sqrt(len(x)), len(x)), 0.0

    def adapt(self, history: History, log_ratio: float) -> None:
        if len(history) <= self.n_warmup + 1:
            self.tuner.update(log_ratio, _last_size(history, self.length))
            self.length = self.tuner.trial
            self._log_lengths.append(math.log(self.tuner.length))
        if len(history) == self.n_warmup + 1:
            self.length = math.exp(np.mean(self._log_lengths[self.n_warmup // 2 :]))


class AdaptiveWalk:
    """Gaussian jumps with the chain's own covariance, once it has one.

    Until then, and one time in twenty after, it is a plain walk that tunes its length
    (Roberts and Rosenthal 2009), so that a poor covariance is no trap.
    """

    def __init__(
        self, n_dimensions: int, n_warmup: int, rng: np.random.Generator
    ) -> None:
        self.rng, self.moments = rng, Moments(n_dimensions)
        self.root: np.ndarray | None = None
        self.n_warmup = n_warmup
        self._plain, self._is_plain = JumpLength(_BEST_LENGTH), True

    def propose(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        noise = self.rng.standard_normal(len(x)) / math.sqrt(len(x))
        if self.root is None or self._is_plain:
            return x + self._plain.trial * noise, 0.0
        return x + _BEST_LENGTH * self.root @ noise, 0.0

    def adapt(self, history: History, log_ratio: float) -> None:
        if self._is_plain:
            self._plain.update(log_ratio, _last_size(history, self._plain.trial))
        self.observe(history)

    def observe(self, history: History) -> None:
        """Learn from the last state, whoever proposed it."""
        self.moments.update(history.states[-1], history.state_logs[-1])
        if len(history) <= self.n_warmup:
            self.moments.forget_climb(history.state_logs[-1])
        if len(history) % 10 == 0:
            self.root = self.moments.root()
        share = max(FALLBACK_SHARE, 1 - len(history) / (30 * len(self.moments.mean)))
        self._is_plain = self.root is None or self.rng.random() < share


def random_walk(
    log_target: LogTarget,
    x0: ArrayLike,
    n_samples: int,
    *,
    n_warmup: int = 1000,
    step_size: float | str = "auto",
    random_state: Any = None,
    verbose: bool = False,
) -> MCMCResult:
    """Sample by Metropolis's rule, with Gaussian jumps of one scale in all directions.

    Parameters
    ----------
    log_target, x0, n_samples, n_warmup, random_state, verbose
        As in `kernel_hmc`.
    step_size : float or "auto", default="auto"
        The jumps' standard deviation in each coordinate. "auto" is tuned in the
        warm-up for the largest expected squared jump, and is then fixed.

    Returns
    -------
    MCMCResult

    Examples
    --------
    >>> from skcde.mcmc import random_walk
    >>> result = random_walk(lambda x: -((x[0] - 3) ** 2), [0], 2000, random_state=0)
    >>> print(result.samples.mean().round())
    3.0
    """
    constraints, given = {"step_size": [AUTO, POSITIVE]}, {"step_size": step_size}
    validate_parameter_constraints(constraints, given, "random_walk")
    proposer = partial(RandomWalk, None if is_auto(step_size) else float(step_size))
    return sampled(proposer, log_target, x0, n_samples, n_warmup, random_state, verbose)


def adaptive_metropolis(
    log_target: LogTarget,
    x0: ArrayLike,
    n_samples: int,
    *,
    n_warmup: int = 1000,
    random_state: Any = None,
    verbose: bool = False,
) -> MCMCResult:
    """Sample with Gaussian jumps shaped like the chain so far (Haario et al. 2001).

    The jumps' covariance is 2.38^2 / dimensions times the chain's. It adapts
    throughout, at a rate of one over the iteration.

    Parameters
    ----------
    log_target, x0, n_samples, n_warmup, random_state, verbose
        As in `kernel_hmc`.

    Returns
    -------
    MCMCResult

    Examples
    --------
    >>> from skcde.mcmc import adaptive_metropolis
    >>> def log_target(x):
    ...     return -(x[0] ** 2 + (x[1] / 3) ** 2) / 2
    >>> result = adaptive_metropolis(log_target, [0, 0], 4000, random_state=0)
    >>> result.samples[0].std(axis=0).round()
    array([1., 3.])
    """
    return sampled(
        AdaptiveWalk, log_target, x0, n_samples, n_warmup, random_state, verbose
    )
