"""What the folds' models say of the rows that they did not see."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._data import Folds
from .._runtime import progress
from ..distributions import Distribution
from ..metrics import pit_values
from ._problem import Problem

_REPEATS = 3


def _tests(problem: Problem, folds: Folds) -> Iterator[tuple[Any, Any, Any]]:
    for _, test in folds:
        y = problem.y.iloc[test]
        weights = None if problem.weights is None else problem.weights[y.index]
        yield problem.X.loc[y.index], y, weights


def _pit_values(y: pd.Series, dist: Distribution) -> np.ndarray:
    """Each fold has its own seed, or all would share their draws within the steps."""
    return pit_values(y, dist, random_state=int(y.index[0]))


def are_covered(levels: Any, coverage: float) -> Any:
    """Return which PIT values are in the central interval of that `coverage`."""
    return abs(levels - 0.5) <= coverage / 2


def coverage(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Return the share of y in its central 90%, with part of a step at either end."""
    levels = _pit_values(y, model.predict_distribution(X))
    return float(np.average(are_covered(levels, 0.9), weights=sample_weight))


def held_out_rows(problem: Problem, folds: Folds, models: list[Any]) -> pd.DataFrame:
    """Return each tested row's fold, observed value, mean, variance and PIT value."""
    parts = []
    for k, (X, y, _) in enumerate(_tests(problem, folds)):
        dist = models[k].predict_distribution(X)
        columns = {"fold": k, "observed": y, "predicted": dist.mean()}
        columns |= {"variance": dist.std() ** 2, "pit": _pit_values(y, dist)}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts)


def importances(problem: Problem, folds: Folds, models: list[Any]) -> pd.DataFrame:
    """Return the log-likelihood lost by shuffling each column: its mean and error.

    A shuffled cell comes from any row, since a later block's dates hardly differ.
    """
    rng, losses = np.random.default_rng(0), {}
    tests = list(zip(models, _tests(problem, folds), strict=True))
    scores = [model.score(X, y, sample_weight=w) for model, (X, y, w) in tests]
    for name in progress(list(problem.X), "Shuffling columns", True):
        cells, shuffled = problem.X[name][problem.y.index], []
        for model, (X, y, w) in tests:
            X, y = pd.concat([X] * _REPEATS), np.tile(y, _REPEATS)
            w = None if w is None else np.tile(w, _REPEATS)
            X[name] = cells.array[np.resize(rng.permutation(len(cells)), len(X))]
            shuffled.append(model.score(X, y, sample_weight=w))
        losses[name] = np.subtract(scores, shuffled)
    table = pd.DataFrame(losses).agg(["mean", "sem"]).T
    return table.sort_values("mean", ascending=False)
