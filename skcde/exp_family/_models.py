"""The fitted state of kernel exponential families."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._kernels import Kernel
from .._persistence import saved
from ..distributions import Densities, Tilted, TiltedFamily
from ._annealing import Chains, annealed_chains
from ._base_measure import BaseMeasure, mixture_measure
from ._expansion import Expansion

_LARGE_ERROR = 0.1


def _family(f: Expansion, base: BaseMeasure, summed: bool) -> TiltedFamily:
    landmarks = [(f.centres, f.kernel.bandwidth), *base.landmarks(f.support)]
    if summed:
        return TiltedFamily(
            lambda Y: f.values(Y)[:, None], base.logpdf, 1, landmarks, f.support
        )
    return TiltedFamily(f.terms, base.logpdf, len(f.centres), landmarks, f.support)


@saved("ConditionalFamily")
@dataclass(frozen=True)
class ConditionalFamily:
    """p(y | x) = q0(y) exp f(x, y) / Z(x)."""

    f: Expansion
    base: BaseMeasure
    x_kernel: Kernel
    x_centres: np.ndarray

    @cached_property
    def family(self) -> TiltedFamily:
        return _family(self.f, self.base, summed=False)

    @property
    def floats_per_row(self) -> int:
        return self.family.floats_per_row

    def densities(self, X: np.ndarray) -> Densities:
        return self.family.members(self.x_kernel(X, self.x_centres))


@saved("JointFamily")
@dataclass(frozen=True)
class JointFamily:
    """p(x) = q0(x) exp f(x) / Z, where Z is found when it is first needed."""

    f: Expansion
    base: BaseMeasure
    seed: int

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

    @cached_property
    def _integration(self) -> Tilted | Chains:
        f = self.f
        if f.support.n_columns <= 2:
            return _family(f, self.base, summed=True).members(np.ones((1, 1)))
        rng = np.random.RandomState(self.seed)
        start = mixture_measure(f.centres, rng)[0].mixed(self.base, 0.2)
        chains = annealed_chains(
            self, start, 0.3 * np.minimum(f.kernel.bandwidth, 1), rng
        )
        if chains.standard_error > _LARGE_ERROR:
            warnings.warn(
                "The log normaliser has a standard error of at least "
                f"{chains.standard_error:.2f} nats, which every log density shares; "
                "gradients are not affected. Raise alpha, or use DensityChain, which "
                "is normalised exactly.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return chains

    @property
    def log_normaliser(self) -> tuple[float, float]:
        """log Z and its standard error, which is 0 for quadrature."""
        result = self._integration
        if isinstance(result, Chains):
            return result.log_normaliser, result.standard_error
        return float(result.log_normalisers[0]), 0.0

    def logpdf(self, X: np.ndarray) -> np.ndarray:
        return self.unnormalised(X) - self.log_normaliser[0]

    def sample(self, n_samples: int, rng: np.random.RandomState) -> np.ndarray:
        result = self._integration
        if isinstance(result, Chains):
            return result.sample(self, n_samples, rng)
        return result.draw(rng.random((1, n_samples, 2 * result.support.n_columns)))[0]
