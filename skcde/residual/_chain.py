"""The fitted state of `ResidualKCEF`: a chain of one-column models.

Its inputs are the encoded x, and the offset: the user's regressor's prediction of each
column of y, or zeros without one.
"""

from dataclasses import dataclass

import numpy as np

from .._persistence import saved
from ..distributions import Chained, Densities, Support
from ._column import Column, fit_column


def _features(
    X: np.ndarray, offset: np.ndarray, earlier: np.ndarray, support: Support
) -> np.ndarray:
    """Return x with the `earlier` columns of y: as residuals, or on a circle."""
    inputs = [X]
    for j, y in enumerate(earlier.T):
        if support.periodic[j]:
            angle = 2 * np.pi * y / support.length[j]
            inputs += [np.cos(angle), np.sin(angle)]
        else:
            inputs.append(y - offset[:, j])
    return np.column_stack(inputs)


@saved("ResidualFactor")
@dataclass(frozen=True)
class Factor:
    """p(y_index | x, y_<index)."""

    column: Column
    index: int
    support: Support

    @property
    def floats_per_row(self) -> int:
        return self.column.floats_per_row

    def densities(
        self, X: np.ndarray, offset: np.ndarray, earlier: np.ndarray | None = None
    ) -> Densities:
        X = X if earlier is None else _features(X, offset, earlier, self.support)
        return self.column.densities(X, offset[:, self.index])


@saved("ResidualChain")
@dataclass(frozen=True)
class Chain:
    """p(y | x) for y of several columns."""

    factors: tuple[Factor, ...]
    support: Support

    @property
    def floats_per_row(self) -> int:
        return Chained.floats_per_row(self.factors)

    def densities(self, X: np.ndarray, offset: np.ndarray) -> Densities:
        return Chained(self.factors, (X, offset), self.support)


def fit_chain(
    X: np.ndarray,
    offset: np.ndarray,
    Y: np.ndarray,
    support: Support,
    has_regressor: bool,
    rng: np.random.RandomState,
    verbose: bool,
) -> Factor | Chain:
    """Return the model of `Y`, whose `offset` is out of fold.

    The user's regressor never sees earlier columns of y, so for a later column the
    default learners refine its prediction.
    """
    factors = []
    for j in range(Y.shape[1]):
        features = _features(X, offset, Y[:, :j], support)
        refine, own = j > 0 or not has_regressor, support.column(j)
        column = fit_column(features, Y[:, j], offset[:, j], refine, own, rng, verbose)
        factors.append(Factor(column, j, support))
    return factors[0] if len(factors) == 1 else Chain(tuple(factors), support)
