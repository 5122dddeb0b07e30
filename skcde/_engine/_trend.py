"""What happens beyond the range of x, where no member has seen a row.

The members are asked about the nearest point of the training box. From there the
location goes on along as much of a column's linear trend as held on the far folds, and
the spread grows with what is not known of that slope.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from .._persistence import saved
from ._far_folds import Trial

# The shares of a line's slope that may hold beyond the range, and their prior.
_SHARES, _PRIOR = np.linspace(0, 1, 5), np.array([0.4, 0.05, 0.05, 0.05, 0.45])
_FOLD_ROWS = 30  # The rows of a fold err alike, and count as no more than these.


@saved("Trend")
@dataclass(frozen=True)
class Trend:
    """Arrays of shape (2, columns), for below the box and above it.

    `drifts` are the slopes' standard deviations, in units of the noise.
    """

    box: np.ndarray
    slopes: np.ndarray
    drifts: np.ndarray

    @classmethod
    def flat(cls, X: np.ndarray) -> "Trend":
        return cls(np.stack([X.min(0), X.max(0)]), *np.zeros((2, 2, X.shape[1])))

    def __call__(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's shift from the box, and the log of its spread's growth."""
        excess = X - X.clip(*self.box)
        sides = (excess > 0).astype(np.intp), np.arange(X.shape[1])
        drift = np.square(excess * self.drifts[sides]).sum(1)
        return np.vecdot(excess, self.slopes[sides]), np.log1p(drift) / 2


def _evidence(trial: Trial, y: np.ndarray) -> np.ndarray:
    """Return the log-likelihood of each of `_SHARES`, under Laplace errors."""
    held_out = y[trial.fold.test] - _SHARES[:, None] * trial.shift
    sizes = [np.abs(held_out - base).mean(1) for base in (trial.flat, trial.line)]
    return -min(len(trial.shift), _FOLD_ROWS) * np.log(np.min(sizes, axis=0) + 1e-12)


def held_share(
    trials: list[Trial], y: np.ndarray, way: int | None, side: int
) -> tuple[float, float]:
    """Return the likeliest share of a column's slope beyond one end, and its error.

    The other end counts half. With no `way`, it is that of a column without folds.
    """
    logs = np.log(_PRIOR)
    for end in 0, 1:
        own = [
            t
            for t in trials
            if t.fold.side == end and t.fold.way >= 0 and way in (None, t.fold.way)
        ]
        if own:
            logs = logs + np.mean([_evidence(t, y) for t in own], 0) / (
                1 + (end != side)
            )
    best = _SHARES[logs.argmax()]
    return best, np.sqrt(softmax(logs) @ np.square(_SHARES - best))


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
    for side in 0, 1:
        shares = np.tile(held_share(trials, y, None, side), (len(slopes), 1))
        for way in ways & set(range(len(columns))):
            shares[columns[way]] = held_share(trials, y, way, side)
        trend.slopes[side] = shares[:, 0] * slopes * is_clear
        errors = np.square(shares[:, 1] * slopes) + shares[:, 0] ** 2 * variances
        trend.drifts[side] = np.sqrt(errors) * is_clear / noise
    return trend
