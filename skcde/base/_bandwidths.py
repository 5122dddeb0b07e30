"""The search for the bandwidths that raise a held-out score.

Bandwidths move on a lattice of powers of two. Rounding error therefore cannot change
the result, as it would that of a continuous optimiser.
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple
from typing import Literal

import numpy as np

from .._runtime import progress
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
