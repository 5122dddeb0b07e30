"""p(y | x) for a count or an amount whose mean is in proportion to an exposure."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from .._data import (
    Columns,
    Compression,
    Dataset,
    FeatureEncoder,
    imputations,
    rounded,
    winsorized,
)
from .._learners import column_importances
from .._persistence import saved
from .._runtime import row_blocks
from ..distributions import POSITIVE, Densities, Distribution, Kind, Rows
from ._accrual_laws import AccrualLaw, fit_amounts, fit_counts
from ._factor import BITS, Table, coded, layout_of
from ._novelty import Novelty
from ._rates import Accruals, Rate, fit_rate

_MAX_JUDGED = 6000  # The rows that the shape is fitted to.
_FEW_STEPS = 10  # With no more in a usual positive y, it is a count.
_EVENTS_WITHOUT_ZEROS = 30.0  # At the least exposure.


@saved("Exposed")
@dataclass(frozen=True)
class Exposed:
    """The exposure is in the `column`, and is no feature.

    The mean per unit of it is `rate`. Amounts are sums of claims, which come at the rate
    `events`, and then `rate` is a claim's mean. A user's regressor may give the mean.
    """

    column: int
    labels: dict[int, np.ndarray]
    encoder: FeatureEncoder
    rate: Rate | None
    events: Rate | float
    law: AccrualLaw
    kind: Kind
    distances: Novelty
    least: float  # Of a regressor's rates.
    floats_per_row = 2000

    def _encoded(self, X: Columns) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' imputations (copies, rows, columns), and their values."""
        values = X.recoded(self.labels)
        values[:, self.column] = 0
        encoded = self.encoder(
            coded(values, {j: len(v) for j, v in self.labels.items()})
        )
        if np.isnan(encoded).any():
            return imputations(encoded, self.encoder.donors), values
        return encoded[None], values

    def _logs(self, X: np.ndarray) -> np.ndarray:
        events = (
            self.events(X)
            if isinstance(self.events, Rate)
            else self.events + 0 * X[:, 0]
        )
        rates = 0 * events if self.rate is None else self.rate(X)
        return np.column_stack([rates + events, events])

    def distribution(
        self, X: Columns, offsets: np.ndarray | None = None
    ) -> Distribution:
        copies = self._encoded(X)[0]
        blocks = row_blocks(len(X.values), 40 * copies.shape[2] + 400)
        rates = np.zeros((len(X.values), 2))
        for own, block in product(copies, blocks):
            rates[block] += np.exp(self._logs(own[block])) / len(copies)
        if offsets is not None:
            rates[:, 0] = offsets[:, 0].clip(self.least)
        inputs = np.hsplit(rates * X.values[:, [self.column]], 2)
        return Distribution(
            Rows([self], np.zeros(len(rates), int), tuple(inputs)), self.kind
        )

    def densities(self, mean: np.ndarray, events: np.ndarray) -> Densities:
        return self.law.densities(mean, events, self.kind.atoms)

    def novelty(self, X: Columns) -> np.ndarray:
        copies, values = self._encoded(X)
        return self.distances.ranks(
            self.distances(rounded(copies.mean(0), BITS), values)
        )


def fit_exposed(
    data: Dataset,
    column: int,
    rng: np.random.RandomState,
    offsets: np.ndarray | None = None,
) -> Exposed:
    """Return the model. `offsets` (rows, 1) are a regressor's rates, out of fold."""
    columns, y, weights = data.columns, data.raw_y[:, 0], data.weights
    values, exposure = columns.values.copy(), columns.values[:, column]
    values[:, column], steps = 0, data.outcome.steps
    usual = weights @ y / (weights @ exposure)
    errors = (y - usual * exposure) / np.sqrt(exposure * exposure.mean()) / usual
    targets = winsorized(errors)[:, None] / (winsorized(errors).std() + 1e-12)
    table = Table(
        Columns(values, columns.labels, columns.times),
        targets,
        targets,
        weights,
        data.groups,
        data.splits,
    )
    (encoder, X), folds = table.encoded(targets), data.partition(rng)
    X, seed, least = rounded(X, BITS), rng.randint(2**31 - 1), usual / 100
    rows = Accruals(X, y, exposure, weights, data.groups)
    judged = np.unique(np.hstack([test for _, test in folds]))[:_MAX_JUDGED]

    def fitted(rows: Accruals) -> tuple[Rate | None, np.ndarray]:
        if offsets is not None:
            return None, exposure * offsets[:, 0].clip(least)
        rate, logs = fit_rate(rows, folds, seed)
        return rate, rows.exposure * np.exp(logs)

    fits: list[tuple[Any, ...]] = []
    if steps is not None:
        rate, mean = fitted(rows)
        law, merit = fit_counts(y[judged], mean[judged], weights[judged], steps)
        fits.append((merit, rate, 0.0, law))
    if steps is None or np.median(y[y > 0]) > _FEW_STEPS * steps.size:
        events: Rate | float = np.log(_EVENTS_WITHOUT_ZEROS / exposure.min())
        expected = exposure * np.exp(events)
        if not y.all():
            events, logs = fit_rate(
                rows._replace(y=1.0 * (y > 0), kind="any"), folds, seed
            )
            expected = exposure * np.exp(logs)
        # A claim's mean size is told by the rows that have any, and their likely number.
        given_any = expected / -np.expm1(-expected)
        counted = (
            weights * (y > 0) * given_any / (1 + given_any / _EVENTS_WITHOUT_ZEROS)
        )
        rate, mean = fitted(
            Accruals(X, y, given_any, counted / counted.mean(), data.groups, "sizes")
        )
        if rate is not None:
            mean = mean / given_any * expected
            balance = weights @ y / (weights @ mean)
            rate, mean = (
                replace(rate, level=rate.level + np.log(balance)),
                mean * balance,
            )
        law, merit = fit_amounts(
            *(a[judged] for a in (y, mean, expected, weights)), steps
        )
        fits.append((merit, rate, events, law))
    _, rate, events, law = max(fits, key=lambda fit: fit[0])
    U = Compression.of(X, unskew=True)(X)
    sizes = column_importances(U, targets[:, 0], weights, data.groups, rng)
    novelty = Novelty.of(layout_of(table, encoder, BITS), values, sizes, data.groups)
    kind = Kind(POSITIVE, data.outcome.names, steps, np.zeros(int(not law.are_counts)))
    return Exposed(
        column, columns.labels, encoder, rate, events, law, kind, novelty, least
    )
