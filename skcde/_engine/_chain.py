"""A density of several columns as a product of factors, each given its parents."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._data import Columns, Dataset, Outcome, fit_outcome
from .._persistence import saved
from ..distributions import Chained, Densities, Distribution, Kind, Rows, retyped
from ._factor import Factor, Recipe, Table, fit_factor
from ._links import as_parents, linked_atoms


@saved("Chain")
@dataclass(frozen=True)
class Chain:
    """One factor for each modelled column, and the columns that are its parents.

    A table holds numbers, NaN for gaps, and codes that count in `labels`. The columns
    of X come first and have no factors; a `DensityChain` has no X. `order` has every
    parent before its children. A factor has `log_density` and `predict_distribution`.
    """

    factors: list[Any]
    parents: list[list[int]]
    order: list[int]
    labels: dict[int, np.ndarray]
    kind: Kind | None = None

    def logs(self, table: np.ndarray, j: int) -> np.ndarray:
        """Return the log density of column `j`, given its parents."""
        return self.factors[j].log_density(table[:, self.parents[j]], table[:, j])

    def given_parents(self, table: np.ndarray, j: int) -> Any:
        return self.factors[j].predict_distribution(table[:, self.parents[j]])

    def distribution(
        self, X: Columns, offsets: np.ndarray | None = None
    ) -> Distribution:
        """Return that of all factors. `offsets` (rows, factors) are a regressor's."""
        values, first = X.recoded(self.labels), self.factors[0]
        if len(self.factors) == 1:
            return first.predict_distribution(
                values, None if offsets is None else offsets[:, 0]
            )
        assert self.kind is not None
        has_gap = np.isnan(first.inputs(values)[0]).any(1).astype(int)
        offsets = values[:, :0] if offsets is None else offsets
        return Distribution(Rows([self, self], has_gap, (values, offsets)), self.kind)

    def novelty(self, X: Columns) -> np.ndarray:
        """Return that of the rows of X, in the metric of the first column."""
        return self.factors[0].novelty_of(X.recoded(self.labels))

    @property
    def floats_per_row(self) -> int:
        return Chained.floats_per_row(self.factors)

    def densities(self, values: np.ndarray, offsets: np.ndarray) -> Densities:
        assert self.kind is not None
        factors = [_GivenEarlier(factor, self.kind) for factor in self.factors]
        return Chained.of(factors, self.kind, values, offsets)


def with_earlier(
    values: np.ndarray, offsets: np.ndarray, earlier: np.ndarray, kind: Kind
) -> np.ndarray:
    """Return X with the `earlier` columns of y; continuous ones less any offsets."""
    if offsets.size:
        is_plain = [
            not (kind.support.periodic[j] or kind.take([j]).is_discrete)
            for j in range(earlier.shape[1])
        ]
        earlier = earlier - offsets[:, : len(is_plain)] * is_plain
    return np.hstack([values, as_parents(earlier, kind)])


class _GivenEarlier(NamedTuple):
    """A factor, as `Chained` asks it."""

    factor: Factor
    kind: Kind

    @property
    def floats_per_row(self) -> int:
        return self.factor.floats_per_row

    def densities(
        self, values: np.ndarray, offsets: np.ndarray, earlier: np.ndarray
    ) -> Densities:
        factor, parents = (
            self.factor,
            with_earlier(values, offsets, earlier, self.kind),
        )
        inputs = factor.inputs(
            parents, offsets[:, earlier.shape[1]] if offsets.size else None
        )
        model = factor.encoder.imputing(factor) if np.isnan(inputs[0]).any() else factor
        return retyped(model.densities(*inputs), self.kind.take([earlier.shape[1]]))


def _outcomes(data: Dataset, warp: bool) -> list[Outcome]:
    """Return how each column of y is recorded."""
    whole, d = data.outcome, data.Y.shape[1]
    if d == 1:
        return [whole]
    kinds = [
        (whole.support.column(j), whole.kind.take([j]).steps, atoms)
        for j, atoms in enumerate(linked_atoms(data.raw_y, data.weights, whole.kind))
    ]
    columns = zip(data.raw_y.T[..., None], kinds, strict=True)
    return [
        fit_outcome(y, y, data.weights, kind, None, warp=warp, bulk=True)
        for y, kind in columns
    ]


def fit_chain(
    data: Dataset,
    recipe_of: Callable[[int], Recipe],
    rng: np.random.RandomState,
    offsets: np.ndarray | None = None,
) -> Chain:
    """Return p(y | x), with each column of y given x and those before it.

    `offsets` (rows, columns) are a regressor's out-of-fold predictions.
    """
    X, outcomes = data.columns, _outcomes(data, recipe_of(0).warps)
    offsets, factors = data.raw_y[:, :0] if offsets is None else offsets, []
    for j, outcome in enumerate(outcomes):
        parents = with_earlier(X.values, offsets, data.raw_y[:, :j], data.outcome.kind)
        low = data.raw_low[:, [j]]
        high = low if np.array_equal(data.raw_low, data.raw_high) else data.raw_high
        rows = (
            data.weights,
            data.groups,
            data.splits,
            offsets[:, j] if offsets.size else None,
        )
        table = Table(Columns(parents, X.labels, X.times), low, high, *rows)
        factors.append(fit_factor(table, outcome, recipe_of(j), rng.randint(2**31 - 1)))
    d, order = X.values.shape[1], list(range(len(factors)))
    return Chain(
        factors, [list(range(d + j)) for j in order], order, X.labels, data.outcome.kind
    )
