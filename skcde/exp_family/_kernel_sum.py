"""The fitted state of families whose f is a sum of kernels on a few directions each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._linalg import log_sum_exp
from .._persistence import saved
from ..distributions import BaseMeasure
from ._models import warn_if_large
from ._problem import Expansion

# Saved models depend on these three.
_DRAWS, _GOOD_ENOUGH = (2**14, 2**17), 0.01
_BROAD_SHARE = 0.2
_LOST_MASS = 1e-4  # What rejection sampling may leave out, where f is highest.


@saved("KernelTerm")
@dataclass(frozen=True)
class Term:
    """The function f(z @ projection)."""

    projection: np.ndarray  # (columns, directions)
    f: Expansion

    def values(self, Z: np.ndarray) -> np.ndarray:
        return self.f.values(Z @ self.projection)

    def gradient(self, Z: np.ndarray) -> np.ndarray:
        return self.f.gradient(Z @ self.projection) @ self.projection.T


class Draws(NamedTuple):
    """Points, and the log of the share of a measure that each stands for."""

    points: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def of(cls, base: BaseMeasure, count: int, rng: np.random.RandomState) -> "Draws":
        """Draw the last, broad component often, to find where f explodes."""
        strata = slice(-1), slice(-1, None)
        counts = np.array(
            [count - int(_BROAD_SHARE * count), int(_BROAD_SHARE * count)]
        )
        shares = np.array([base.weights[part].sum() for part in strata])
        points = [
            BaseMeasure(
                base.weights[part] / share,
                base.means[part],
                base.roots[part],
                base.degrees[part],
            ).sample(n, rng)
            for part, share, n in zip(strata, shares, counts, strict=True)
        ]
        return cls(np.vstack(points), np.log(shares / counts).repeat(counts))


@saved("KernelSum")
@dataclass(frozen=True)
class KernelSum:
    """p(z) = q0(z) exp(sum of `terms`) / Z, where Z is the mean of exp f under q0."""

    terms: tuple[Term, ...]
    base: BaseMeasure
    seed: int

    def tilt(self, Z: np.ndarray) -> np.ndarray:
        return sum((term.values(Z) for term in self.terms), np.zeros(len(Z)))

    @cached_property
    def integration(self) -> tuple[float, float, float]:
        """log Z, its standard error, and a height that f all but never passes."""
        rng = np.random.RandomState(self.seed)
        for count in _DRAWS:
            points, log_weights = Draws.of(self.base, count, rng)
            values = self.tilt(points)
            total = float(log_sum_exp(values + log_weights))
            shares = np.exp(values + log_weights - total)
            if (error := np.linalg.norm(shares - np.exp(log_weights))) < _GOOD_ENOUGH:
                break
        order = np.argsort(-values)
        top = values[order[np.searchsorted(np.cumsum(shares[order]), _LOST_MASS)]]
        return total, float(error), float(top)

    @property
    def log_normaliser(self) -> tuple[float, float]:
        warn_if_large(self.integration[1])
        return self.integration[:2]

    def logpdf(self, Z: np.ndarray) -> np.ndarray:
        return self.base.logpdf(Z) + self.tilt(Z) - self.log_normaliser[0]

    def score(self, Z: np.ndarray) -> np.ndarray:
        return sum((term.gradient(Z) for term in self.terms), self.base.gradient(Z))

    def sample(self, n_samples: int, rng: np.random.RandomState) -> np.ndarray:
        """Draw from q0, and reject by f."""
        total, _, top = self.integration
        kept = np.empty((0, self.base.means.shape[1]))
        while (missing := n_samples - len(kept)) > 0:
            count = int(min(1.2 * missing * np.exp(top - total), 1e5)) + 10
            Z = self.base.sample(count, rng)
            kept = np.vstack(
                [kept, Z[self.tilt(Z) + rng.exponential(size=count) > top]]
            )
        return kept[:n_samples]


@saved("IndependentBlocks")
@dataclass(frozen=True)
class Product:
    """The product of `models`, each of the columns in its block."""

    blocks: list[np.ndarray]
    models: list[Any]

    def _joined(self, parts: list[np.ndarray]) -> np.ndarray:
        return np.hstack(parts)[:, np.argsort(np.hstack(self.blocks))]

    @property
    def log_normaliser(self) -> tuple[float, float]:
        totals, errors = np.transpose([model.log_normaliser for model in self.models])
        return float(totals.sum()), float(np.linalg.norm(errors))

    def logpdf(self, X: np.ndarray) -> np.ndarray:
        pairs = zip(self.models, self.blocks, strict=True)
        return np.sum([model.logpdf(X[:, block]) for model, block in pairs], axis=0)

    def score(self, X: np.ndarray) -> np.ndarray:
        pairs = zip(self.models, self.blocks, strict=True)
        return self._joined([model.score(X[:, block]) for model, block in pairs])

    def sample(self, n_samples: int, rng: np.random.RandomState) -> np.ndarray:
        return self._joined([model.sample(n_samples, rng) for model in self.models])
