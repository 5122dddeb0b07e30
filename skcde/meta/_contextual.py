"""What a task's mean of x says of its level of y (Mundlak 1978).

For instance, a school's mean income predicts a pupil's mark, given the pupil's own.
"""

from dataclasses import dataclass

import numpy as np

from .._learners import LinearRidge, fit_linear_ridge
from .._persistence import saved
from ._episodes import CHANCE_GAIN, MIN_TASKS

_LEAST_CORRELATION = 1e-4


def _shrunk_means(sums: np.ndarray, centre: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return (sums[..., 1:] - sums[..., :1] * centre) / (sums[..., :1] + rows)


@saved("MetaContextualEffect")
@dataclass(frozen=True)
class ContextualEffect:
    """A `line` in the task's mean of x, shrunk as if by `prior_rows` at `centre`."""

    centre: np.ndarray
    prior_rows: np.ndarray
    box: tuple[np.ndarray, np.ndarray]
    line: LinearRidge

    def __call__(self, sums: np.ndarray) -> np.ndarray:
        """Return the shift of the intercept, given sums of (1, x) over some rows."""
        means = _shrunk_means(sums, self.centre, self.prior_rows)
        return self.line(means.clip(*self.box))


def fit_contextual_effect(
    grams: np.ndarray, levels: np.ndarray, weights: np.ndarray
) -> ContextualEffect | None:
    """Return the regression of the tasks' `levels`, if it predicts new tasks.

    `grams` (tasks, 1 + features, 1 + features) are those of each task's (1, x).
    """
    n, sums = grams[:, 0, :1], grams[:, 0]
    if len(n) < MIN_TASKS or n.max() < 2:
        return None
    means = sums[:, 1:] / n
    squares = np.diagonal(grams, axis1=1, axis2=2)[:, 1:] - n * means**2
    within = squares.sum(0).clip(0) / (n - 1).sum()
    between = means.var(0, ddof=1) - within * np.mean(1 / n)
    centre = means.mean(0)
    rows = within / np.maximum(between, _LEAST_CORRELATION * within + 1e-300)
    X, weights = _shrunk_means(sums, centre, rows), weights / weights.mean()
    line, fitted = fit_linear_ridge(X, levels, weights, None)
    errors = weights @ np.square(levels - fitted)
    if errors >= weights @ np.square(levels) * np.exp(-2 * CHANCE_GAIN / len(n)):
        return None
    return ContextualEffect(centre, rows, (X.min(0), X.max(0)), line)
