"""Counts within cells: rows that agree in some categories or tied numbers.

Cells are nested by adding one column at a time, and each is shrunk towards the one
round it. Rows left out choose the columns and the amounts of shrinkage.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._data import Responses, median_gap
from .._persistence import saved
from ._intervals import completed, few_steps, step_components
from ._kernels import OVERLAP
from ._member import Features, Fit, Prediction, Sample, as_mixtures

_PRIOR_ROWS = 4.0 ** np.arange(-4, 4)
_MAX_DEPTH, _MAX_BINS, _JUDGED_ROWS = 4, 32, 4000
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Of Fibonacci hashing.


def _keys(raw: np.ndarray, columns: list[int]) -> np.ndarray:
    """Return a 64-bit hash of each row's values in `columns`."""
    keys = np.zeros(len(raw), np.uint64)
    for x in raw[:, columns].T:
        keys ^= np.where(np.isnan(x), np.inf, x + 0.0).view(np.uint64)
        keys = (keys ^ keys >> np.uint64(32)) * _MULTIPLIER
    return keys


def _shrunk(counts: np.ndarray, outer: np.ndarray, prior_rows: float) -> np.ndarray:
    return (counts + prior_rows * outer) / (counts.sum(1, keepdims=True) + prior_rows)


@saved("CellCounts")
@dataclass(frozen=True)
class CellCounts:
    """The classes' `shares`, and for each depth its columns, keys, counts and prior."""

    shares: np.ndarray
    depths: list[tuple[list[int], np.ndarray, np.ndarray, float]]

    def __call__(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return probabilities (rows, classes), and a gate that is 0 in a new cell."""
        chances = self.shares
        for columns, known, table, prior_rows in self.depths:
            keys = _keys(raw, columns)
            at = np.searchsorted(known, keys).clip(max=len(known) - 1)
            counts = table[at] * (known[at] == keys)[:, None]
            chances = _shrunk(counts, chances, prior_rows)
        return chances, 1 - 1 / (1 + counts.sum(1))


def _others(cells: np.ndarray, units: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weight in each row's cell, less that of its own unit."""
    cells = np.unique(cells, return_inverse=True)[1]
    own = np.unique(cells * len(units) + units, return_inverse=True)[1]
    rest = np.bincount(cells, weights)[cells] - np.bincount(own, weights)[own]
    return rest.round(9)


def _table(
    cells: np.ndarray, labels: np.ndarray, weights: np.ndarray, k: int
) -> np.ndarray:
    size = (cells.max() + 1) * k
    return np.bincount(cells * k + labels, weights, size).reshape(-1, k)


class _Choice(NamedTuple):
    score: float
    columns: list[int]
    prior_rows: float
    chances: np.ndarray  # Of each row's own class.


def _chosen_depths(
    raw: np.ndarray, labels: np.ndarray, rows: Responses, chances: np.ndarray
) -> list[_Choice]:
    """Return ever finer cells, for as long as they gain more than chance would."""
    tied = [j for j, x in enumerate(raw.T) if 1 < len(np.unique(x)) <= len(x) / 3]
    weights, units = rows.weights, rows.units
    chosen = [_Choice(weights @ np.log(chances), [], 0.0, chances)]

    def tried(columns: list[int]) -> _Choice:
        keys = _keys(raw, columns)
        alike = _others(keys + labels.astype(np.uint64), units, weights)
        prior = _PRIOR_ROWS[:, None]
        each = (alike + prior * chosen[-1].chances) / (
            _others(keys, units, weights) + prior
        )
        scores = np.log(each) @ weights
        return _Choice(
            scores.max(), columns, prior[scores.argmax(), 0], each[scores.argmax()]
        )

    options = [[j] for j in tied] + [tied] * (len(tied) > 1)  # For pure interactions.
    while options and len(chosen) <= _MAX_DEPTH:
        ranked = sorted(map(tried, options), key=lambda choice: -choice.score)
        if ranked[0].score < chosen[-1].score + np.log(3 * len(options)):
            break
        chosen.append(ranked[0])
        options = [
            [*ranked[0].columns, *rest]
            for other in ranked[1:33]
            if (rest := [j for j in other.columns if j not in ranked[0].columns])
        ]
    return chosen[1:]


def count_cells(
    raw: np.ndarray, labels: np.ndarray, n_classes: int, rows: Responses
) -> tuple[CellCounts, np.ndarray, np.ndarray] | None:
    """Return the counts, and what they give each row without its own group or self.

    If no column's cells tell the classes apart, there are none.
    """
    weights, units, some = rows.weights, rows.units, slice(_JUDGED_ROWS)
    totals = np.bincount(labels, weights, n_classes) + 0.5
    chances = (totals - _table(units, labels, weights, n_classes)[units]).clip(0.5)
    chances /= chances.sum(1, keepdims=True)
    own, depths = chances[np.arange(len(labels)), labels], []
    for choice in _chosen_depths(raw[some], labels[some], rows[some], own[some]):
        keys, cells = np.unique(_keys(raw, choice.columns), return_inverse=True)
        parts = np.unique(cells * len(units) + units, return_inverse=True)[1]
        table, within = (_table(c, labels, weights, n_classes) for c in (cells, parts))
        counts = (table[cells] - within[parts]).round(9)
        chances = _shrunk(counts, chances, choice.prior_rows)
        depths.append((choice.columns, keys, table, choice.prior_rows))
    if not depths:
        return None
    gate = 1 - 1 / (1 + counts.sum(1))
    return CellCounts(totals / totals.sum(), depths), chances, gate


def _bins(rows: Responses) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's quantile bin, and the bins' means and log scales (2, bins)."""
    n_bins = int(np.clip(len(rows) // 10, 2, _MAX_BINS))
    edges = np.quantile(rows.y, np.arange(1, n_bins) / n_bins)
    labels = np.unique(np.searchsorted(edges, rows.y), return_inverse=True)[1]
    sizes = np.bincount(labels, rows.weights)
    means = np.bincount(labels, rows.weights * rows.y) / sizes
    squares = np.bincount(labels, rows.weights * np.square(rows.y - means[labels]))
    scales = np.sqrt(OVERLAP * squares / sizes + median_gap(means[:, None]) ** 2 / 4)
    return labels, np.array([means, np.log(scales)])


@saved("CellMember")
@dataclass(frozen=True)
class Cells:
    """A histogram in each cell. `bins` (2, bins) are means and log scales."""

    counts: CellCounts
    bins: np.ndarray

    def prediction(self, chances: np.ndarray, gate: np.ndarray) -> Prediction:
        mixtures = as_mixtures(len(gate), np.log(chances), *self.bins)
        return Prediction(mixtures=mixtures, gate=gate)

    def __call__(self, features: Features, earlier: dict) -> Prediction:
        return self.prediction(*self.counts(features.raw))


def fit_cells(sample: Sample, earlier: dict[str, Fit]) -> Fit | None:
    rows = sample.rows[sample.first]
    if steps := few_steps(rows):
        labels, bins = steps[0], step_components(steps[1])
    else:
        middle = np.full(len(rows), np.median(rows.y))
        labels, bins = _bins(completed(rows, middle, sample.rng()))
    found = count_cells(sample.features.raw[sample.first], labels, bins.shape[1], rows)
    if found is None:
        return None
    model = Cells(found[0], bins)
    return Fit(model, model.prediction(*found[1:]))
