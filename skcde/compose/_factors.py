"""The factors of a `DensityChain` that are no stack: a category's, and a user's.

Each has `log_density`, and `predict_distribution` with `ppf` and `quantile`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import Compression, FeatureEncoder, Responses
from .._engine import Table, coded
from .._members import Classifier, Features, Sample, fit_classifier
from .._persistence import saved
from ..base import fit_weighted
from ..distributions import Support, choose_parts

_MAX_CLASSES = 30  # Rarer categories are one class, and only counts tell them apart.
UNSEEN = 1e-9  # The probability of a category that training did not have.


@dataclass(frozen=True)
class Quantiles:
    """Distributions known by a map from levels (rows or 1, k) to values (rows, k).

    Uniform levels give draws. The map need not rise.
    """

    function: Callable[[np.ndarray], np.ndarray]

    def ppf(self, levels: np.ndarray) -> np.ndarray:
        return self.function(levels[:, None])[:, 0]

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        return self.function(levels[None])


def at_levels(laws: Any, levels: np.ndarray) -> np.ndarray:
    if len(levels) == 1:
        return laws.quantile(levels[0])
    return laws.ppf(levels[:, 0])[:, None]


def chosen_parts(
    masses: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the class that each level falls in, and how far through it."""
    chosen, rest = choose_parts(masses, levels[..., None])
    return chosen, rest[..., 0].clip(1e-9, 1 - 1e-9)


@saved("EstimatorFactor")
@dataclass(frozen=True)
class EstimatorFactor:
    """A user's `estimator`, which gets the parents that are `categorical` as text."""

    estimator: Any
    categorical: list[int]

    def features(self, values: np.ndarray) -> np.ndarray:
        if not values.shape[1]:
            return np.zeros((len(values), 1))
        features = values.astype(object if self.categorical else float)
        for j in self.categorical:
            codes, places = np.unique(values[:, j], return_inverse=True)
            texts = [None if np.isnan(code) else f"code {code:.0f}" for code in codes]
            features[:, j] = np.array(texts, dtype=object)[places]
        return features

    def log_density(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.estimator.log_density(self.features(values), y)

    def predict_distribution(self, values: np.ndarray) -> Any:
        return self.estimator.predict_distribution(self.features(values))


class Categories:
    """The law of codes that are each a share of a class."""

    classes: np.ndarray  # (categories,)
    shares: np.ndarray  # (categories,)

    def of_classes(self, values: np.ndarray) -> np.ndarray:
        """Return the probabilities (rows, classes)."""
        raise NotImplementedError

    def log_density(self, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
        known = codes.astype(np.intp)
        own = self.of_classes(values)[np.arange(len(values)), self.classes[known]]
        return np.log(
            np.where(codes < 0, UNSEEN, (own * self.shares[known]).clip(UNSEEN))
        )

    def predict_distribution(self, values: np.ndarray) -> Quantiles:
        masses, order = self.of_classes(values), np.argsort(self.classes, kind="stable")
        within = np.cumsum(self.shares[order])

        def quantiles(levels: np.ndarray) -> np.ndarray:
            chosen, rest = chosen_parts(masses, levels)
            return 1.0 * order[np.searchsorted(within, chosen + rest)]

        return Quantiles(quantiles)


@saved("ClassFactor")
@dataclass(frozen=True)
class CategoryFactor(Categories):
    """A classifier of a column's codes, given parents with categories of `sizes`."""

    sizes: dict[int, int]
    encoder: FeatureEncoder
    compression: Compression
    classifier: Any
    classes: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, classifier: Any, table: Table) -> tuple["CategoryFactor", np.ndarray]:
        """Fit the user's `classifier`, or with None the engine's.

        Also return the first rows' probabilities; the engine's are out of fold.
        """
        codes, weights = table.low[:, 0].astype(np.intp), table.weights
        totals = np.bincount(codes, weights)
        classes = np.argsort(np.argsort(-totals, kind="stable")).clip(
            max=_MAX_CLASSES - 1
        )
        labels, n_classes = classes[codes], classes.max() + 1
        commonest = 1.0 * (labels[:, None] == np.arange(min(max(n_classes - 1, 1), 3)))
        encoder, X = table.encoded(commonest, extra_indicators=0)
        compression, y = Compression.of(X), 1.0 * labels
        U = compression(X)
        if classifier is None:
            features = Features(X, U, table.parents.values, 0 * y)
            rows = Responses(y, y, y, weights, table.groups).regrouped()
            sample = Sample(features, rows, Support.unbounded(1))
            classifier, chances = fit_classifier(sample, labels, n_classes)
        else:
            fit_weighted(classifier, U, labels, weights, table.groups, table.places)
            chances = classifier.predict_proba(U)
        of_class, first = np.bincount(classes, totals)[classes], slice(len(chances))
        own, others = (each[codes] - weights for each in (totals, of_class))
        chances = np.take_along_axis(chances, labels[first, None], 1)[:, 0]
        chances = chances * (own / others.clip(UNSEEN))[first]
        shares = totals / of_class
        factor = cls(table.sizes, encoder, compression, classifier, classes, shares)
        return factor, chances

    @property
    def n_levels(self) -> int:
        return len(self.classes)

    def of_classes(self, values: np.ndarray) -> np.ndarray:
        U = self.compression(np.nan_to_num(self.encoder(coded(values, self.sizes))))
        if isinstance(self.classifier, Classifier):
            return self.classifier(U, values)
        return self.classifier.predict_proba(U)
