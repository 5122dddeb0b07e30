"""What the folds' models say of the rows that they did not see."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._data import Folds
from .._runtime import progress
from ..metrics import pit_values
from ._problem import Problem

_REPEATS = 3


def _tests(problem: Problem, folds: Folds) -> Iterator[tuple[Any, Any, Any]]:
    for _, test in folds:
        y = problem.y.iloc[test]
        weights = None if problem.weights is None else problem.weights[y.index]
        yield problem.X.loc[y.index], y, weights


def held_out_rows(problem: Problem, folds: Folds, models: list[Any]) -> pd.DataFrame:
    """Return each tested row's fold, observed value, predicted mean and PIT value."""
    parts = []
    for k, (X, y, _) in enumerate(_tests(problem, folds)):
        dist = models[k].predict_distribution(X)
        columns = {"fold": k, "observed": y, "predicted": dist.mean()}
        parts.append(
            pd.DataFrame(columns | {"pit": pit_values(y, dist, random_state=0)})
        )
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
