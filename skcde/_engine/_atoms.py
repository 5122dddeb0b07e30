"""The probabilities of y's atoms, from a classifier of x."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data import Compression, Dataset, Responses
from .._members import Features, Sample, fit_classifier
from .._persistence import saved

# Values at no atom are cut into this many classes, to show what lies near an atom.
_N_RANGES = 4


@saved("AtomModel")
@dataclass(frozen=True)
class AtomModel:
    """The probabilities of the atoms, and of none. A task may `shift` their logits."""

    compression: Compression
    classifier: Any
    shift: np.ndarray | float = 0.0

    @classmethod
    def of(cls, data: Dataset) -> "AtomModel":
        compression, y = Compression.of(data.X), data.Y[:, 0]
        U, rows = compression(data.X), Responses(y, y, y, data.weights, data.groups)
        sample = Sample(Features(data.X, U, U, 0 * y), rows, data.support, data.splits)
        return fit_atoms(sample, compression, data.atom, data.outcome.atoms)

    def logits(self, X: np.ndarray) -> np.ndarray:
        return self.classifier.logits(self.compression(X)) + self.shift

    def __call__(self, X: np.ndarray, raw: np.ndarray | None = None) -> np.ndarray:
        if raw is not None:
            return self.classifier(self.compression(X), raw)
        return self.classifier.probabilities(self.logits(X))


def ordered_classes(
    atom: np.ndarray, atoms: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's class, an atom or a range, and which `atom` each class is."""
    is_other = atom == len(atoms)
    edges = np.quantile(y[is_other], np.arange(_N_RANGES) / _N_RANGES, method="lower")
    ranges = np.unique(edges)
    # Classes are numbered in the order of their values; an atom may have no rows.
    places = np.argsort(np.argsort(np.append(atoms, ranges), kind="stable"))
    within = np.searchsorted(ranges, y, side="right") - 1
    outcomes = np.zeros((len(places), len(atoms) + 1))
    outcomes[places, np.minimum(np.arange(len(places)), len(atoms))] = 1
    return places[atom + np.where(is_other, within, 0)], outcomes


def fit_atoms(
    sample: Sample,
    compression: Compression,
    atom: np.ndarray,
    atoms: np.ndarray,
    y: np.ndarray | None = None,
) -> AtomModel:
    """Return the model of each row's `atom`: its place in `atoms`, or their number.

    Given the values `y`, the fit is thorough, and learns from their order too.
    """
    if y is None:
        return AtomModel(compression, fit_classifier(sample, atom, len(atoms) + 1)[0])
    labels, outcomes = ordered_classes(atom, atoms, y)
    classifier = fit_classifier(sample, labels, len(outcomes), thorough=True)[0]
    return AtomModel(compression, replace(classifier, outcomes=outcomes))
