"""A rate per unit of exposure, as a function of x.

Its log is a line, then a curve in each column, then a kernel's surface, and a forest
corrects the result. Each stage starts from the last, and held-out rows weigh them.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from .._data import Compression, Folds
from .._learners import NystromFeatures, RankBasis, fit_forest, fit_linear_ridge
from .._persistence import saved
from .._runtime import row_blocks, spread_map

_MAX_STEPS, _SETTLED, _MAX_MOVE = 12, 0.01, 2.0
_MAX_ROWS, _MAX_CURVED, _N_CENTRES = 30_000, 30, 100  # Of the stages after the line.
_EVENTS_PER_LEAF = 15
_STAGE_PRICE = 1.5  # In nats, for all the weight.


class Accruals(NamedTuple):
    """Rows whose `y` has the mean rate * `exposure`, and a variance in proportion.

    Of the `kind` "any", y only says whether a Poisson count was above 0. The variance
    of "sizes" goes with the square of their mean.
    """

    X: np.ndarray
    y: np.ndarray
    exposure: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    kind: str = "counts"

    def take(self, rows: Any) -> "Accruals":
        parts: list[Any] = [a[rows] if isinstance(a, np.ndarray) else a for a in self]
        return Accruals(*parts)

    def slopes(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the losses at these log rates, their slopes, and the information."""
        mean = self.exposure * np.exp(logs.clip(-200, 200))
        if self.kind == "counts":
            terms = mean - self.y * logs, mean - self.y, mean
        elif self.kind == "sizes":
            terms = self.y / mean + logs, 1 - self.y / mean, np.ones(len(mean))
        else:
            mean = mean.clip(1e-100, 30)
            chance = -np.expm1(-mean)
            losses = np.where(self.y > 0, -np.log(chance), mean)
            terms = losses, mean * (1 - self.y / chance), mean**2 / np.expm1(mean)
        losses, slopes, information = (self.weights * term for term in terms)
        return losses, slopes, information + 1e-12 * information.max()


@saved("RateCurves")
@dataclass(frozen=True)
class _Curves:
    columns: np.ndarray
    basis: RankBasis

    def __call__(self, U: np.ndarray) -> np.ndarray:
        ramps = self.basis(U[:, self.columns])[..., 2:]
        return np.hstack([U / 10, *ramps])


@saved("RateStages")
@dataclass(frozen=True)
class RateStages:
    """A `level`, then `lines` of the `features` of X or of its `evened` columns."""

    level: float
    evened: Compression
    features: list[Any]
    lines: list[Any]
    forest: Any

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the log rates (rows, stages) after each."""
        blocks = row_blocks(len(X), 40 * X.shape[1] + 400)
        none = np.empty((0, len(self.lines) + 2))
        return np.vstack([none, *(self._of_block(X[block]) for block in blocks)])

    def _of_block(self, X: np.ndarray) -> np.ndarray:
        U, logs = self.evened(X), [np.full(len(X), self.level)]
        for features, line in zip(self.features, self.lines, strict=True):
            logs.append(logs[-1] + line(U if features is None else features(U)))
        rises = self.forest.predict_per_tree(U).mean(1)
        return np.column_stack([*logs, logs[-1] + np.log1p(rises.clip(-0.8))])


def _fisher_scoring(rows: Accruals, logs: np.ndarray, F: np.ndarray) -> Any:
    """Return the line in `F` to add to `logs`, by penalised Fisher scoring."""
    added = np.zeros(len(F))
    for _ in range(_MAX_STEPS):
        _, slopes, information = rows.slopes(logs + added)
        weights = information / information.mean()
        targets = added - slopes / information
        line = fit_linear_ridge(F, targets, weights, rows.groups)[0]
        moves = line(F) - added
        added += moves.clip(-_MAX_MOVE, _MAX_MOVE)
        if weights @ np.square(moves) < _SETTLED**2 * len(F):
            break
    return line


def _level(rows: Accruals, logs: np.ndarray) -> float:
    """Return the likeliest constant to add to `logs`."""
    level = np.log(
        rows.weights @ rows.y / (rows.weights @ (rows.exposure * np.exp(logs))) + 1e-30
    )
    for _ in range(_MAX_STEPS):
        _, slopes, information = rows.slopes(logs + level)
        level -= np.clip(slopes.sum() / information.sum(), -1, 1)
    return float(level)


def _fit_stages(
    rows: Accruals, evened: Compression, features: list[Any], seed: int
) -> RateStages:
    level, U, lines = _level(rows, np.zeros(len(rows.y))), evened(rows.X), []
    logs = np.full(len(U), level)
    for each in features:
        lines.append(_fisher_scoring(rows, logs, F := U if each is None else each(U)))
        logs = logs + lines[-1](F)
        rows, U, logs = rows.take(slice(_MAX_ROWS)), U[:_MAX_ROWS], logs[:_MAX_ROWS]
    _, slopes, information = rows.slopes(logs)
    noise = np.square(slopes).sum() / information.sum() / information.mean()
    forest = fit_forest(
        U,
        (-slopes / information).clip(max=np.quantile(-slopes / information, 0.999)),
        information / information.mean(),
        rows.groups,
        np.random.RandomState(seed),
        n_pairs=20,
        min_leaf=int(np.clip(_EVENTS_PER_LEAF * noise, 3, max(len(U) / 10, 3))),
        n_out_of_fold=0,
    )[0]
    return RateStages(level, evened, features, lines, forest)


def _stage_weights(rows: Accruals, table: np.ndarray) -> np.ndarray:
    """Return the weights of held-out log rates. A later stage must earn its own."""
    _, slopes, information = rows.slopes(table[:, 1])
    dispersion = np.square(slopes).sum() / information.sum() + 1e-12
    prices = _STAGE_PRICE * np.arange(table.shape[1])

    def objective(logits: np.ndarray) -> tuple[float, np.ndarray]:
        shares = softmax(logits)
        losses, slopes, _ = rows.slopes(table @ shares)
        by_shares = slopes @ table / dispersion + prices
        value = losses.sum() / dispersion + prices @ shares
        return value, shares * (by_shares - shares @ by_shares)

    start = np.zeros(table.shape[1])
    return softmax(
        minimize(objective, start, jac=True, bounds=[(-9, 9)] * len(start)).x
    )


@saved("Rate")
@dataclass(frozen=True)
class Rate:
    """A rate stays as it was at the `box` of x, and its log within `limits`."""

    stages: RateStages
    weights: np.ndarray
    box: np.ndarray
    limits: np.ndarray
    level: float = 0.0

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the log rates (rows,)."""
        logs = (self.stages(X.clip(*self.box)) @ self.weights).clip(*self.limits)
        return logs + self.level


def fit_rate(rows: Accruals, folds: Folds, seed: int) -> tuple[Rate, np.ndarray]:
    """Return the rate, and its logs out of fold where a fold holds the row out."""
    X, evened = rows.X, Compression.of(rows.X)
    U = evened(X[:_MAX_ROWS])
    curved = np.flatnonzero([len(np.unique(u)) > 2 for u in U.T])[:_MAX_CURVED]
    features: list[Any] = [
        None,
        NystromFeatures(np.full(U.shape[1], U.shape[1] ** -0.5), U[:_N_CENTRES].copy()),
    ]
    if len(curved):
        features.insert(1, _Curves(curved, RankBasis.of(U[:, curved], np.ones(len(U)))))
    jobs = [np.arange(len(X)), *(np.sort(train)[:_MAX_ROWS] for train, _ in folds)]
    whole, *others = spread_map(
        lambda train: _fit_stages(rows.take(train), evened, features, seed), jobs
    )
    seen = whole(X)
    table, held = seen.copy(), [np.sort(test)[:_MAX_ROWS] for _, test in folds]
    for stages, (train, _), test in zip(others, folds, held, strict=True):
        table[test] = stages(X[test].clip(X[train].min(0), X[train].max(0)))
    held_out = np.unique(np.hstack(held))
    weights = _stage_weights(rows.take(held_out), table[held_out])
    logs = seen @ weights
    limits = np.array([logs.min() - 1, logs.max() + 1])
    rate = Rate(whole, weights, np.stack([X.min(0), X.max(0)]), limits)
    level = _level(rows, logs)
    return replace(rate, level=level), (table @ weights).clip(*limits) + level
