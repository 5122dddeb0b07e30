"""The density of rows that are unlike the training rows, as the far folds weigh it.

A new row is judged by held-out rows that differed from their training rows in the same
way, and about as much. Those choose between the stack's own density, y's marginal, a
forest that ignores what is new, and normal errors that grow with the distance.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._data import LEAST_ERROR, Responses, winsorized
from .._learners import Forest, Mixtures
from .._members import Sample, runs_of
from .._persistence import saved
from ._far_folds import CLUSTERS, Trial, blind_forest, n_fitted, unknown_columns
from ._novelty import Distances, Layout, Novelty, remoteness
from ._trend import held_share

# Tuned on the breadth tables, in the order "last", where none of them is critical.
_KNOTS = (
    0.05,
    0.4,
    0.85,
)  # The quantiles of held-out distances that get their own weights.
_OTHER_WAYS = 0.15  # What the folds of other ways count, beside a way's own.
_PRIOR_SHARE, _PRIOR_POWER = 0.3, 4.0
_NORMAL_PRICE = 0.15  # Nats per row, for giving up the shapes that the others have.
_BANDWIDTH = 0.15  # Of a kernel estimate, in its values' deviations.
_N_BLURS, _N_RUNS = 5, 12


def _shape(values: np.ndarray) -> np.ndarray:
    """Return the log weights, means and log scales (3, k) of a density of `values`."""
    shares, means, variances = runs_of(values, np.ones(len(values)), _N_RUNS)
    bandwidth = _BANDWIDTH * np.abs(values - np.median(values)).mean() + LEAST_ERROR
    return np.array(
        [np.log(shares / shares.sum()), means, np.log(variances + bandwidth**2) / 2]
    )


class Options(NamedTuple):
    """The densities that compete with the stack's, as Gaussians (rows, components)."""

    mixtures: Mixtures
    owner: np.ndarray  # (components,): the option that each is part of, from 1.


@saved("FarOptions")
@dataclass(frozen=True)
class Menu:
    """`blurs` are deviations at the remoteness `unit`. They grow with its root, as a
    random walk's do, up to `farthest`."""

    blurs: np.ndarray
    unit: float
    farthest: float

    def __call__(
        self,
        marginal: np.ndarray,
        noise: float,
        centre: np.ndarray,
        blind: np.ndarray,
        far: np.ndarray,
    ) -> Options:
        """Return the options of rows at the remoteness `far`, before any trend."""
        n, n_trees = blind.shape
        growth = np.minimum(far, self.farthest)[:, None] / self.unit
        normal = np.log(noise**2 + self.blurs**2 * growth) / 2
        spread = 0.1 * blind.var(1, keepdims=True) + (_BANDWIDTH * self.blurs[-1]) ** 2
        parts = [
            marginal[:, None],
            (-np.log(n_trees), blind, np.log(spread) / 2),
            (0.0, blind.mean(1, keepdims=True), normal),
            (0.0, centre[:, None], normal),
        ]
        blocks = [np.broadcast_arrays(*part, np.empty((n, 1)))[:3] for part in parts]
        owner = np.r_[
            [1] * marginal.shape[1], [2] * n_trees, 3 : 3 + 2 * len(self.blurs)
        ]
        return Options(Mixtures(*np.concatenate(blocks, axis=2)), owner)


@saved("FarWay")
@dataclass(frozen=True)
class Way:
    """The `weights` (knots, options) at each remoteness of `knots`; the stack is first."""

    knots: np.ndarray
    weights: np.ndarray
    blind: Forest

    def __call__(self, far: np.ndarray) -> np.ndarray:
        roots = np.sqrt(self.knots)
        return np.column_stack(
            [np.interp(np.sqrt(far), roots, w) for w in self.weights.T]
        )


@saved("Far")
@dataclass(frozen=True)
class Far:
    """`ways` are as in `_far_folds`; None is for a column without folds of its own."""

    novelty: Novelty
    ways: dict[int | None, Way]
    menu: Menu
    marginal: np.ndarray
    noise: float

    def _ways_of(self, distances: Distances) -> list[int | None]:
        """Return the way in which each row differs most."""
        whole, beyond, unseen = map(np.square, distances)
        between = whole - unseen - beyond.sum(1) - self.novelty.reach**2
        places = np.column_stack([between, unseen, beyond]).argmax(1) + CLUSTERS
        spare = next(iter(self.ways))
        return [
            next(
                w
                for w in (way, None if way >= 0 else CLUSTERS, spare)
                if w in self.ways
            )
            for way in places.tolist()
        ]

    def __call__(
        self,
        X: np.ndarray,
        raw: np.ndarray,
        U: np.ndarray,
        centre: np.ndarray,
        trust: np.ndarray,
    ) -> tuple[np.ndarray, Mixtures] | None:
        """Return the stack's weight and the other options' mixture, unless no row is far.

        `U` is the nearest point of the box, `centre` the stack's location there, and
        `trust` a factor on its weight.
        """
        distances = self.novelty(X, raw)
        far = remoteness(distances, self.novelty.reach)
        if not far.any():
            return None
        ways, blind = (
            self._ways_of(distances),
            np.zeros((len(X), len(next(iter(self.ways.values())).blind.roots))),
        )
        weights = np.zeros((len(X), 3 + 2 * len(self.menu.blurs)))
        for name in set(ways):
            rows, way = np.array([each == name for each in ways]), self.ways[name]
            weights[rows], blind[rows] = (
                way(far[rows]),
                way.blind.predict_per_tree(U[rows]),
            )
        trust = np.where(far > 0, trust, 1)
        centre = trust * centre + (1 - trust) * blind.mean(1)
        weights[:, 2] += (1 - trust) * weights[:, 0]
        (logs, means, log_scales), owner = self.menu(
            self.marginal, self.noise, centre, blind, far
        )
        logs = logs + np.log(weights[:, owner] + 1e-200)
        return trust * weights[:, 0], Mixtures(logs, means, log_scales)


def _heights(mixtures: Mixtures, y: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Return each component's density at `y`, blurred by the rows' steps."""
    variances = np.exp(2 * mixtures.log_scales) + widths[:, None] ** 2 / 12
    squares = np.minimum(np.square(y[:, None] - mixtures.means) / variances, 400)
    return np.exp(mixtures.log_weights - squares / 2) / np.sqrt(variances)


def _likelihoods(
    trial: Trial, rows: Responses, share: float, menu: Menu, far: np.ndarray
) -> np.ndarray:
    """Return those (rows, options) of a fold. `flat` with its errors stands in for the
    stack, which is too costly to refit."""
    test, noise = rows[trial.fold.test], _noise(trial.errors)
    y, widths = (
        test.y - share * trial.shift,
        np.nan_to_num(test.high - test.low, posinf=0),
    )
    marginal = _shape(rows.y[trial.fold.train[: n_fitted(len(rows))]])
    mixtures, owner = menu(marginal, noise, trial.flat, trial.blind, far)
    table = _heights(mixtures, y, widths) @ np.eye(owner[-1] + 1)[owner]
    table[:, 0] = _heights(Mixtures(*_shape(trial.errors)), y - trial.flat, widths).sum(
        1
    )
    table[:, 3:] *= np.exp(-_NORMAL_PRICE)
    return table / table.max(1, keepdims=True)


def _noise(errors: np.ndarray) -> float:
    """Return the deviation of the narrowest normal option: a little under the errors'."""
    return max(0.9 * float(np.abs(winsorized(errors)).mean()), LEAST_ERROR)


def _mixing(likelihoods: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the options' weights, by EM.

    A few folds are thin evidence, so a fixed share goes by each option's own merit.
    """
    prior = softmax(_PRIOR_POWER * weights @ np.log(likelihoods).clip(-8))
    shares = np.full(len(prior), 1 / len(prior))
    for _ in range(30):
        shares *= weights / (likelihoods @ shares) @ likelihoods
        shares += _PRIOR_SHARE * (prior - shares)
    return shares


def fit_far(
    trials: list[Trial],
    sample: Sample,
    layout: Layout,
    novelty: Novelty,
    errors: np.ndarray,
) -> Far | None:
    """Return the model, unless no fold was far. `errors` are the stack's, out of fold."""
    rows, each = sample.rows, [remoteness(t.distances, novelty.reach) for t in trials]
    far = np.hstack([[], *each])
    is_far = far > 1e-6
    if not is_far.any():
        return None
    spread, noise = _noise(rows.y - np.median(rows.y)) * 1.4, _noise(errors)
    blurs = np.geomspace(np.clip(noise, 1e-4 * spread, spread / 2), spread, _N_BLURS)
    menu = Menu(
        np.append(0, blurs[1:]),
        np.median(far[is_far]),
        2 * np.quantile(far[is_far], 0.9),
    )
    shares = [
        held_share(trials, rows.y, t.fold.way, t.fold.side)[0] * (t.fold.way >= 0)
        for t in trials
    ]
    table = np.vstack(
        [
            _likelihoods(t, rows, share, menu, own)
            for t, share, own in zip(trials, shares, each, strict=True)
        ]
    )[is_far]
    of_row = np.hstack([[t.fold.way] * len(t.flat) for t in trials])[is_far]
    weights, logs = (
        np.hstack([rows.weights[t.fold.test] for t in trials])[is_far],
        np.log(far[is_far]),
    )

    def way_of(way: int | None) -> Way:
        is_own = of_row >= 0 if way is None else of_row == way
        knots, mixings = (
            np.quantile(logs[is_own], _KNOTS) + [0, 1e-3, 2e-3],
            [np.eye(table.shape[1])[0]],
        )
        for knot in knots:
            near = weights * np.exp(-np.square(logs - knot).clip(max=400) * 0.8)
            near = near * (is_own / (near @ is_own) + _OTHER_WAYS / near.sum())
            mixings.append(_mixing(table, near / near.sum()))
        unknown = unknown_columns(CLUSTERS if way is None else way, novelty, layout)
        some = np.arange(len(rows))
        if np.isin(unknown, layout.times).any():  # The latest rows, as in its folds.
            some = np.argsort(-layout.X[:, unknown[0]], kind="stable")
        some = some[: n_fitted(len(rows))]
        y = winsorized(rows.y[some])
        blind = blind_forest(
            sample.features.U[some], y, rows.weights[some], unknown, sample.seed
        )
        return Way(np.append(0, np.exp(knots)), np.array(mixings), blind)

    names: list[int | None] = [
        *np.unique(of_row).tolist(),
        *[None] * bool((of_row >= 0).any()),
    ]
    return Far(
        novelty,
        {way: way_of(way) for way in names},
        menu,
        _shape(rows.y[: n_fitted(len(rows))]),
        noise,
    )
