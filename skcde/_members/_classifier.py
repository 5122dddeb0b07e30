"""Probabilities of classes: categories, atoms, or the steps of a y with few values.

Cell counts and forests score the classes, with a kernel logistic regression or, for a
thorough fit, a Gaussian process and softmax networks. The scores are pooled on the log
scale by out-of-fold likelihood, so the result is as sharp as their agreement warrants.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from .._data import trimmed
from .._learners import (
    Forest,
    KernelClassifier,
    MixtureHead,
    Mixtures,
    NetworkEnsemble,
    ProcessEnsemble,
    class_shares,
    fit_forest,
    fit_kernel_classifier,
)
from .._persistence import saved
from .._runtime import parallel_map
from ._cells import CellCounts, count_cells
from ._errors import TREE_HANDICAP
from ._intervals import few_steps, step_components
from ._member import Features, Fit, Prediction, Sample, as_mixtures
from ._networks import networks_of
from ._process import MIN_ROWS, process_ranks, processes_of

# Added to a share before its log is taken. Saved models depend on it.
_SOFTENING = 0.02
_N_PAIRS, _MIN_PAIRS = 100, 8
_PRIOR_PRECISION = 2.0


def _vote_scores(per_tree: np.ndarray, n_classes: int) -> list[np.ndarray]:
    """Return log shares of the trees, whose predictions lie between two classes."""
    n, n_trees = per_tree.shape
    below = np.floor(per_tree.clip(0, n_classes - 1 - 1e-9)).astype(int)
    above = (per_tree - below).clip(0, 1)
    cells = below + n_classes * np.arange(n)[:, None]
    counts = np.bincount(cells.ravel(), 1 - above.ravel(), n * n_classes)
    counts += np.bincount(cells.ravel() + 1, above.ravel(), n * n_classes)
    return [np.log(counts.reshape(n, n_classes) / n_trees + _SOFTENING)]


def _forest_scores(shares: list[np.ndarray]) -> list[np.ndarray]:
    return [np.log(class_shares(shares) + _SOFTENING)]


def _cell_scores(
    chances: np.ndarray, gate: np.ndarray, trees: np.ndarray
) -> np.ndarray:
    """Return the cells' log probabilities, and those of the `trees` in a new cell."""
    return np.log(
        gate[:, None] * chances + (1 - gate[:, None]) * softmax(trees, axis=1)
    )


def _process_scores(predictions: np.ndarray) -> list[np.ndarray]:
    shares = predictions[:, :-1]
    return [4 * shares, np.log(shares.clip(0, 1) + _SOFTENING)]


def _network_scores(mixtures: Mixtures, n_classes: int) -> list[np.ndarray]:
    logs = mixtures.log_weights.reshape(len(mixtures.means), -1, n_classes)
    return [np.log(np.exp(logs).sum(1) + _SOFTENING / 10)]


def pooling_loss(
    powers: np.ndarray, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the cross-entropy of `scores` (rows, classes, k) pooled, and its slope."""
    logs, rows = log_softmax(scores @ powers, axis=1), np.arange(len(labels))
    excess = np.exp(logs)
    excess[rows, labels] -= 1
    slope = np.tensordot(excess * weights[:, None], scores, 2)
    return -weights @ logs[rows, labels], slope


def _pooling_powers(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the likeliest powers. Only the last, the prior's, may be negative."""
    k = scores.shape[2]
    start = np.full(k, 1 / k)

    def objective(powers: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = pooling_loss(powers, scores, labels, weights)
        of_prior = _PRIOR_PRECISION * (powers - start)
        return value + of_prior @ (powers - start) / 2, slope + of_prior

    bounds = [(0, None)] * (k - 1) + [(None, None)]
    return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x


@saved("PooledClassifier")
@dataclass(frozen=True)
class Classifier:
    """`shares` are the classes' own; a part `floor` of every prediction is theirs.

    Ordered classes have one `forest` of their ranks, and others `forests` of their
    indicators. `outcomes` (classes, k) may add classes up.
    """

    forest: Forest | None
    process: ProcessEnsemble | None
    networks: NetworkEnsemble | None
    shares: np.ndarray
    powers: np.ndarray
    floor: float
    forests: tuple[Forest, ...] = ()
    kernel: KernelClassifier | None = None
    cells: CellCounts | None = None
    outcomes: np.ndarray | None = None

    def pooled(self, scores: list[np.ndarray]) -> np.ndarray:
        table = np.stack(np.broadcast_arrays(*scores, np.log(self.shares)), 2)
        chances = np.exp(log_softmax(table @ self.powers, axis=1))
        chances = (1 - self.floor) * chances + self.floor * self.shares
        return chances if self.outcomes is None else chances @ self.outcomes

    def __call__(self, U: np.ndarray, raw: np.ndarray | None = None) -> np.ndarray:
        """Return the probabilities (rows, classes). Cells are of `raw`, or else `U`."""
        k = len(self.shares)
        if self.forest is not None:
            scores = _vote_scores(self.forest.predict_per_tree(U), k)
        elif self.forests:
            scores = _forest_scores(
                [f.predict_per_tree(U).mean(1) for f in self.forests]
            )
        else:
            scores = [np.zeros((len(U), k))]
        if self.process is not None:
            scores += _process_scores(self.process(U))
        if self.networks is not None:
            scores += _network_scores(self.networks(U), k)
        if self.kernel is not None:
            scores.append(self.kernel.logits(U))
        if self.cells is not None:
            scores.append(
                _cell_scores(*self.cells(U if raw is None else raw), scores[0])
            )
        return self.pooled(scores)

    def logits(self, U: np.ndarray) -> np.ndarray:
        return np.log(self(U))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits, axis=1)


#: A part's fields in the `Classifier`, and its out-of-fold scores of the first rows.
_Part = tuple[dict[str, Any], list[np.ndarray]]


def _ranked_trees(sample: Sample, labels: np.ndarray, k: int) -> _Part:
    rows = sample.features.U, 1.0 * labels, sample.rows.weights, sample.rows.groups
    forest, per_tree = fit_forest(
        *rows, sample.rng(), n_pairs=_N_PAIRS, n_out_of_fold=sample.first.stop
    )
    return {"forest": forest}, _vote_scores(per_tree, k)


def _indicator_trees(sample: Sample, labels: np.ndarray, k: int) -> _Part:
    rows, rng = sample.rows, sample.rng()
    fits = [
        fit_forest(
            sample.features.U,
            1.0 * (labels == label),
            rows.weights,
            rows.groups,
            rng,
            n_pairs=max(_N_PAIRS // 2 // (k - 1), _MIN_PAIRS),
            column_share=0.4,
            n_out_of_fold=sample.first.stop,
        )
        for label in range(k - 1)
    ]
    forests, per_tree = zip(*fits, strict=True)
    return {"forests": forests}, _forest_scores([each.mean(1) for each in per_tree])


def _process(sample: Sample, labels: np.ndarray, k: int) -> _Part:
    if not process_ranks(sample):
        return {}, []
    model, held_out = processes_of(sample, sample.features.U, np.eye(k)[labels], 0)
    return {"process": model}, _process_scores(held_out)


def _networks(sample: Sample, labels: np.ndarray, k: int) -> _Part:
    head = MixtureHead.softmax(k)
    found = networks_of(sample, sample.features.U, 1.0 * labels, 1.0 * labels, head)
    return ({"networks": found[0]}, _network_scores(found[1], k)) if found else ({}, [])


def _kernel(sample: Sample, labels: np.ndarray, k: int) -> _Part:
    folds = trimmed(sample.splits or sample.rows.folds(), sample.rng(), 10_000, 3000)
    U, weights = sample.features.U, sample.rows.weights
    model, logits = fit_kernel_classifier(U, labels, k, weights, folds)
    return {"kernel": model}, [logits]


def fit_classifier(
    sample: Sample, labels: np.ndarray, n_classes: int, thorough: bool = False
) -> tuple[Classifier, np.ndarray]:
    """Return the model, and the first rows' out-of-fold probabilities, or NaN.

    A `thorough` fit takes the classes to be in order.
    """
    first, weights = sample.first, sample.rows.weights
    counts = np.bincount(labels, weights, n_classes) + 0.5
    shares = counts / counts.sum()
    model = Classifier(None, None, None, shares, np.r_[0.0, 1], 1 / (len(labels) + 1))
    if not sample.has_features or not np.ptp(labels):
        return model, np.tile(shares, (first.stop, 1))
    parts = [_indicator_trees, _kernel]
    if thorough:
        parts = [_ranked_trees, _process, _networks]
    fields: dict[str, Any] = {}
    scores = []
    for own, held_out in parallel_map(
        lambda fit: fit(sample, labels, n_classes), parts
    ):
        fields |= own
        scores += [each[first] for each in held_out]
    raw, labels = sample.features.raw[first], labels[first]
    if cells := count_cells(raw, labels, n_classes, sample.rows[first]):
        fields["cells"] = cells[0]
        scores.append(_cell_scores(*cells[1:], scores[0]))
    table = np.stack(np.broadcast_arrays(*scores, np.log(shares)), 2)
    known = np.isfinite(table).all((1, 2))
    labels, weights = labels[known], sample.rows[first].counted(labels).weights[known]
    powers = _pooling_powers(table[known], labels, weights)
    loss = pooling_loss(powers, table[known], labels, weights)[0]
    if loss > -weights @ np.log(shares[labels]) - TREE_HANDICAP:
        return model, np.tile(shares, (first.stop, 1))
    model = replace(model, powers=powers, **fields)
    chances = np.full(table.shape[:2], np.nan)
    chances[known] = model.pooled([each[known] for each in scores])
    return model, chances


@saved("StepMember")
@dataclass(frozen=True)
class StepClassifier:
    """`steps` (2, classes) are the means and log scales of Gaussians inside them."""

    classifier: Classifier
    steps: np.ndarray

    def prediction(self, chances: np.ndarray) -> Prediction:
        return Prediction(
            mixtures=as_mixtures(len(chances), np.log(chances), *self.steps)
        )

    def __call__(self, features: Features, earlier: dict) -> Prediction:
        return self.prediction(self.classifier(features.U, features.raw))


def fit_step_classifier(sample: Sample, earlier: dict[str, Fit]) -> Fit | None:
    steps = few_steps(sample.rows)
    if steps is None or len(sample) < MIN_ROWS or not sample.has_features:
        return None
    classifier, chances = fit_classifier(sample, steps[0], steps[1].shape[1], True)
    model = StepClassifier(classifier, step_components(steps[1]))
    return Fit(model, model.prediction(chances), follows_splits=True)
