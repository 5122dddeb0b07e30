"""The search for the bandwidths and the penalty that raise a held-out score.

Bandwidths move on a lattice of powers of two. Rounding error therefore cannot change
the result, as it would that of a continuous optimiser.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Literal, TypeVar

import numpy as np

from .._runtime import parallel_map, progress
from ._tuning import SearchRange

# The nats per row that a move must gain. A single column must gain more than a whole
# range, because many small moves would fit noise. Tuned on the manual's tables.
_COARSE_GAIN, _FINE_GAIN, _COLUMN_GAIN = 3e-3, 1e-3, 4e-3
_MAX_COLUMNS = 24  # Without slopes, more columns than this share one factor.
_MAX_SLOPE_STEPS, _MAX_NARROWED, _MAX_WIDENED = 5, 8, 2
_CLEAR_PEAK = 0.3  # Nats per row above both neighbours.

#: How far a search goes. "rescale" keeps the columns' proportions, which suits a start
#: from a similar model. "polish" makes only small moves.
Depth = Literal["full", "rescale", "polish"]

_FLAT = 5e-3  # Nats per row within which a fit equals that of the largest penalty.
_HOPELESS = 0.3  # Nats per row below the best, at which a scan of penalties stops.
_LOOK_AHEAD = 4  # Steps at its last slope that a climb may need to reach its rival.
_MIN_THREADED_UNKNOWNS = 200  # Smaller solves spend their time holding the GIL.

T = TypeVar("T")
R = TypeVar("R")


class _CoordinateSearch:
    """The best bandwidths yet, and the moves that may improve them."""

    def __init__(
        self, score: Callable[[np.ndarray], float], ranges: Sequence[SearchRange]
    ) -> None:
        parts = zip(*map(astuple, ranges), strict=True)
        start, self.low, self.high = map(np.concatenate, parts)
        self.best = np.clip(start, self.low, self.high)
        self._score = score
        self._seen: dict[bytes, float] = {}

    @staticmethod
    def _key(values: np.ndarray) -> bytes:
        return (np.round(np.log(values), 6) + 0.0).tobytes()

    def score(self, values: np.ndarray) -> float:
        key = self._key(values)
        if key not in self._seen:
            self._seen[key] = self._score(values)
        return self._seen[key]

    def _moved(self, columns: np.ndarray, factor: float | np.ndarray) -> np.ndarray:
        trial = self.best.copy()
        trial[columns] *= factor
        return np.clip(trial, self.low, self.high)

    def _accept(self, trial: np.ndarray, gain: float) -> bool:
        if self._key(trial) == self._key(self.best):
            return False
        is_better = self.score(self.best) + gain < self.score(trial)
        if is_better:
            self.best = trial
        return is_better

    def _drops(self, columns: np.ndarray, factor: float | np.ndarray) -> list[float]:
        """Return how much lower the score was at either move, or 0 if it is untried."""
        keys = [self._key(self._moved(columns, step)) for step in (factor, 1 / factor)]
        return [
            self.score(self.best) - self._seen[key] if key in self._seen else 0.0
            for key in keys
        ]

    def leap(self, columns: np.ndarray) -> None:
        """Try long moves, which cross a dip, unless the peak stands out already."""
        if min(self._drops(columns, 2.0)) < _CLEAR_PEAK:
            self.scale(columns, 4.0, _COARSE_GAIN)

    def scale(
        self, columns: np.ndarray, factor: float | np.ndarray, gain: float
    ) -> None:
        """Multiply or divide `columns` by `factor`, for as long as that gains."""
        steps = [factor, 1 / factor]
        up, down = self._drops(columns, factor**2)
        if up > 0 and down > 0:
            # The peak is bracketed: it lies towards the higher side, and may be flat.
            if max(up, down) < 8 * gain:
                return
            steps = steps[:1] if up < down else steps[1:]
        for step in steps:
            origin = self.best
            while self._accept(self._moved(columns, step), gain):
                pass
            if self.best is not origin:
                return

    def narrow(self, columns: np.ndarray, gradient: np.ndarray) -> None:
        """Try quartering the `columns` that slope most that way, one at a time.

        Slopes alone stop at a dip, which often lies before a much narrower peak.
        """
        for column in np.argsort(gradient.round(8), kind="stable")[:_MAX_NARROWED]:
            # The others widen a little, since the kernel's volume is about right.
            factors = np.full(len(columns), 4 ** (1 / max(len(columns), 4)))
            factors[column] = 0.25
            self._accept(self._moved(columns, factors), _FINE_GAIN)

    def widen(self, columns: np.ndarray, gradient: np.ndarray) -> None:
        """Try all but dropping the `columns` that slope least towards narrowing."""
        order = np.argsort(-gradient.round(8), kind="stable")[:_MAX_WIDENED]
        for column in columns[order, None]:
            self._accept(self._moved(column, 8.0), _FINE_GAIN)

    def follow(
        self, columns: np.ndarray, slopes: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """Move all of `columns` at once, each uphill by a step of its own.

        A step is halved when its slope changes sign (Riedmiller and Braun 1993).
        """
        steps, gradient = np.full(len(columns), np.log(2)), slopes(self.best)
        for _ in range(_MAX_SLOPE_STEPS):
            wanted = self._moved(columns, np.exp(np.sign(gradient) * steps))
            moves = np.log(wanted / self.best)[columns]
            is_worth_it = gradient * moves > _COLUMN_GAIN
            if not is_worth_it.any():
                return
            trial = self._moved(columns, np.exp(moves * is_worth_it))
            if self._accept(trial, _FINE_GAIN * np.sqrt(is_worth_it.sum())):
                before, gradient = gradient, slopes(self.best)
                steps[is_worth_it & (before * gradient < 0)] /= 2
            elif steps[is_worth_it].max() < 0.5:
                return
            else:
                steps[is_worth_it] /= 2


def best_bandwidths(
    score: Callable[[np.ndarray], float],
    ranges: Sequence[SearchRange],
    verbose: bool = False,
    depth: Depth = "full",
    slopes: Callable[[np.ndarray], np.ndarray] | None = None,
) -> np.ndarray:
    """Return the ranges' bandwidths, joined, that raise `score` by coordinate search.

    All are scaled, then whole ranges, then single columns, then ranges more finely.
    `slopes` is the score's gradient in the first range's log bandwidths. With it, those
    columns move together, in a number of steps that does not grow with them.
    """
    search = _CoordinateSearch(score, ranges)
    start, everything = search.best, np.arange(len(search.best))
    whole = np.split(everything, np.cumsum([len(r.start) for r in ranges])[:-1])

    def scale(groups: Sequence[np.ndarray], factor: float, gain: float) -> None:
        for group in groups:
            search.scale(group, factor, gain)

    def probe_columns(probe: Callable[[np.ndarray, np.ndarray], None]) -> None:
        if slopes is not None and len(whole[0]) > 1 and ranges[0].is_free:
            probe(whole[0], slopes(search.best))

    def move_columns() -> None:
        for group, limits in zip(whole, ranges, strict=True):
            if len(group) == 1 or not limits.is_free:
                continue
            if slopes is not None and group is whole[0]:
                search.follow(group, slopes)
            elif len(group) == 2 and len(whole) == 1:  # They have just one proportion.
                search.scale(group, np.sqrt([2, 0.5]), _COLUMN_GAIN)
            elif len(group) <= _MAX_COLUMNS:
                scale(list(group[:, None]), 2.0, _COLUMN_GAIN)

    def move_columns_again() -> None:
        """Repeat `move_columns`, if any proportions have changed."""
        change = np.log(search.best / start)
        if any(np.ptp(change[group]) > 1e-6 for group in whole):
            move_columns()

    def scale_coarsely() -> None:
        scale([everything, *whole], 2.0, _COARSE_GAIN)

    def scale_finely() -> None:
        scale(whole, 2**0.5, _FINE_GAIN)

    stages: dict[Depth, list[Callable[[], None]]] = {
        "full": [
            scale_coarsely,
            lambda: search.leap(whole[-1]),
            scale_coarsely,
            lambda: probe_columns(search.narrow),
            move_columns,
            scale_finely,
            move_columns_again,
            lambda: probe_columns(search.widen),
            lambda: scale(whole[-1:], 2**0.25, _FINE_GAIN),
        ],
        "rescale": [lambda: scale(whole[-1:], 2.0, _COARSE_GAIN), scale_finely],
        "polish": [move_columns, scale_finely],
    }
    for stage in progress(stages[depth], "Tuning", verbose):
        stage()
    return search.best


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
