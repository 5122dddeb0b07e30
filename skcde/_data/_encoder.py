"""Encode features, so that no estimator sees text, a gap or a wild column."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._persistence import saved
from ..distributions import ConditionalModel, Units, constant_columns
from ._categories import (
    MIN_ROWS_TO_LEARN,
    CategoryCodes,
    indicator_codes,
    levels_of,
    n_indicators,
    target_codes,
)
from ._columns import Columns
from ._folds import Folds, partition
from ._gaps import ImputingModel, donor_rows
from ._scaling import FARTHEST, Compression, standard_units

_N_FOLDS = 10
_MAX_LEVELS = 12  # A column with more is target-encoded.
# So are the widest columns, until there are this many indicators or rows for each.
_MAX_INDICATORS, _ROWS_PER_INDICATOR = 24, 50


@saved("FeatureEncoder")
@dataclass(frozen=True)
class FeatureEncoder:
    """Numeric columns standardised, then their gaps' indicators, then the categories.

    A gap or a category of a kind that training did not teach is encoded as NaN, and
    imputed from the training rows in `donors`.
    """

    units: Units
    donors: np.ndarray  # (donors, encoded columns)
    compression: Compression | None = None
    flagged: tuple[int, ...] = ()  # Among the numeric columns.
    categories: dict[int, CategoryCodes] = field(default_factory=dict)
    regressed: bool = False  # As in `ImputingModel`.

    def imputing(self, model: ConditionalModel) -> ImputingModel:
        """Return `model` for rows whose encoding has NaN."""
        return ImputingModel(model, self.donors, self.regressed)

    @property
    def n_features(self) -> int:
        return len(self.units.mean) + len(self.categories)

    @cached_property
    def _numeric(self) -> np.ndarray:
        return np.delete(np.arange(self.n_features), list(self.categories))

    @cached_property
    def sources(self) -> np.ndarray:
        """The feature that each encoded column comes from."""
        widths = [codes.codes.shape[1] for codes in self.categories.values()]
        coded = np.repeat(np.array(list(self.categories), int), widths)
        sources = np.r_[self._numeric, self._numeric[list(self.flagged)], coded]
        return sources if len(sources) else np.zeros(1, int)

    @property
    def zeros(self) -> np.ndarray:
        """Where 0 lies in each standardised numeric column."""
        return -self.units.mean / self.units.scale

    def _numbers(self, values: np.ndarray) -> list[np.ndarray]:
        numbers = values[:, self._numeric]
        X = self.units.standardise(numbers)
        X = X if self.compression is None else self.compression(X)
        flagged = list(self.flagged)
        gaps = np.isnan(X[:, flagged])
        X[:, flagged] = np.where(gaps, 0, X[:, flagged])
        X[:, np.isinf(self.units.scale)] = 0
        return [X, 2.0 * gaps]

    def __call__(self, columns: Columns) -> np.ndarray:
        """Return the encoded rows, (rows, encoded columns)."""
        coded = [
            codes(columns.values[:, j], columns.labels[j])
            for j, codes in self.categories.items()
        ]
        return _joined([*self._numbers(columns.values), *coded])


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    X = np.ascontiguousarray(np.hstack(parts))
    return X if X.shape[1] else np.zeros((len(X), 1))


def _fit_numbers(
    values: np.ndarray, weights: np.ndarray, unskew: bool
) -> tuple[Units, Compression | None, tuple[int, ...]]:
    n_gaps = np.isnan(values).sum(0)
    mean, scale = np.zeros(values.shape[1]), np.full(values.shape[1], np.inf)
    complete = np.flatnonzero(n_gaps == 0)
    with_gaps = np.flatnonzero((n_gaps > 0) & (n_gaps < len(values)))
    for some in [complete, *with_gaps[:, None]]:
        rows = ~np.isnan(values[:, some]).any(1)
        table = values[:, some] if rows.all() else values[np.ix_(rows, some)]
        units = standard_units(table, weights[rows])
        # Nothing is learnt of a constant feature, so any later value of it becomes 0.
        mean[some] = units.mean
        scale[some] = np.where(constant_columns(table), np.inf, units.scale)
    units = Units(mean, scale)
    flagged = np.flatnonzero((n_gaps >= MIN_ROWS_TO_LEARN) & (n_gaps < len(values)))
    compression = Compression.of(units.standardise(values)) if unskew else None
    return units, compression, tuple(flagged.tolist())


def _target_encoded(widths: dict[int, int], n_rows: int) -> set[int]:
    """Return the columns that would need too many indicators."""
    budget, chosen = max(_MAX_INDICATORS, n_rows // _ROWS_PER_INDICATOR), set()
    for j in sorted(widths, key=widths.__getitem__):
        budget -= widths[j] if widths[j] > 2 else 0
        if widths[j] > _MAX_LEVELS or (budget < 0 and widths[j] > 2):
            chosen.add(j)
    return chosen


def fit_encoder(
    columns: Columns,
    Y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    splits: Folds | None,
    unskew: bool,
    extra_indicators: int = 0,
) -> tuple[FeatureEncoder, np.ndarray]:
    """Return the encoder, and the training rows encoded without their own `Y`.

    With `unskew`, numeric columns are evened out and their far values drawn in. The
    narrowest columns that would be target-encoded get up to `extra_indicators` instead.
    None gets both: within a level, a code varies only with what its fold left out, so
    that indicators beside it would give the row's y away.
    """
    numeric = np.delete(columns.values, list(columns.labels), axis=1)
    units, compression, flagged = _fit_numbers(numeric, weights, unskew)
    found = {j: levels_of(columns.values[:, j], v) for j, v in columns.labels.items()}
    widths = {j: n_indicators(levels) for j, (_, levels) in found.items()}
    by_target, categories, coded = _target_encoded(widths, len(Y)), {}, []
    narrowest = sorted(by_target, key=lambda j: (widths[j], j))
    totals = np.cumsum([widths[j] for j in narrowest])
    by_target -= set(narrowest[: np.count_nonzero(totals <= extra_indicators)])
    encoder = FeatureEncoder(units, np.empty(0), compression, flagged, regressed=True)
    numbers = [np.nan_to_num(part) for part in encoder._numbers(numeric)]
    rng = np.random.RandomState(0)
    folds = partition(len(Y), groups, _N_FOLDS, rng) + (splits or []) if found else []
    for j, (labels, levels) in found.items():
        counts = np.bincount(levels)
        is_mostly_rare = np.median(counts[levels]) < MIN_ROWS_TO_LEARN < len(counts)
        if j in by_target or is_mostly_rare:
            categories[j], X = target_codes(
                labels, levels, Y, numbers[0], weights, folds
            )
        else:
            categories[j], X = indicator_codes(labels, levels, weights)
        coded.append(X)
    X = _joined([*numbers, *coded]).clip(-FARTHEST, FARTHEST)
    return replace(encoder, donors=donor_rows(X, weights), categories=categories), X
