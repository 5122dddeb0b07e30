"""The fitted state of exponential families with one kernel."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning

from .._kernels import Kernel
from .._persistence import saved
from .._quadrature import adaptive_integrals
from ..base import Background
from ..distributions import BaseMeasure, Densities, Mixture, Tilted, TiltedFamily
from ._annealing import Chains, annealed_chains
from ._base_measure import mixture_measure
from ._mode_weights import ModeWeights
from ._problem import Expansion
from ._refined import refined

_LARGE_ERROR, _N_PROBES = 0.1, 100


def warn_if_large(error: float) -> None:
    """Warn of a normaliser's standard `error`, if it matters."""
    if error > _LARGE_ERROR:
        warnings.warn(
            f"The log normaliser has a standard error of at least {error:.2f} nats, "
            "which every log density shares; gradients are not affected. Raise alpha, "
            "or use DensityChain, which is normalised exactly.",
            ConvergenceWarning,
            stacklevel=3,
        )


def _family(f: Expansion, base: BaseMeasure, summed: bool) -> TiltedFamily:
    landmarks = [(f.centres, f.kernel.bandwidth), *base.landmarks(f.support)]
    if summed:
        return TiltedFamily(
            lambda Y: f.values(Y)[:, None], base.logpdf, 1, landmarks, f.support
        )
    return TiltedFamily(f.terms, base.logpdf, len(f.centres), landmarks, f.support)


def _side_by_side(first: Callable, second: Callable, Y: np.ndarray) -> np.ndarray:
    return np.hstack([first(Y), second(Y)])


@saved("ConditionalFamily")
@dataclass(frozen=True)
class ConditionalFamily:
    """p(y | x) = q0(y) exp f(x, y) / Z(x)."""

    f: Expansion
    base: BaseMeasure
    x_kernel: Kernel
    x_centres: np.ndarray
    background: Background | None = None
    mode_weights: ModeWeights | None = None

    @cached_property
    def family(self) -> TiltedFamily:
        family = _family(self.f, self.base, summed=False)
        if self.mode_weights is None:
            return family
        ramps = self.mode_weights.ramps
        family = replace(
            family,
            basis=partial(_side_by_side, family.basis, ramps),
            n_terms=family.n_terms + len(ramps.centres),
            landmarks=[*family.landmarks, *ramps.landmarks()],
        )
        if self.f.support.n_columns != 2:
            return family
        # In two columns the ramps are too steep for the kernel's mesh.
        return refined(family, self._weights(self.x_centres[:_N_PROBES]))

    @property
    def floats_per_row(self) -> int:
        return self.family.floats_per_row

    def _weights(self, X: np.ndarray) -> np.ndarray:
        weights = self.x_kernel(X, self.x_centres)
        if self.mode_weights is None:
            return weights
        return np.hstack([weights, self.mode_weights(X)])

    def densities(self, X: np.ndarray) -> Densities:
        members = self.family.members(self._weights(X))
        if self.background is None:
            return members
        parts = [members, self.background.densities(len(X))]
        share = self.background.share
        return Mixture(parts, np.array([1 - share, share]))


@saved("JointFamily")
@dataclass(frozen=True)
class JointFamily:
    """p(x) = q0(x) exp f(x) / Z, where Z is found when it is first needed.

    If `base_share` is positive, the density is that mixed with q0 itself.
    """

    f: Expansion
    base: BaseMeasure
    seed: int
    base_share: float = 0.0

    def unnormalised(self, X: np.ndarray) -> np.ndarray:
        return self.f.values(X) + self.base.logpdf(X)

    def gradient(self, X: np.ndarray) -> np.ndarray:
        return self.f.gradient(X) + self.base.gradient(X)

    def rises_far_above(self, rows: np.ndarray, starts: np.ndarray) -> bool:
        """Whether climbing from `starts` finds a peak too high to be the rows' own."""
        X = starts[:: 1 + len(starts) // 512]
        heights, steps = self.unnormalised(X), np.full((len(X), 1), 0.5)
        for _ in range(25):
            slopes = self.gradient(X)
            lengths = np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300
            trial = X + steps * slopes / lengths
            higher = (trial_heights := self.unnormalised(trial)) > heights
            X = np.where(higher[:, None], trial, X)
            steps *= np.where(higher[:, None], 1.5, 0.4)
            heights = np.maximum(heights, trial_heights)
        # A Gaussian's peak is d / 2 nats above its typical row.
        return bool(heights.max() > self.unnormalised(rows).max() + 3 + X.shape[1] / 2)

    def rough_log_normaliser(self) -> float:
        """Return log Z for one or two columns, on a mesh that is never refined."""
        family = _family(self.f, self.base, summed=True)
        logs = family.on_nodes(np.ones((1, 1)))
        return float(adaptive_integrals(logs, family.mesh).log_integrals[0])

    @cached_property
    def _integration(self) -> Tilted | Chains:
        f = self.f
        if f.support.n_columns <= 2:
            return _family(f, self.base, summed=True).members(np.ones((1, 1)))
        rng = np.random.RandomState(self.seed)
        mixture = mixture_measure(f.centres, np.ones(len(f.centres)), rng)[0]
        step = 0.3 * np.minimum(f.kernel.bandwidth, 1)
        chains = annealed_chains(self, mixture.mixed(self.base, 0.2), step, rng)
        warn_if_large(chains.standard_error)
        return chains

    @property
    def log_normaliser(self) -> tuple[float, float]:
        """log Z and its standard error, which is 0 for quadrature."""
        result = self._integration
        if isinstance(result, Chains):
            return result.log_normaliser, result.standard_error
        return float(result.log_normalisers[0]), 0.0

    def logpdf(self, X: np.ndarray) -> np.ndarray:
        logs, share = self.unnormalised(X) - self.log_normaliser[0], self.base_share
        if not share:
            return logs
        return np.logaddexp(
            logs + np.log1p(-share), self.base.logpdf(X) + np.log(share)
        )

    def score(self, X: np.ndarray) -> np.ndarray:
        """Return the gradient of `logpdf`, which needs Z only for a `base_share`."""
        if not self.base_share:
            return self.gradient(X)
        odds = self.f.values(X) - self.log_normaliser[0] - logit(self.base_share)
        return expit(odds)[:, None] * self.f.gradient(X) + self.base.gradient(X)

    def sample(self, n_samples: int, rng: np.random.RandomState) -> np.ndarray:
        result, d = self._integration, self.f.support.n_columns
        if isinstance(result, Chains):
            draws = result.sample(self, n_samples, rng)
        else:
            draws = result.draw(rng.random((1, n_samples, 2 * d)))[0]
        if self.base_share:
            is_base = rng.random(n_samples) < self.base_share
            draws[is_base] = self.base.sample(is_base.sum(), rng)
        return draws
