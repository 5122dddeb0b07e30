"""What a `DensityChain` asks of a factor, and the factor of a category.

Like a conditional estimator, each has `log_density`, and `predict_distribution` with
`ppf` and `quantile`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import (
    FeatureEncoder,
    fit_encoder,
    partition,
    read_columns,
    tuning_folds,
)
from .._learners import fit_classifier
from .._persistence import saved
from ..base import fit_weighted
from ..distributions import choose_parts

_MAX_CLASSES = 30  # Rarer categories are one class, shared out by their frequencies.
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
        return np.log(np.where(codes < 0, UNSEEN, own.clip(UNSEEN)))

    def predict_distribution(self, X: np.ndarray) -> Quantiles:
        masses, order = self._of_classes(X), np.argsort(self.classes, kind="stable")
        within = np.cumsum(self.shares[order])

        def quantiles(levels: np.ndarray) -> np.ndarray:
            chosen, rest = chosen_parts(masses, levels)
            return 1.0 * order[np.searchsorted(within, chosen + rest)]

        return Quantiles(quantiles)
