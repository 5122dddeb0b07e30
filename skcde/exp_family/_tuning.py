"""Choose the bandwidths and alpha of a problem on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np

from ..base import Axis, best_bandwidths, robust_mean
from ._expansion import Expansion
from ._problem import Problem, Solver

ALPHAS = 10 ** (np.arange(-21, 37) / 3)


class Judge(Protocol):
    """Held-out rows, which give a fit one score a row."""

    def scorer(self, centres: Problem) -> Callable[[Expansion], np.ndarray]: ...


@dataclass(frozen=True)
class Choice:
    bandwidths: np.ndarray
    at: int  # The position of alpha.
    score: float


def peak(score: Callable[[int], float], start: int | None, size: int) -> int:
    """Return the index at which `score` peaks, climbing from `start` or a scan."""
    at = (
        max(range(0, size, 3), key=lambda i: round(score(i), 4))
        if start is None
        else start
    )
    while at < size - 1 and score(at) == -np.inf:
        at = min(at + 2, size - 1)
    for step in (2, -2, 1, -1):
        while 0 <= at + step < size and score(at + step) > score(at) + 1e-5:
            at += step
    return at


def best_alpha(
    folds: Sequence[tuple[Problem, Judge]],
    solver: Callable[[Problem, bool], Solver],
    bandwidths: np.ndarray,
    alphas: np.ndarray,
    start: int | None,
) -> Choice:
    """Return the best of `alphas` for these bandwidths, factorising once a fold."""
    solvers = [
        solver(rows.with_bandwidths(bandwidths), len(alphas) > 1) for rows, _ in folds
    ]
    scorers = [
        judge.scorer(s.centres) for s, (_, judge) in zip(solvers, folds, strict=True)
    ]

    @cache
    def score(at: int) -> float:
        try:
            fits = [each.solve(alphas[at]) for each in solvers]
        except np.linalg.LinAlgError:
            return -np.inf
        logs = [scorer(f) for scorer, f in zip(scorers, fits, strict=True)]
        return float(robust_mean(np.concatenate(logs)))

    at = peak(score, start, len(alphas))
    return Choice(bandwidths, at, score(at))


def best_choice(
    folds: Sequence[tuple[Problem, Judge]],
    solver: Callable[[Problem, bool], Solver],
    axes: Sequence[Axis],
    alphas: np.ndarray,
    by_column: bool,
    verbose: bool,
) -> Choice:
    """Return the best bandwidths and alpha. Each path is climbed from the best yet."""
    tried: list[Choice] = []

    def score(bandwidths: np.ndarray) -> float:
        start = max(tried, key=lambda choice: choice.score).at if tried else None
        tried.append(best_alpha(folds, solver, bandwidths, alphas, start))
        return tried[-1].score

    best = best_bandwidths(score, axes, verbose, by_column=by_column)
    if not tried:
        score(best)
    return min(tried, key=lambda choice: np.abs(np.log(choice.bandwidths / best)).sum())
