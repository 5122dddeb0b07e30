"""What happens beyond the range of x, where no member has seen a row.

The members are asked about the nearest point of the training box. From there the
location goes on along as much of a column's linear trend as held on the far folds, and
the spread grows with what is not known of that slope.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._persistence import saved
from ._far_folds import HELD_OUT_SHARE, Trial

# The shares of a line's slope that may hold beyond the range, and their prior.
_SHARES, _PRIOR = np.linspace(0, 1, 5), np.array([0.55, 0.07, 0.07, 0.07, 0.24])
_FOLD_ROWS = 30  # The rows of a fold err alike, and count as no more than these.


@saved("Trend")
@dataclass(frozen=True)
class Trend:
    """Arrays of shape (2, columns), for below the box and above it.

    `drifts` are the slopes' standard deviations, in units of the noise. A slope is
    followed no farther than its `reach`.
    """

    box: np.ndarray
    slopes: np.ndarray
    drifts: np.ndarray
    reaches: np.ndarray | None = None

    @classmethod
    def flat(cls, X: np.ndarray) -> "Trend":
        return cls(np.stack([X.min(0), X.max(0)]), *np.zeros((3, 2, X.shape[1])))

    def __call__(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's shift from the box, and the log of its spread's growth."""
        excess = X - X.clip(*self.box)
        sides = (excess > 0).astype(np.intp), np.arange(X.shape[1])
        if self.reaches is not None:
            excess = excess.clip(-self.reaches[0], self.reaches[1])
        drift = np.square(excess * self.drifts[sides]).sum(1)
        return np.vecdot(excess, self.slopes[sides]), np.log1p(drift) / 2


def regressor_trend(X: np.ndarray) -> Trend:
    """Return the trend round a user's regressor: no slope, but a line's error."""
    flat, drifts = Trend.flat(X), np.maximum(len(X) * X.var(0), 1) ** -0.5
    return Trend(flat.box, flat.slopes, np.stack([drifts, drifts]))


def _evidence(trial: Trial, y: np.ndarray) -> np.ndarray:
    """Return the log-likelihood of each of `_SHARES`, under Laplace errors.

    The Fisher information about the share follows them.
    """
    held_out = y[trial.fold.test] - _SHARES[:, None] * trial.shift
    sizes = [np.abs(held_out - base).mean(1) for base in (trial.flat, trial.line)]
    least, n = np.min(sizes, axis=0) + 1e-12, min(len(trial.shift), _FOLD_ROWS)
    return np.append(
        -n * np.log(least), n * np.mean(np.square(trial.shift / least.min()))
    )


class Held(NamedTuple):
    """The likeliest share of a slope, its error, and its odds against no trend."""

    share: float
    error: float
    odds: float


def held_share(trials: list[Trial], y: np.ndarray, way: int | None, side: int) -> Held:
    """Return what held of a column's slope beyond one end. The other counts half.

    With no `way`, it is that of a column without folds of its own.
    """
    logs, information = np.log(_PRIOR), 4.0  # That of a share which is 0 or 1.
    for end in 0, 1:
        own = [
            t
            for t in trials
            if t.fold.side == end and t.fold.way >= 0 and way in (None, t.fold.way)
        ]
        if own:
            each = np.mean([_evidence(t, y) for t in own], 0) / (1 + (end != side))
            logs, information = logs + each[:-1], information + each[-1]
    odds = np.exp(min(logs.max() - logs[0], 50))
    return Held(_SHARES[logs.argmax()], information**-0.5, odds)


def fit_trend(
    trials: list[Trial],
    y: np.ndarray,
    X: np.ndarray,
    slopes: np.ndarray,
    columns: np.ndarray,
    noise: float,
) -> Trend:
    """Return the trend of a line with these `slopes`. `columns` are the novelty's."""
    trend, ways = Trend.flat(X), {trial.fold.way for trial in trials}
    variances = np.var(y - X @ slopes) / np.maximum(len(X) * X.var(0), 1e-9)
    is_clear = np.square(slopes) > 4 * variances
    assert trend.reaches is not None
    for side, level in enumerate([HELD_OUT_SHARE, 1 - HELD_OUT_SHARE]):
        each = np.tile(held_share(trials, y, None, side), (len(slopes), 1))
        for way in ways & set(range(len(columns))):
            each[columns[way]] = held_share(trials, y, way, side)
        share, error, odds = each.T
        trend.slopes[side] = share * is_clear * slopes
        drifts = np.sqrt(np.square(error * slopes) + variances) / noise
        trend.drifts[side] = share * is_clear * drifts
        # As far again as the folds went, and farther the better the odds.
        tested = np.abs(trend.box[side] - np.quantile(X, level, axis=0))
        tested = np.maximum(tested, np.ptp(X, axis=0) / 8)
        trend.reaches[side] = tested * np.maximum(odds / 10, 1)
    return trend
