"""The fitted state of `ResidualKCEF`: a chain of one-column models.

Its inputs are the encoded x, and the offset: the user's regressor's prediction of each
column of y, or zeros without one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import Dataset, rounded
from .._persistence import saved
from ..distributions import Chained, Densities, Support
from ._column import Column, fit_column
from ._responses import Inputs, Responses

_BITS, _FINE_BITS, _SPARE_BITS = 20, 36, 7  # The last are kept below a typical error.
_PRECISION_ROWS = 1000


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
    offset_bits: int = _BITS

    @property
    def floats_per_row(self) -> int:
        return self.column.floats_per_row

    def densities(
        self, X: np.ndarray, offset: np.ndarray, earlier: np.ndarray | None = None
    ) -> Densities:
        X = X if earlier is None else _features(X, offset, earlier, self.support)
        return self.column.densities(Inputs.of(X, offset[:, self.index]))


@saved("ResidualChain")
@dataclass(frozen=True)
class Chain:
    """p(y | x) for y of several columns."""

    factors: tuple[Factor, ...]
    support: Support

    @property
    def floats_per_row(self) -> int:
        return Chained.floats_per_row(self.factors)

    @property
    def offset_bits(self) -> int:
        return self.factors[0].offset_bits

    def densities(self, X: np.ndarray, offset: np.ndarray) -> Densities:
        return Chained(self.factors, (X, offset), self.support)


def _precision(X: np.ndarray, Y: np.ndarray) -> int:
    """Return the bits to keep of standardised values; more if a line is nearly exact.

    Rounding keeps a change of the user's units from leading to other trees.
    """
    X, Y, least = X[:_PRECISION_ROWS], Y[:_PRECISION_ROWS], 1.0
    for j, y in enumerate(Y.T):
        design = np.column_stack([np.ones(len(X)), X, Y[:, :j]])
        if 2 * design.shape[1] < len(design):
            y = y - design @ np.linalg.lstsq(design, y)[0]
        least = min(least, np.median(np.abs(y - np.median(y))))
    return _FINE_BITS if least < 2.0 ** (_SPARE_BITS - _BITS) else _BITS


def fit_chain(
    data: Dataset,
    offset: np.ndarray | None,
    rng: np.random.RandomState,
    verbose: bool,
    fit: Callable[..., Any] = fit_column,
) -> Factor | Chain:
    """Return the model of `data`, given a regressor's out-of-fold predictions or None.

    The user's regressor never sees earlier columns of y, so for a later column the
    default learners refine its prediction. `fit` stands in for `fit_column`.
    """
    has_regressor, Y, support = offset is not None, data.points(), data.support
    offset = np.zeros(Y.shape) if offset is None else offset
    bits, factors = _precision(data.X, Y - offset), []
    bounds = (Y, Y) if data.is_exact else (data.low, data.high)
    X, offset, Y, low, high = (rounded(a, bits) for a in (data.X, offset, Y, *bounds))
    for j in range(Y.shape[1]):
        result = fit(
            Inputs.of(_features(X, offset, Y[:, :j], support), offset[:, j]),
            Responses(Y[:, j], low[:, j], high[:, j], data.weights, data.groups),
            support.column(j),
            rng,
            splits=data.splits,
            refine=j > 0 or not has_regressor,
            verbose=verbose,
        )
        factors.append(Factor(result.column, j, support, bits))
    return factors[0] if len(factors) == 1 else Chain(tuple(factors), support)
