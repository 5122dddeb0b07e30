"""The probabilities of y's atoms, from a classifier of its whole range."""

from dataclasses import dataclass

import numpy as np

from .._persistence import saved
from ..base import Dataset
from ..residual import Responses
from ._classifier import PooledClassifier, fit_classifier
from ._plan import Plan

_N_RANGES = (
    4  # Of the other values. Their order tells the learners what is near an atom.
)


@saved("PooledAtoms")
@dataclass(frozen=True)
class PooledAtoms:
    """`outcomes` (classes, atoms + 1) says which atom each class is, if any."""

    classifier: PooledClassifier
    outcomes: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.classifier(X) @ self.outcomes


def fit_atoms(data: Dataset, effort: float, seed: int) -> PooledAtoms:
    """Return the classifier of the atoms and of a few ranges of the other values."""
    atoms, y = data.target.atoms, data.raw_y[:, 0]
    is_other = data.atom == len(atoms)
    edges = np.quantile(y[is_other], np.arange(_N_RANGES) / _N_RANGES, method="lower")
    ranges = np.unique(edges)
    # Classes are numbered in the order of their values; an atom may have no rows.
    places = np.argsort(np.argsort(np.append(atoms, ranges), kind="stable"))
    within = np.searchsorted(ranges, y, side="right") - 1
    labels = places[data.atom + np.where(is_other, within, 0)]
    outcomes = np.zeros((len(places), len(atoms) + 1))
    outcomes[places, np.minimum(np.arange(len(places)), len(atoms))] = 1
    rows = Responses(y, y, y, data.weights, data.groups)
    plan = Plan(data.X, rows, data.splits, effort)
    return PooledAtoms(fit_classifier(plan, labels, len(places), seed)[0], outcomes)
