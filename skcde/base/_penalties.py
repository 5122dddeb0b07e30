"""The search for a penalty along its path, at each setting of the bandwidths."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .._runtime import parallel_map
from ._bandwidths import Depth, best_bandwidths
from ._tuning import SearchRange

_FLAT = 5e-3  # Nats per row within which a fit equals that of the largest penalty.
_HOPELESS = 0.3  # Nats per row below the best, at which a scan of penalties stops.
_LOOK_AHEAD = 4  # Steps at its last slope that a climb may need to reach its rival.
_MIN_THREADED_UNKNOWNS = 200  # Smaller solves spend their time holding the GIL.

T = TypeVar("T")
R = TypeVar("R")


def map_folds(
    function: Callable[[T], R], items: Sequence[T], n_unknowns: int
) -> list[R]:
    """Return ``function(item)`` for each item, side by side if the solves are large."""
    if n_unknowns < _MIN_THREADED_UNKNOWNS:
        return [function(item) for item in items]
    return parallel_map(function, items)


class PenaltyPath(ABC):
    """The fits to some folds at one setting of the bandwidths, for any penalty."""

    #: Whether `slopes` is implemented.
    has_slopes = False

    @abstractmethod
    def score(self, alpha: float) -> float:
        """Return the held-out score per row, or raise LinAlgError."""

    def slopes(self, alpha: float) -> np.ndarray:
        """Return the score's gradient in the log bandwidths of the first range."""
        raise NotImplementedError


@dataclass(frozen=True)
class Choice:
    """Bandwidths, the position of the penalty in its grid, and their score."""

    bandwidths: np.ndarray
    at: int
    score: float
    is_flat: bool = False  # The largest penalty is as good, so `at` says nothing.


def _is_flat(score: Callable[[int], float], at: int, last: int) -> bool:
    return score(at) > -np.inf and abs(score(at) - score(last)) < _FLAT


def _scanned(score: Callable[[int], float], middle: int, last: int) -> int:
    """Return the best of every third index, outwards until the rest are hopeless."""
    tried = [middle]
    for step in -3, 3:
        at = middle
        while 0 <= at + step <= last:
            is_hopeless = score(at) < max(map(score, tried)) - _HOPELESS
            if is_hopeless or (step > 0 and _is_flat(score, at, last)):
                break
            at += step
            tried.append(at)
    return max(sorted(tried), key=lambda at: round(score(at), 4))


def best_penalty(
    path: PenaltyPath,
    bandwidths: np.ndarray,
    alphas: np.ndarray,
    start: int | None = None,
    strides: Sequence[int] = (2, 1),
    rival: float = -np.inf,
) -> Choice:
    """Return the best of the rising `alphas`, by a climb from `start` or a scan.

    A negative stride tries smaller penalties first. The climb ends early once its
    slope is too gentle to reach the `rival` score.
    """

    seen: dict[int, float] = {}

    def score(at: int) -> float:
        if at not in seen:
            try:
                value = path.score(alphas[at])
            except np.linalg.LinAlgError:
                value = -np.inf
            seen[at] = value if np.isfinite(value) else -np.inf
        return seen[at]

    last = len(alphas) - 1
    middle = min(int(np.searchsorted(alphas, 0.99)), last)
    at = _scanned(score, middle, last) if start is None else start
    while at < last and score(at) == -np.inf:
        at = min(at + 2, last)

    def is_promising(origin: int, step: int) -> bool:
        """Whether the climb may pay, judging by the step behind it."""
        behind = at - step
        if behind not in seen or score(behind) == -np.inf:
            return True
        reach = _LOOK_AHEAD if at != origin else 1.5
        return score(at) + reach * (score(at) - score(behind)) > rival

    for stride in strides:
        for step in stride, -stride:
            origin = at
            while 0 <= at + step <= last and is_promising(origin, step):
                if not score(at + step) > score(at) + 1e-5:
                    break
                at += step
            if at != origin:
                break
    is_flat = start is None and last > 0 and _is_flat(score, at, last)
    return Choice(bandwidths, at, float(score(at)), is_flat)


def best_choice(
    path_at: Callable[[np.ndarray], PenaltyPath],
    ranges: Sequence[SearchRange],
    alphas: np.ndarray,
    verbose: bool = False,
    depth: Depth = "full",
    give_up_below: float = -np.inf,
    first_at: int | None = None,
) -> Choice:
    """Return the best bandwidths and penalty.

    The first bandwidths get a scan of `alphas`, or a climb from `first_at`, and later
    ones a climb from the best yet. A first score under `give_up_below` ends the search.
    """
    start = np.concatenate([each.first for each in ranges])
    best_path = path_at(start)
    best = best_penalty(best_path, start, alphas, first_at)
    tried = [best]
    if best.score < give_up_below:
        return best

    def nearest(bandwidths: np.ndarray) -> Choice:
        return min(tried, key=lambda c: np.abs(np.log(c.bandwidths / bandwidths)).sum())

    def score(bandwidths: np.ndarray) -> float:
        nonlocal best, best_path
        if np.array_equal(bandwidths, start):
            return tried[0].score
        change = np.log(bandwidths / best.bandwidths)
        stride = 2 if max(abs(change[-1]), np.abs(change).mean()) > 0.5 else 1
        stride *= -1 if change.sum() > 0 else 1  # Wider kernels need less penalty.
        path, at = path_at(bandwidths), None if best.is_flat else best.at
        opposite = nearest(best.bandwidths * np.exp(2 * change))
        is_between = np.allclose(
            opposite.bandwidths * best.bandwidths, bandwidths**2, atol=0
        )
        if at is not None and is_between and not opposite.is_flat:
            at = (at + opposite.at + (stride > 0)) // 2
        tried.append(best_penalty(path, bandwidths, alphas, at, [stride], best.score))
        if tried[-1].score > best.score:
            best, best_path = tried[-1], path
        return tried[-1].score

    def path_of(choice: Choice) -> PenaltyPath:
        return best_path if choice is best else path_at(choice.bandwidths)

    def slopes(bandwidths: np.ndarray) -> np.ndarray:
        choice = nearest(bandwidths)
        if choice.score == -np.inf:
            return np.zeros(len(ranges[0].start))
        return path_of(choice).slopes(alphas[choice.at])

    guide = slopes if best_path.has_slopes else None
    choice = nearest(best_bandwidths(score, ranges, verbose, depth, guide))
    if choice.is_flat or choice is tried[0] or len(alphas) == 1:
        return choice
    return best_penalty(path_of(choice), choice.bandwidths, alphas, choice.at, [1])
