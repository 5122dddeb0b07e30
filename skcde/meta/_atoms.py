"""The atoms' probabilities in one task: the pooled ones, with their logits shifted.

The shifts are random intercepts. They have a normal prior, whose variance is learnt
from how much the training tasks differ.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from .._data import Dataset
from .._engine import AtomModel
from .._persistence import saved
from ._episodes import MAX_TASKS, MIN_TASKS, effective_weights, rows_of_tasks

_VARIANCES = np.r_[1e-4, 2.0 ** np.arange(-6, 5)]
_MAX_ROWS = 200  # Of each task, when the variance is chosen.
_NEWTON_STEPS = 12


def logit_shifts(
    logits: np.ndarray, counts: np.ndarray, variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each task's most probable shifts, and Laplace's log evidence.

    `logits` and `counts`, a row's weight under its class, are (tasks, rows, classes).
    """
    identity, weights = np.eye(logits.shape[2]), counts.sum(2, keepdims=True)
    shifts = np.zeros((len(logits), len(identity)))
    for _ in range(_NEWTON_STEPS):
        logs = log_softmax(logits + shifts[:, None], axis=2)
        expected = weights * np.exp(logs)
        curvature = expected.sum(1)[..., None] * identity - expected.mT @ np.exp(logs)
        curvature += identity / variance
        slope = (counts - expected).sum(1) - shifts / variance
        step = np.linalg.solve(curvature, slope[..., None])[..., 0]
        shifts += step / np.maximum(np.abs(step).max(1, keepdims=True), 1)
    penalty = np.square(shifts).sum(1) / variance
    volume = np.linalg.slogdet(variance * curvature)[1]
    return shifts, (counts * logs).sum((1, 2)) - (penalty + volume) / 2


@saved("MetaTaskAtoms")
@dataclass(frozen=True)
class TaskAtoms:
    """The `pooled` model of the atoms, and the `variance` of a task's shifts."""

    pooled: AtomModel
    variance: float

    @classmethod
    def of(cls, data: Dataset) -> "TaskAtoms":
        assert data.tasks is not None
        tasks = rows_of_tasks(data.tasks)[:MAX_TASKS]
        if data.groups is None and data.tasks.max() + 1 >= MIN_TASKS:
            data = replace(data, groups=data.tasks)
        pooled = AtomModel.of(data)
        numbers = np.full((len(tasks), min(max(map(len, tasks)), _MAX_ROWS)), -1)
        for padded, rows in zip(numbers, tasks, strict=True):
            padded[: len(rows)] = rows[:_MAX_ROWS]
        logits = pooled.logits(data.X[numbers.ravel()]).reshape(*numbers.shape, -1)
        weights = effective_weights(data.weights[numbers] * (numbers >= 0))
        counts = np.eye(logits.shape[2])[data.atom[numbers]] * weights[..., None]
        evidence = [logit_shifts(logits, counts, v)[1].sum() for v in _VARIANCES]
        return cls(pooled, float(_VARIANCES[np.argmax(evidence)]))

    def given(self, X: np.ndarray, atom: np.ndarray, weights: np.ndarray) -> AtomModel:
        """Return the model of the task with these context rows."""
        if not len(X):
            return self.pooled
        logits = self.pooled.logits(X)
        counts = np.eye(logits.shape[1])[atom] * weights[:, None]
        shifts = logit_shifts(logits[None], counts[None], self.variance)[0]
        return replace(self.pooled, shift=shifts[0])
