"""A density of several columns as a product of factors, each given its parents."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._data import N_IMPUTATIONS, Columns, Dataset, Imputing, Outcome, fit_outcome
from .._members import SOME_ROWS
from .._persistence import saved
from .._runtime import spread_map
from ..distributions import Chained, Densities, Distribution, Kind, Rows, retyped
from ._centres import Centres, fit_centres
from ._factor import Factor
from ._factor_fit import Recipe, fit_factor
from ._links import as_parents, linked_atoms
from ._table import Table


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
    centres: Centres | None = None

    def logs(self, table: np.ndarray, j: int) -> np.ndarray:
        """Return the log density of column `j`, given its parents."""
        return self.factors[j].log_density(table[:, self.parents[j]], table[:, j])

    def given_parents(self, table: np.ndarray, j: int) -> Any:
        return self.factors[j].predict_distribution(table[:, self.parents[j]])

    def distribution(
        self, X: Columns, offsets: np.ndarray | None = None
    ) -> Distribution:
        """Return p(y | X). `offsets` (rows, factors) are a regressor's predictions."""
        values, first = X.recoded(self.labels), self.factors[0]
        if len(self.factors) == 1:
            return first.predict_distribution(
                values, None if offsets is None else offsets[:, 0]
            )
        assert self.kind is not None
        has_gap = np.isnan(first.inputs(values)[0]).any(1).astype(int)
        offsets = values[:, :0] if offsets is None else offsets
        rows = Rows([self, Imputing(self)], has_gap, (values, offsets, has_gap))
        return Distribution(rows, self.kind)

    def novelty(self, X: Columns) -> np.ndarray:
        """Return each row's novelty, in the metric of y's first column."""
        return self.factors[0].novelty_of(X.recoded(self.labels))

    @property
    def floats_per_row(self) -> int:
        return Chained.floats_per_row(self.factors)

    def densities(
        self, values: np.ndarray, offsets: np.ndarray, has_gap: np.ndarray
    ) -> Densities:
        assert self.kind is not None
        copies = N_IMPUTATIONS if has_gap.any() else 1
        factors = [
            _GivenEarlier(f, self.kind, self.centres, copies) for f in self.factors
        ]
        if self.centres is not None:
            offsets = self.centres(values)
        return Chained.of(factors, self.kind, values, offsets)


def with_earlier(
    values: np.ndarray,
    offsets: np.ndarray,
    earlier: np.ndarray,
    kind: Kind,
    centres: Centres | None = None,
) -> np.ndarray:
    """Return X with the `earlier` columns of y.

    The `offsets` of `centres` add those columns' residuals. A user's regressor's are
    taken off the columns themselves.
    """
    if centres is not None:
        values = np.hstack([values, centres.residuals(earlier, offsets)])
    elif offsets.size:
        j = earlier.shape[1]
        earlier = earlier - offsets[:, :j] * _is_plain(kind)[:j]
    return np.hstack([values, as_parents(earlier, kind)])


def _is_plain(kind: Kind) -> np.ndarray:
    """Return whether each column is continuous, and no angle."""
    columns = (kind.take([j]) for j in range(kind.support.n_columns))
    return ~(kind.support.periodic | [own.is_discrete for own in columns])


class _GivenEarlier(NamedTuple):
    """A factor, as `Chained` asks it."""

    factor: Factor
    kind: Kind
    centres: Centres | None
    n_copies: int

    @property
    def floats_per_row(self) -> int:
        return self.n_copies * self.factor.floats_per_row

    def densities(
        self, values: np.ndarray, offsets: np.ndarray, earlier: np.ndarray
    ) -> Densities:
        factor, j = self.factor, earlier.shape[1]
        parents = with_earlier(values, offsets, earlier, self.kind, self.centres)
        is_offset = self.centres is None and offsets.size
        inputs = factor.inputs(parents, offsets[:, j] if is_offset else None)
        return retyped(factor.densities(*inputs), self.kind.take([j]))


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
    X, kind, Y = data.columns, data.outcome.kind, data.raw_y
    outcomes, centres = _outcomes(data, recipe_of(0).warps), None
    rows, shifts = (data.weights, data.groups, data.splits), offsets
    plain = np.flatnonzero(_is_plain(kind)).tolist()
    if offsets is None and len(plain) > 1 and len(data) >= SOME_ROWS:
        found = fit_centres(Table(X, Y, Y, *rows), outcomes, plain)
        centres, shifts = found or (None, None)
    seeds, d = rng.randint(2**31 - 1, size=len(outcomes)), X.values.shape[1]

    def fit(j: int) -> Factor:
        own = Y[:, :0] if shifts is None else shifts
        parents = with_earlier(X.values, own, Y[:, :j], kind, centres)
        low = data.raw_low[:, [j]]
        high = low if np.array_equal(data.raw_low, data.raw_high) else data.raw_high
        offset = None if offsets is None else offsets[:, j]
        table = Table(Columns(parents, X.labels, X.times), low, high, *rows, offset)
        n_residuals = len(centres.telling.get(j, [])) if centres else 0
        recipe = recipe_of(j)._replace(derived=tuple(range(d, d + n_residuals)))
        return fit_factor(table, outcomes[j], recipe, int(seeds[j]))

    each = map if recipe_of(0).verbose else spread_map
    factors = list(each(fit, range(len(outcomes))))
    order = list(range(len(factors)))
    parents_of = [list(range(d + j)) for j in order]
    return Chain(factors, parents_of, order, X.labels, kind, centres)
