"""The factors of a `DensityChain` for categories, heaps and ordered pairs of columns.

Like a conditional estimator, each has `log_density`, and `predict_distribution` with
`ppf` and `quantile`: all that the chain asks of a factor.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._data import (
    FeatureEncoder,
    censored,
    fit_encoder,
    partition,
    read_columns,
    tally,
    tuning_folds,
)
from .._learners import fit_classifier
from .._persistence import saved
from ..base import fit_weighted
from ..distributions import Steps

_MAX_CLASSES = 30  # Rarer categories are one class, shared out by their frequencies.
_UNSEEN = 1e-9  # The probability of a category that training did not have.
_MIN_HEAP_ROWS = 2  # A value with this many keeps its own frequency.
_N_KNOTS = 100  # Of the smooth cdf of the other values.


@dataclass(frozen=True)
class _Quantiles:
    """Distributions known by a map from levels (rows or 1, k) to values (rows, k).

    Uniform levels give draws. The map need not rise.
    """

    function: Callable[[np.ndarray], np.ndarray]

    def ppf(self, levels: np.ndarray) -> np.ndarray:
        return self.function(levels[:, None])[:, 0]

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        return self.function(levels[None])


def _at_levels(laws: Any, levels: np.ndarray) -> np.ndarray:
    if len(levels) == 1:
        return laws.quantile(levels[0])
    return laws.ppf(levels[:, 0])[:, None]


def _chosen(masses: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the class that each level falls in, and how far through it."""
    ends = np.cumsum(masses, axis=1)
    chosen = (levels[..., None] >= ends[:, None, :-1]).sum(2)
    mass, end = (np.take_along_axis(a, chosen, 1) for a in (masses, ends))
    return chosen, (1 - (end - levels) / mass.clip(1e-300)).clip(1e-9, 1 - 1e-9)


@saved("CategoryFactor")
@dataclass(frozen=True)
class CategoryFactor:
    """A classifier of a column's codes, each of which is a share of a class."""

    encoder: FeatureEncoder
    classifier: Any
    classes: np.ndarray  # (categories,)
    shares: np.ndarray  # (categories,)

    @classmethod
    def of(
        cls,
        classifier: Any,
        X: np.ndarray,
        codes: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray | None,
    ) -> "CategoryFactor":
        """Fit the user's `classifier`, or with None a kernel logistic regression."""
        codes, rng = codes.astype(np.intp), np.random.RandomState(0)
        totals = np.bincount(codes, weights)
        classes = np.argsort(np.argsort(-totals, kind="stable")).clip(
            max=_MAX_CLASSES - 1
        )
        labels, n_classes = classes[codes], classes.max() + 1
        commonest = 1.0 * (labels[:, None] == np.arange(min(max(n_classes - 1, 1), 3)))
        folds = partition(len(X), groups, 10, rng)
        encoder, F = fit_encoder(read_columns(X), commonest, weights, folds, True)
        if classifier is None:
            folds = tuning_folds(len(X), groups, rng, 10_000, 3000)
            classifier = fit_classifier(F, labels, n_classes, weights, folds)
        else:
            fit_weighted(classifier, F, labels, weights, groups)
        return cls(
            encoder, classifier, classes, totals / np.bincount(classes, totals)[classes]
        )

    def _of_classes(self, X: np.ndarray) -> np.ndarray:
        F = np.nan_to_num(self.encoder(read_columns(X, self.encoder.categories)))
        return getattr(self.classifier, "predict_proba", self.classifier)(F)

    def probabilities(self, X: np.ndarray) -> np.ndarray:
        return self._of_classes(X)[:, self.classes] * self.shares

    def log_density(self, X: np.ndarray, codes: np.ndarray) -> np.ndarray:
        known = codes.astype(np.intp)
        own = (
            self._of_classes(X)[np.arange(len(X)), self.classes[known]]
            * self.shares[known]
        )
        return np.log(np.where(codes < 0, _UNSEEN, own.clip(_UNSEEN)))

    def predict_distribution(self, X: np.ndarray) -> _Quantiles:
        masses, order = self._of_classes(X), np.argsort(self.classes, kind="stable")
        within = np.cumsum(self.shares[order])

        def quantiles(levels: np.ndarray) -> np.ndarray:
            chosen, rest = _chosen(masses, levels)
            return 1.0 * order[np.searchsorted(within, chosen + rest)]

        return _Quantiles(quantiles)


def marginal_scores(
    y: np.ndarray, weights: np.ndarray, steps: Steps
) -> tuple[np.ndarray, np.ndarray]:
    """Return the knots of a rising map from y to its normal score.

    Each common value gets a range of scores as wide as its frequency. The others are
    smoothed, so that no rare value is copied.
    """
    values, counts = tally(y, np.ones(len(y)))
    masses, half = tally(y, weights)[1] / weights.sum(), steps.size / 2
    is_heap = counts >= _MIN_HEAP_ROWS
    heaps, others = values[is_heap], values[~is_heap]
    every = max(len(others) // _N_KNOTS, 4)
    ends = [values[0] - half, values[-1] + half]
    smooth = np.unique(np.r_[ends, others[every::every] - half])
    below = np.append(0, np.cumsum(masses[~is_heap]))[np.searchsorted(others, smooth)]
    knots = np.unique(
        steps.nearest(np.r_[smooth, heaps - half, heaps + half] + half) - half
    )
    levels = np.interp(knots, smooth, below)
    levels += np.append(0, np.cumsum(masses[is_heap]))[np.searchsorted(heaps, knots)]
    # One row's worth is spread evenly, so that every step has some mass.
    even = 0.25 + 0.5 * (knots - knots[0]) / np.ptp(knots)
    return knots, ndtri((levels * len(y) + even) / (len(y) + 1))


def _line(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate, and beyond the knots go on at the mean slope."""
    beyond = x - x.clip(knots[0], knots[-1])
    return np.interp(x, knots, values) + beyond * np.ptp(values) / np.ptp(knots)


@saved("HeapedFactor")
@dataclass(frozen=True)
class HeapedFactor:
    """Steps with many heaps, such as round amounts, as ranges of a normal score.

    `estimator` models the score, which the data give only as an interval. This is the
    extended rank likelihood of Hoff (2007). Beyond the knots the map goes on straight,
    and the step at a bound of the `support` takes all that lies beyond it.
    """

    estimator: Any
    steps: Steps
    support: tuple[float, float]
    knots: np.ndarray
    scores: np.ndarray

    @classmethod
    def unfitted(
        cls,
        estimator: Any,
        steps: Steps,
        support: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
    ) -> "HeapedFactor":
        knots, scores = marginal_scores(y, weights, steps)
        low, high = steps.within(*support)
        return cls(estimator, steps, (float(low), float(high)), knots, scores)

    def bounds(self, y: np.ndarray) -> np.ndarray:
        """Return the ranges of the score that the steps nearest to `y` stand for."""
        y, half = self.steps.nearest(y).clip(*self.support), self.steps.size / 2
        low, high = (
            _line(y + side * half, self.knots, self.scores) for side in (-1, 1)
        )
        return censored(
            np.where(y == self.support[0], -np.inf, low),
            np.where(y == self.support[1], np.inf, high),
        )

    def log_density(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        logs = self.estimator.log_density(X, self.bounds(y)) - np.log(self.steps.size)
        step = self.steps.nearest(y)
        return np.where(step == step.clip(*self.support), logs, -np.inf)

    def predict_distribution(self, X: np.ndarray) -> _Quantiles:
        latent = self.estimator.predict_distribution(X)

        def quantiles(levels: np.ndarray) -> np.ndarray:
            t = _at_levels(latent, levels)
            return self.steps.nearest(_line(t, self.scores, self.knots)).clip(
                *self.support
            )

        return _Quantiles(quantiles)


@saved("ExcessFactor")
@dataclass(frozen=True)
class ExcessFactor:
    """A column that is never below the feature `floor`; `factor` models the excess."""

    factor: Any
    floor: int
    steps: Steps | None

    def log_density(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.factor.log_density(X, y - X[:, self.floor].astype(float))

    def predict_distribution(self, X: np.ndarray) -> _Quantiles:
        excess = self.factor.predict_distribution(X)

        def quantiles(levels: np.ndarray) -> np.ndarray:
            y = X[:, [self.floor]].astype(float) + _at_levels(excess, levels)
            return y if self.steps is None else self.steps.nearest(y)

        return _Quantiles(quantiles)


@saved("HurdleFactor")
@dataclass(frozen=True)
class HurdleFactor:
    """A classifier picks one of the commonest `values` or, with its last code, `rest`.

    Whether a value is a standard one can depend on x in ways that no ordering shows.
    """

    values: np.ndarray
    choice: CategoryFactor
    rest: HeapedFactor

    @property
    def steps(self) -> Steps:
        return self.rest.steps

    def log_density(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        masses = self.choice.probabilities(X)
        own = (masses[:, :-1] * (self.steps.nearest(y)[:, None] == self.values)).sum(1)
        with np.errstate(divide="ignore"):
            rest = np.log(masses[:, -1].clip(_UNSEEN)) + self.rest.log_density(X, y)
            return np.logaddexp(np.log(own / self.steps.size), rest)

    def predict_distribution(self, X: np.ndarray) -> _Quantiles:
        masses = self.choice.probabilities(X)

        def quantiles(levels: np.ndarray) -> np.ndarray:
            codes, within = _chosen(masses, levels)
            y, is_rest = np.append(self.values, 0)[codes], codes == len(self.values)
            if is_rest.any():
                laws = self.rest.predict_distribution(X[np.nonzero(is_rest)[0]])
                y[is_rest] = laws.ppf(within[is_rest])
            return y

        return _Quantiles(quantiles)
