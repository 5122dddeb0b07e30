"""The training rows of one column, and the encoding of its parents."""

from typing import NamedTuple

import numpy as np

from .._data import Columns, FeatureEncoder, Folds, fit_encoder, renumbered, rounded
from ._novelty import Layout
from ._splits import MIN_HELD_OUT, n_held_out

# A kernel needs to tell levels apart, which their effects on y may not do.
_EXTRA_INDICATORS = 64
#: Standardised values keep this many bits, so that a change of units moves no tree.
BITS = 20


class Table(NamedTuple):
    """The training rows of a factor, in random order and in the user's units."""

    parents: Columns
    low: np.ndarray  # (rows, 1), and equal to `high` unless it is censored.
    high: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None
    splits: Folds | None = None
    offset: np.ndarray | None = None  # (rows,): a regressor's predictions, out of fold.
    places: np.ndarray | None = None  # (rows,): where they stand in the user's table.

    def take(self, rows: np.ndarray) -> "Table":
        """Return the `rows` that a mask selects."""
        groups, offset, places = (
            a if a is None else a[rows] for a in (self.groups, self.offset, self.places)
        )
        splits = self.splits and renumbered(self.splits, np.flatnonzero(rows))
        if not rows.all() and n_held_out(splits or []) < MIN_HELD_OUT:
            splits = None
        low, weights = self.low[rows], self.weights[rows]
        high = low if self.high is self.low else self.high[rows]
        return Table(
            self.parents[rows],
            low,
            high,
            weights / weights.mean(),
            groups,
            splits,
            offset,
            places,
        )

    @property
    def sizes(self) -> dict[int, int]:
        """How many categories each categorical parent has."""
        return {j: len(labels) for j, labels in self.parents.labels.items()}

    def encoded(
        self, Y: np.ndarray, extra_indicators: int = _EXTRA_INDICATORS
    ) -> tuple[FeatureEncoder, np.ndarray]:
        """Return the encoder of the parents for these targets, and their encoding."""
        rows = self.weights, self.groups, self.splits
        return fit_encoder(
            coded(self.parents.values, self.sizes), Y, *rows, False, extra_indicators
        )


def coded(values: np.ndarray, sizes: dict[int, int]) -> Columns:
    """Return `values` whose categories, of these `sizes`, are named by their codes."""
    values = values.copy()
    for j, size in sizes.items():
        values[values[:, j] < 0, j] = size  # One that training did not have.
    return Columns(values, {j: np.arange(size + 1) for j, size in sizes.items()})


def layout_of(table: Table, encoder: FeatureEncoder, bits: int) -> Layout:
    parents, sources = table.parents, encoder.sources
    X = rounded(np.nan_to_num(encoder(coded(parents.values, table.sizes))), bits)
    is_first = np.append(True, sources[1:] > np.maximum.accumulate(sources)[:-1])
    cycles = [k for pairs in parents.times.values() for pair in pairs for k in pair]
    is_open = (
        is_first & ~np.isin(sources, [*table.sizes, *cycles]) & (np.ptp(X, axis=0) > 0)
    )
    times = np.flatnonzero(is_open & np.isin(sources, list(parents.times))).tolist()
    return Layout(
        X, {j: np.flatnonzero(sources == j) for j in table.sizes}, times, is_open
    )
