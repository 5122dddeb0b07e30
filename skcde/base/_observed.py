"""A fitted model of the latent y, wrapped to answer for y as it is recorded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._data import Compression, Dataset, Target
from .._learners import KernelClassifier, fit_classifier
from .._persistence import saved
from ..distributions import ConditionalModel, Densities, Distribution, Rows, mixed

_TUNING_ROWS, _HELD_OUT_ROWS = 10_000, 3000


@saved("AtomModel")
@dataclass(frozen=True)
class AtomModel:
    """The probabilities of the atoms, and of none. A task may `shift` their logits."""

    compression: Compression
    classifier: KernelClassifier
    shift: np.ndarray | float = 0.0

    @classmethod
    def of(cls, data: Dataset) -> "AtomModel":
        compression = Compression.of(data.X, unskew=True)
        folds = data.folds(np.random.RandomState(0), _TUNING_ROWS, _HELD_OUT_ROWS)
        X, n_classes = compression(data.X), len(data.target.atoms) + 1
        rows = data.weights, folds, data.groups
        return cls(compression, fit_classifier(X, data.atom, n_classes, *rows))

    def logits(self, X: np.ndarray) -> np.ndarray:
        return self.classifier.logits(self.compression(X)) + self.shift

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.classifier.probabilities(self.logits(X))


@saved("ObservedModel")
@dataclass(frozen=True)
class ObservedModel:
    """A `model` in its own units, inside its `target`'s warp, steps and atoms."""

    model: ConditionalModel
    target: Target
    atoms: AtomModel | None = None

    @property
    def floats_per_row(self) -> int:
        return self.model.floats_per_row + 1000 * (self.atoms is not None)

    def densities(self, X: np.ndarray, *others: np.ndarray) -> Densities:
        masses = None if self.atoms is None else self.atoms(X)
        return self.target.wrap(self.model.densities(X, *others), masses)


@saved("ImputingModel")
@dataclass(frozen=True)
class ImputingModel:
    """The mixture of a `model` over the `donors` that may fill the NaN in its X."""

    model: ConditionalModel
    donors: np.ndarray

    @property
    def floats_per_row(self) -> int:
        return len(self.donors) * (self.model.floats_per_row + 4000)

    def densities(self, X: np.ndarray, *others: np.ndarray) -> Densities:
        filled = (np.where(np.isnan(X), donor, X) for donor in self.donors)
        parts = [self.model.densities(each, *others) for each in filled]
        return mixed(parts, np.full(len(parts), 1 / len(parts)))


def distribution_of(
    models: Sequence[ObservedModel],
    model_of_row: np.ndarray,
    inputs: tuple[np.ndarray, ...],
    donors: np.ndarray,
) -> Distribution:
    """Return the distribution of rows whose `inputs` begin with the encoded X."""
    target, is_unknown = models[0].target, np.isnan(inputs[0]).any(1)
    imputing = [ImputingModel(model, donors) for model in models if is_unknown.any()]
    rows = Rows([*models, *imputing], model_of_row + len(models) * is_unknown, inputs)
    return Distribution(rows, target.kind)
