"""p(y | x) for a count or an amount whose mean is in proportion to an exposure."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._data import (
    Columns,
    Compression,
    Dataset,
    FeatureEncoder,
    Folds,
    imputations,
    rounded,
    winsorized,
)
from .._learners import column_importances
from .._persistence import saved
from ..distributions import (
    POSITIVE,
    Certain,
    Densities,
    Distribution,
    Kind,
    Rows,
    Steps,
)
from ._accrual_laws import AccrualLaw, fit_amounts, fit_counts
from ._novelty import Novelty
from ._rates import Accruals, Rate, fit_rate
from ._table import BITS, Table, coded, layout_of

_MAX_JUDGED = 6000  # The rows that the shape is fitted to.
_MANY_EVENTS = 30.0  # Claims per row from which y is never 0; more count as this many.


@saved("Exposed")
@dataclass(frozen=True)
class Exposed:
    """The exposure is in the `column`, and is no feature.

    The mean per unit of it is `rate`. Amounts are sums of claims, which come at the
    rate `events`, and then `rate` is a claim's mean. A user's regressor may stand in.
    """

    column: int
    labels: dict[int, np.ndarray]
    encoder: FeatureEncoder
    rate: Rate | None
    events: Rate | float
    law: AccrualLaw
    kind: Kind
    distances: Novelty
    least: float  # The floor of a regressor's rates.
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
        """Return the logs of the mean and of the claims, per unit of exposure."""
        own = self.events
        events = own(X) if isinstance(own, Rate) else own + 0 * X[:, 0]
        rates = 0 * events if self.rate is None else self.rate(X)
        return np.column_stack([rates + events, events])

    def distribution(
        self, X: Columns, offsets: np.ndarray | None = None
    ) -> Distribution:
        copies = self._encoded(X)[0]
        rates = np.mean([np.exp(self._logs(own)) for own in copies], axis=0)
        if offsets is not None:
            rates[:, 0] = offsets[:, 0].clip(self.least)
        inputs = np.hsplit(rates * X.values[:, [self.column]], 2)
        is_idle = (inputs[0][:, 0] == 0).astype(int)
        return Distribution(
            Rows([self, Certain(self)], is_idle, tuple(inputs)), self.kind
        )

    def densities(self, mean: np.ndarray, events: np.ndarray) -> Densities:
        return self.law.densities(mean, events, self.kind.atoms)

    def novelty(self, X: Columns) -> np.ndarray:
        copies, values = self._encoded(X)
        return self.distances.ranks(
            self.distances(rounded(copies.mean(0), BITS), values)
        )


class _Fit(NamedTuple):
    merit: float
    rate: Rate | None
    events: Rate | float
    law: AccrualLaw


class _Problem(NamedTuple):
    """The rows to fit. `means` are out of fold, if a user's regressor gives them."""

    rows: Accruals
    folds: Folds
    seed: int
    means: np.ndarray | None

    @property
    def judged(self) -> np.ndarray:
        return np.unique(np.hstack([test for _, test in self.folds]))[:_MAX_JUDGED]

    def _fitted(self, rows: Accruals) -> tuple[Rate, np.ndarray]:
        """Return the rate, and its values out of fold."""
        rate, logs = fit_rate(rows, self.folds, self.seed)
        return rate, np.exp(logs)

    def as_counts(self, steps: Steps) -> _Fit:
        rows, rate, means, at = self.rows, None, self.means, self.judged
        if means is None:
            rate, rates = self._fitted(rows)
            means = rows.exposure * rates
        law, merit = fit_counts(rows.y[at], means[at], rows.weights[at], steps)
        return _Fit(merit, rate, 0.0, law)

    def _events(self) -> tuple[Rate | float, np.ndarray]:
        """Return the claims' rate, which the zeros tell, and each row's number."""
        rows = self.rows
        if rows.y.all():
            rate = _MANY_EVENTS / rows.exposure.min()
            return np.log(rate), rate * rows.exposure
        events, rates = self._fitted(rows._replace(y=1.0 * (rows.y > 0), kind="any"))
        return events, rates * rows.exposure

    def as_amounts(self, steps: Steps | None) -> _Fit:
        (X, y, _, weights, groups, _), rate, means = self.rows, None, self.means
        events, expected = self._events()
        if means is None:
            # A claim's size is told by the rows with any, and by their likely number.
            given_any = expected / -np.expm1(-expected)
            counted = weights * given_any / (1 + given_any / _MANY_EVENTS)
            # The others stand at the usual size, for a fold that has no claim.
            filled = np.where(y > 0, y, given_any * np.mean((y / given_any)[y > 0]))
            counted *= np.where(y > 0, 1, 1e-6)
            counted /= counted.mean()
            rows = Accruals(X, filled, given_any, counted, groups, "sizes")
            rate, sizes = self._fitted(rows)
            logs = rate(X) + (events(X) if isinstance(events, Rate) else events)
            balance = weights @ y / (weights @ (self.rows.exposure * np.exp(logs)))
            rate = replace(rate, level=rate.level + np.log(balance))
            means = balance * sizes * expected
        at = self.judged
        law, merit = fit_amounts(y[at], means[at], expected[at], weights[at], steps)
        return _Fit(merit, rate, events, law)


def fit_exposed(
    data: Dataset,
    column: int,
    rng: np.random.RandomState,
    offsets: np.ndarray | None = None,
) -> Exposed:
    """Return the model. `offsets` (rows, 1) are a regressor's rates, out of fold."""
    columns, y = data.columns, data.raw_y[:, 0]
    weights, groups = data.weights, data.groups
    values, exposure = columns.values.copy(), columns.values[:, column]
    values[:, column], steps = 0, data.outcome.steps
    steps = steps if steps and not steps.origin else None  # They must hold 0.
    usual = weights @ y / (weights @ exposure)
    errors = winsorized((y / usual - exposure) / np.sqrt(exposure * exposure.mean()))
    targets = errors[:, None] / (errors.std() + 1e-12)
    parents = Columns(values, columns.labels, columns.times)
    table = Table(parents, targets, targets, weights, groups, data.splits)
    (encoder, X), least = table.encoded(targets), usual / 100
    X = rounded(X, BITS)
    problem = _Problem(
        Accruals(X, y, exposure, weights, groups),
        data.partition(rng),
        rng.randint(2**31 - 1),
        None if offsets is None else exposure * offsets[:, 0].clip(least),
    )
    fits = [problem.as_counts(steps)] if steps else []
    if steps is None or fits[0].law.is_overdispersed:
        fits.append(problem.as_amounts(steps))
    _, rate, events, law = max(fits, key=lambda fit: fit.merit)
    U = Compression.of(X)(X)
    sizes = column_importances(U, targets[:, 0], weights, groups, rng)
    novelty = Novelty.of(layout_of(table, encoder, BITS), values, sizes, groups)
    kind = Kind(POSITIVE, data.outcome.names, steps, np.zeros(int(not law.are_counts)))
    return Exposed(
        column, columns.labels, encoder, rate, events, law, kind, novelty, least
    )
