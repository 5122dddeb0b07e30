"""The probabilities of atoms in rows that are unlike the training rows.

The options are the classifier, the atoms' overall shares, and a forest that ignores
what is new. Far folds judge them by the chance that they give to any atom at all.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._members import Sample
from .._persistence import saved
from ._atoms import AtomModel
from ._far_folds import Trial, far_trials
from ._novelty import Layout, Novelty
from ._ways import Ways, fit_ways, remotenesses

# No option gives way past the folds, since all are asked at the box's edge.
_VAGUER = np.arange(3)
# The overall share's part in a cheap member's chance. Saved models depend on it.
_SHRINKAGE = 0.03


def _shrunk(chances: np.ndarray, share: float) -> np.ndarray:
    return (1 - _SHRINKAGE) * chances.clip(0, 1) + _SHRINKAGE * share


@saved("FarAtoms")
@dataclass(frozen=True)
class FarAtoms:
    """`shares` are those of the atoms, and of none. `box` is the range of X."""

    near: AtomModel
    ways: Ways
    shares: np.ndarray
    box: np.ndarray

    def __call__(self, X: np.ndarray, raw: np.ndarray) -> np.ndarray:
        nearest = X.clip(*self.box)
        masses = self.near(nearest, raw)
        if (verdict := self.ways(X, raw, self.near.compression(nearest))) is None:
            return masses
        own, overall, blind = verdict.weights.T[..., None]
        total = self.shares[:-1].sum()
        chance = _shrunk(verdict.blind.mean(1, keepdims=True), total)
        others = np.hstack([chance * self.shares[:-1] / total, 1 - chance])
        return own * masses + overall * self.shares + blind * others


def _likelihoods(trial: Trial, is_atom: np.ndarray, weights: np.ndarray) -> np.ndarray:
    train, test = trial.fold.train, trial.fold.test
    share = (weights[train] @ is_atom[train] + 0.5) / (weights[train].sum() + 1)
    each = np.broadcast_arrays(trial.flat, share, trial.blind.mean(1))
    chances = _shrunk(np.column_stack(each), share)
    return np.where(is_atom[test, None], chances, 1 - chances)


def with_far_atoms(
    model: AtomModel, atom: np.ndarray, sample: Sample, layout: Layout, novelty: Novelty
) -> AtomModel | FarAtoms:
    """Return the `model` of each row's `atom`, with what far folds say of it."""
    classifier, X = model.classifier, sample.features.X
    if classifier.forest is None and not classifier.forests:  # It ignores x.
        return model
    shares = classifier.shares
    shares = shares if classifier.outcomes is None else shares @ classifier.outcomes
    y = 1.0 * (atom < len(shares) - 1)
    sample = replace(sample, rows=replace(sample.rows, y=y, low=y, high=y))
    trials = far_trials(sample, layout, novelty, model.compression)
    # A fold that has seen one kind of row only says nothing of a model that saw both.
    trials = [trial for trial in trials if np.ptp(y[trial.fold.train])]
    if not remotenesses(trials, novelty):
        return model
    tables = [_likelihoods(trial, y, sample.rows.weights) for trial in trials]
    ways = fit_ways(trials, tables, _VAGUER, sample, layout, novelty)
    return FarAtoms(model, ways, shares, np.stack([X.min(0), X.max(0)]))
