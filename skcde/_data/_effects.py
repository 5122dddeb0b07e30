"""Target encoding: what each level of a category does to the mean, spread and slopes.

An effect is a ridge regression within each level. Held-out rows choose its penalty, and
say whether it is worth a column at all.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ._folds import Folds
from ._scaling import winsorized

_PENALTIES = 4.0 ** np.arange(-4, 5)  # In rows.
_N_SLOPES = 3  # The columns whose slopes differ most are tried.

#: Values (rows,) that were computed from the given rows alone.
Values = Callable[[np.ndarray | slice], np.ndarray]


class Effect(NamedTuple):
    """Its value in each level, and in each row as the other folds estimate it."""

    by_level: np.ndarray
    by_row: np.ndarray
    gain: float  # Held-out nats, under normal errors.
    penalty: float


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

    def residuals(self, y: np.ndarray, penalty: float) -> Values:
        """Return `y` less the shrunken mean of its level's other rows."""

        def within(rows: np.ndarray | slice) -> np.ndarray:
            totals, counts = (
                self.sums(v, rows)[self.of_row] - self.weights * v
                for v in (y, 1 + 0 * y)
            )
            return y - totals / (counts.clip(0) + penalty)

        return within

    def effect(self, values: Values, x: np.ndarray | float = 1.0) -> Effect:
        """Return each level's slope of the `values` on `x`: by default, their mean.

        A row's own y must not reach its code, even through another row's residual.
        """
        y = values(slice(None))
        terms, others = (x * y, x * x + 0 * y), np.zeros((2, len(y)))
        for train, held_out in self.folds:
            for out, term in zip(others, (x * values(train), terms[1]), strict=True):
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
            penalty,
        )


def _linear_residuals(levels: Levels, y: np.ndarray, X: np.ndarray) -> np.ndarray:
    weighted = X.T * levels.weights
    penalty = np.eye(X.shape[1]) * max(X.shape[1], 1)
    return y - X @ np.linalg.solve(weighted @ X + penalty, weighted @ y)


def _mean_effect(levels: Levels, y: np.ndarray) -> Effect:
    return levels.effect(lambda rows: y)


def _spread_effect(levels: Levels, residuals: Values) -> Effect:
    def sizes(rows: np.ndarray | slice) -> np.ndarray:
        roots = np.sqrt(np.abs(residuals(rows)))
        return roots - np.average(roots[rows], weights=levels.weights[rows])

    return levels.effect(sizes)


def _slope_effects(levels: Levels, residuals: Values, X: np.ndarray) -> list[Effect]:
    y = residuals(slice(None))

    def explained(x: np.ndarray) -> float:
        products, squares = (levels.sums(v, slice(None)) for v in (x * y, x * x))
        return float((np.square(products) / (squares + 1)).sum())

    columns = sorted(X.T, key=explained)[-_N_SLOPES:]
    return [levels.effect(residuals, x) for x in columns]


def level_effects(levels: Levels, Y: np.ndarray, numbers: np.ndarray) -> list[Effect]:
    """Return the effects on `Y` that held-out rows confirm, beside numeric columns."""
    X, effects = levels.centred(winsorized(numbers)), []
    for y in levels.centred(winsorized(Y)).T:
        # Strong numeric columns may hide a level's effect, or stand in for it.
        targets = y, _linear_residuals(levels, y, X)
        means = [_mean_effect(levels, target) for target in targets]
        residuals = [
            levels.residuals(target, mean.penalty)
            for target, mean in zip(targets, means, strict=True)
        ]
        best = int(np.argmax([mean.gain for mean in means]))
        spread = _spread_effect(levels, residuals[best])
        effects += [effect for effect in (means[best], spread) if effect.gain > 1]
        slopes = _slope_effects(levels, residuals[1], X)
        effects += [e for e in slopes if e.gain > 2 + np.log(X.shape[1])]
    return effects
