"""Target encoding: what each level of a category does to the mean, spread and slopes.

An effect is a ridge regression within each level. Held-out rows choose its penalty, and
say whether it is worth a column at all.
"""

from typing import NamedTuple

import numpy as np

from ._folds import Folds
from ._scaling import winsorized

_PENALTIES = 4.0 ** np.arange(-4, 5)  # In rows.
_N_SLOPES = 3  # The columns whose slopes differ most are tried.


class Effect(NamedTuple):
    """Its value in each level, and in each row as the other folds estimate it."""

    by_level: np.ndarray
    by_row: np.ndarray
    gain: float  # Held-out nats, under normal errors.


class Levels(NamedTuple):
    """Each row's level among `size`, with its weight and the folds."""

    of_row: np.ndarray
    size: int
    weights: np.ndarray
    folds: Folds

    def sums(self, values: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        return np.bincount(self.of_row[rows], (self.weights * values)[rows], self.size)

    def centred(self, values: np.ndarray) -> np.ndarray:
        return values - np.average(values, axis=0, weights=self.weights)

    def effect(self, y: np.ndarray, x: np.ndarray | float = 1.0) -> Effect:
        """Return each level's slope of `y` on `x`: by default, its mean."""
        terms, others = (x * y, x * x + 0 * y), np.zeros((2, len(y)))
        for train, held_out in self.folds:
            for out, term in zip(others, terms, strict=True):
                out[held_out] = self.sums(term, train)[self.of_row[held_out]]
        losses = [
            self.weights @ np.square(y - x * others[0] / (others[1] + penalty))
            for penalty in _PENALTIES
        ]
        penalty, total = _PENALTIES[np.argmin(losses)], self.weights @ np.square(y)
        products, squares = (self.sums(term, slice(None)) for term in terms)
        return Effect(
            products / (squares + penalty),
            others[0] / (others[1] + penalty),
            len(y) / 2 * np.log((total + 1e-9) / (min(losses) + 1e-9)),
        )


def _linear_residuals(levels: Levels, y: np.ndarray, X: np.ndarray) -> np.ndarray:
    weighted = X.T * levels.weights
    penalty = np.eye(X.shape[1]) * max(X.shape[1], 1)
    return y - X @ np.linalg.solve(weighted @ X + penalty, weighted @ y)


def _slope_effects(levels: Levels, y: np.ndarray, X: np.ndarray) -> list[Effect]:
    def explained(x: np.ndarray) -> float:
        products, squares = (levels.sums(v, slice(None)) for v in (x * y, x * x))
        return float((np.square(products) / (squares + 1)).sum())

    return [levels.effect(y, x) for x in sorted(X.T, key=explained)[-_N_SLOPES:]]


def level_effects(levels: Levels, Y: np.ndarray, numbers: np.ndarray) -> list[Effect]:
    """Return the effects on `Y` that held-out rows confirm, beside numeric columns."""
    X, effects = levels.centred(winsorized(numbers)), []
    for y in levels.centred(winsorized(Y)).T:
        # Strong numeric columns may hide a level's effect, or stand in for it.
        targets = y, _linear_residuals(levels, y, X)
        means = [levels.effect(target) for target in targets]
        best = int(np.argmax([mean.gain for mean in means]))
        sizes = np.sqrt(np.abs(targets[best] - means[best].by_row))
        spread = levels.effect(levels.centred(sizes))
        effects += [effect for effect in (means[best], spread) if effect.gain > 1]
        slopes = _slope_effects(levels, targets[1] - means[1].by_row, X)
        effects += [e for e in slopes if e.gain > 2 + np.log(X.shape[1])]
    return effects
