"""Weights of options, by the way in which a row is new and by how much.

A new row is judged by held-out rows that differed from their training rows in the same
way, and about as much. Option 0 is the model for rows like the training rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._learners import Forest
from .._members import Sample
from .._persistence import saved
from ._far_folds import (
    CLUSTERS,
    LEVELS,
    N_BLIND_TREES,
    Trial,
    blind_forest,
    n_fitted,
    unknown_columns,
)
from ._novelty import Distances, Layout, Novelty, remoteness

_UNFOLDED = -3
# Tuned on the breadth tables, in the order "last", where none of them is critical.
# The quantiles of the held-out rows' remoteness that get weights of their own.
_KNOTS = 0.05, 0.4, 0.85
# At this multiple of the last knot, this share of each weight moves to a vaguer option.
_UNTRIED, _UNTRIED_SHARE = 4.0, 0.8
_OTHER_WAYS = 0.3  # What the folds of other ways count, beside a way's own.
_PRIOR_SHARE, _PRIOR_POWER = 0.3, 4.0
_CLEAR_GAIN = 0.05  # Nats per row that a mixture must gain on option 0.
# The prior odds that a row is not drawn like the old ones. Saved models depend on it.
_ODDS = 0.1


@saved("FarWay")
@dataclass(frozen=True)
class Way:
    """For rows that differ in one way: the options' `weights` at some remotenesses."""

    knots: np.ndarray
    weights: np.ndarray  # (knots, options)
    blind: Forest

    def __call__(self, far: np.ndarray) -> np.ndarray:
        at, knots = np.sqrt(far), np.sqrt(self.knots)
        return np.column_stack([np.interp(at, knots, w) for w in self.weights.T])


class Verdict(NamedTuple):
    weights: np.ndarray  # (rows, options)
    blind: np.ndarray  # (rows, trees), of a forest that ignores what is new.
    far: np.ndarray  # (rows,): the remoteness.


@saved("FarWays")
@dataclass(frozen=True)
class Ways:
    """`ways` are as in `_far_folds`; `_UNFOLDED` is any column without folds.

    `times` are the ways that go along a date.
    """

    novelty: Novelty
    ways: dict[int, Way]
    times: list[int]

    def tried_levels(self, raw: np.ndarray) -> dict[int, np.ndarray]:
        """Return the rows with a new level, by the column that had folds of levels.

        As on those folds, such a row gets the average level's codes.
        """
        j = self.novelty.main_category
        if j is None or LEVELS not in self.ways:
            return {}
        return {j: self.novelty.is_unseen(raw, j)}

    def _way(self, name: int) -> Way:
        """Return the way of this name, or else the most similar one."""
        names = name, _UNFOLDED if name >= 0 else CLUSTERS, *self.ways
        return next(self.ways[each] for each in names if each in self.ways)

    def _greatest(self, distances: Distances) -> np.ndarray:
        """Return the way in which each row differs most. A later row is a forecast."""
        whole, beyond, unseen = map(np.square, distances)
        between = whole - unseen - beyond.sum(1) - self.novelty.reach() ** 2
        names = np.column_stack([between, unseen, beyond]).argmax(1) + CLUSTERS
        for way in self.times:
            names[(names == CLUSTERS) & (beyond[:, way] > 0)] = way
        return names

    def _usualness(self, distances: Distances) -> np.ndarray:
        """Return about how often a row that is drawn like the old ones lies so far out.

        With few rows to a column, such a row often leaves the range of one.
        """
        novelty, is_beyond = self.novelty, distances.beyond > 0
        thinness = len(novelty.columns) / len(novelty.usual)
        shares = 1 - novelty.ranks(distances)
        shares[is_beyond.any(1)] *= min(3 * thinness, 1)
        shares += thinness * np.exp(-distances.whole / (novelty.usual[-1] + 1e-9))
        return shares * ~is_beyond[:, self.times].any(1)

    def __call__(
        self, X: np.ndarray, raw: np.ndarray, U: np.ndarray, stake: float = 0.0
    ) -> Verdict | None:
        """Return None if no row is far. `U` is the nearest point of the box.

        The higher the `stake` that a needless doubt loses, the farther a row must be.
        """
        distances = self.novelty(X, raw)
        far = remoteness(distances, self.novelty.reach())
        if not far.any():
            return None
        names, blind = self._greatest(distances), np.empty((len(X), N_BLIND_TREES))
        weights = np.empty((len(X), self._way(CLUSTERS).weights.shape[1]))
        for name in np.unique(names).tolist():
            rows, way = names == name, self._way(name)
            weights[rows] = way(far[rows])
            blind[rows] = way.blind.predict_per_tree(U[rows])
        usual = self._usualness(distances)
        usual *= 1 + stake * usual
        weights *= (_ODDS / (_ODDS + usual))[:, None]
        weights[:, 0] += usual / (_ODDS + usual)
        return Verdict(weights, blind, far)


def _mixing(likelihoods: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the options' weights, by EM, with 0 for the negligible ones.

    A few folds are thin evidence, so a fixed share goes by each option's own merit.
    """
    prior = softmax(_PRIOR_POWER * weights @ np.log(likelihoods).clip(-8))
    shares = np.full(len(prior), 1 / len(prior))
    for _ in range(30):
        shares *= weights / (likelihoods @ shares) @ likelihoods
        shares += _PRIOR_SHARE * (prior - shares)
    shares[shares < 1e-3] = 0
    return shares / shares.sum()


def _if_it_pays(
    shares: np.ndarray, likelihoods: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the `shares`, given back to option 0 unless they clearly gain on it."""
    gain = weights @ np.log(likelihoods @ shares / likelihoods[:, 0]).clip(max=3)
    kept = np.clip(gain / _CLEAR_GAIN - 1, 0, 1)
    return kept * shares + (1 - kept) * np.eye(len(shares))[0]


def _by_remoteness(
    likelihoods: np.ndarray,
    weights: np.ndarray,
    far: np.ndarray,
    is_own: np.ndarray,
    is_inside: bool,
    vaguer: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return knots, and the options' weights at each. At 0 option 0 has all."""
    logs, mixings = np.log(far), [np.eye(len(vaguer))[0]]
    knots = np.quantile(logs[is_own], _KNOTS) + 1e-3 * np.arange(len(_KNOTS))
    for knot in knots:
        near = weights * np.exp(-0.8 * np.square(logs - knot).clip(max=400))
        near *= is_own / (near @ is_own) + _OTHER_WAYS / near.sum()
        shares = _mixing(likelihoods, near / near.sum())
        # The last knot also speaks for rows that are farther than any fold was.
        if is_inside and knot < knots[-1]:
            shares = _if_it_pays(shares, likelihoods, near / near.sum())
        mixings.append(shares)
    moved = np.bincount(vaguer, shares, len(vaguer))
    mixings.append(shares + _UNTRIED_SHARE * (moved - shares))
    return np.r_[0, np.exp(knots), _UNTRIED * np.exp(knots[-1])], np.array(mixings)


def remotenesses(trials: list[Trial], novelty: Novelty) -> list[np.ndarray]:
    """Return the remoteness of each trial's rows, or nothing if none is far."""
    each = [remoteness(trial.distances, novelty.reach()) for trial in trials]
    each = [far * (far > 1e-6) for far in each]
    return each if any(far.any() for far in each) else []


def fit_ways(
    trials: list[Trial],
    likelihoods: list[np.ndarray],
    vaguer: np.ndarray,
    sample: Sample,
    layout: Layout,
    novelty: Novelty,
) -> Ways:
    """Return the weights, given each trial's `likelihoods` (rows, options).

    Where no fold went, each option gives way to the one that `vaguer` names.
    """
    rows, far = sample.rows, np.hstack(remotenesses(trials, novelty))
    table = np.vstack(likelihoods)[far > 0]
    table /= table.max(1, keepdims=True)
    of_row = np.hstack([[t.fold.way] * len(t.flat) for t in trials])[far > 0]
    weights = np.hstack([rows.weights[t.fold.test] for t in trials])[far > 0]

    def way_of(way: int) -> Way:
        unknown = unknown_columns(
            CLUSTERS if way == _UNFOLDED else way, novelty, layout
        )
        order = np.arange(len(rows))
        if np.isin(unknown, layout.times).any():  # The latest rows, as in its folds.
            order = np.argsort(-layout.X[:, unknown[0]], kind="stable")
        blind = blind_forest(sample[order[: n_fitted(len(rows))]], unknown)
        is_own = of_row >= 0 if way == _UNFOLDED else of_row == way
        evidence = table, weights, far[far > 0], is_own
        return Way(*_by_remoteness(*evidence, way == CLUSTERS, vaguer), blind)

    names = np.unique(of_row).tolist() + [_UNFOLDED] * bool((of_row >= 0).any())
    times = np.flatnonzero(np.isin(novelty.columns, layout.times)).tolist()
    return Ways(novelty, {way: way_of(way) for way in names}, times)
