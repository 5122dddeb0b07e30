"""Fit and score one model on one fold."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import clone

from .._tables import take_rows
from .._wrappers import final_estimator
from ..base import fit_weighted

Scorers = dict[str, Callable[..., float]]


class FitArguments(NamedTuple):
    X: Any
    y: Any
    weights: np.ndarray | None
    groups: np.ndarray | None

    def take(self, rows: np.ndarray) -> "FitArguments":
        return FitArguments(
            *(None if part is None else take_rows(part, rows) for part in self)
        )


class FoldResult(NamedTuple):
    seconds: float
    scores: list[float]
    atoms: tuple[float, ...]
    model: Any


def _outcome(
    model: Any, train: FitArguments, test: FitArguments, scorers: Scorers
) -> FoldResult:
    seen, new = train.groups, test.groups
    if seen is not None and new is not None and set(seen.flat) & set(new.flat):
        train = train._replace(groups=None)  # Predictions are not for new groups.
    start = time.perf_counter()
    model = fit_weighted(clone(model), *train)
    seconds = time.perf_counter() - start
    data = (test.X,) if test.y is None else (test.X, test.y)
    weights = {} if test.weights is None else {"sample_weight": test.weights}
    with config_context(enable_metadata_routing=False):
        scores = [float(each(model, *data, **weights)) for each in scorers.values()]
    atoms = tuple(getattr(final_estimator(model), "atoms_", ()))
    return FoldResult(seconds, scores, atoms, model)


def outcome_or_error(
    model: Any,
    rows: FitArguments,
    fold: tuple[np.ndarray, np.ndarray],
    scorers: Scorers,
    keep_model: bool,
) -> FoldResult | str:
    """Return how the model did, or what went wrong."""
    try:
        outcome = _outcome(model, rows.take(fold[0]), rows.take(fold[1]), scorers)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    if np.isnan(outcome.scores).any():
        return "a score is NaN."
    return outcome if keep_model else outcome._replace(model=None)
