"""Choose the bandwidths and alpha of a problem on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol

import numpy as np

from ..base import SearchRange, best_bandwidths, robust_mean
from ._expansion import Expansion
from ._problem import Problem, Solver

ALPHAS = 10 ** (np.arange(-21, 37) / 3)
# The held-out nats, in all, that the best of many fits gains on q0 by luck. A fit with
# no more than that is noise, which barely moves the density but spoils its gradient.
_CHANCE_GAIN = 2.5


class ValidationScorer(Protocol):
    """Held-out rows, which give a fit one score a row."""

    def __len__(self) -> int: ...

    def scorer(self, centres: Problem) -> Callable[[Expansion], np.ndarray]: ...


@dataclass(frozen=True)
class Choice:
    bandwidths: np.ndarray
    at: int  # The position of alpha.
    score: float
    is_flat: bool = False  # The kernel added nothing, so `at` says nothing either.


def _scanned(score: Callable[[int], float], size: int) -> int:
    """Return the best of every third index, up to where the fit is q0 alone."""
    tried = list(range(0, min(size, 24), 3))
    while tried[-1] + 3 < size and not _is_flat(score, tried[-2], size):
        tried.append(tried[-1] + 3)
    return max(tried, key=lambda at: round(score(at), 4))


def _is_flat(score: Callable[[int], float], at: int, size: int) -> bool:
    """Whether the score is already that of the largest alpha."""
    return score(at) > -np.inf and abs(score(at) - score(size - 1)) < 5e-3


def peak(score: Callable[[int], float], start: int | None, size: int) -> int:
    """Return the index at which `score` peaks, climbing from `start` or a scan."""
    at = _scanned(score, size) if start is None else start
    while at < size - 1 and score(at) == -np.inf:
        at = min(at + 2, size - 1)
    for step in (2, -2, 1, -1):
        while 0 <= at + step < size and score(at + step) > score(at) + 1e-5:
            at += step
    return at


def best_alpha(
    folds: Sequence[tuple[Problem, ValidationScorer]],
    solver: Callable[[Problem, bool], Solver],
    bandwidths: np.ndarray,
    alphas: np.ndarray,
    start: int | None,
) -> Choice:
    """Return the best of `alphas` for these bandwidths.

    A scan takes one eigendecomposition a fold. A climb from `start` needs so few
    alphas that a Cholesky factorisation for each is cheaper.
    """
    scan = start is None and len(alphas) > 1
    solvers = [solver(rows.with_bandwidths(bandwidths), scan) for rows, _ in folds]
    scorers = [
        validation.scorer(s.centres)
        for s, (_, validation) in zip(solvers, folds, strict=True)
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
    return Choice(
        bandwidths, at, score(at), start is None and _is_flat(score, at, len(alphas))
    )


def best_choice(
    folds: Sequence[tuple[Problem, ValidationScorer]],
    solver: Callable[[Problem, bool], Solver],
    ranges: Sequence[SearchRange],
    alphas: np.ndarray,
    by_column: bool,
    verbose: bool,
) -> Choice:
    """Return the best bandwidths and alpha. Each path is climbed from the best yet."""
    tried: list[Choice] = []

    def score(bandwidths: np.ndarray) -> float:
        best = max(tried, key=lambda choice: choice.score, default=None)
        start = None if best is None or best.is_flat else best.at
        tried.append(best_alpha(folds, solver, bandwidths, alphas, start))
        return tried[-1].score

    best = best_bandwidths(score, ranges, verbose, by_column=by_column)
    if not tried:
        score(best)
    choice = min(tried, key=lambda each: np.abs(np.log(each.bandwidths / best)).sum())
    if len(alphas) == 1:
        return choice
    flat = best_alpha(folds, solver, tried[0].bandwidths, alphas[-1:], 0)
    n_held_out = sum(len(validation) for _, validation in folds)
    if choice.score < flat.score + _CHANCE_GAIN / n_held_out:
        return replace(flat, at=len(alphas) - 1, is_flat=True)
    return choice
