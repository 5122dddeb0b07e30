"""Weigh the options of the `Far` model on the far folds.

A new row is judged by held-out rows that differed from their training rows in the same
way, and about as much.
"""

import numpy as np
from scipy.special import softmax

from .._data import LEAST_ERROR, Responses, winsorized
from .._learners import Mixtures
from .._members import Sample, runs_of
from ._far import BANDWIDTH, Far, Options, Way
from ._far_folds import CLUSTERS, Trial, blind_forest, n_fitted, unknown_columns
from ._novelty import Layout, Novelty, remoteness
from ._trend import held_share

# Tuned on the breadth tables, in the order "last", where none of them is critical.
# The quantiles of the held-out rows' remoteness that get weights of their own.
_KNOTS = 0.05, 0.4, 0.85
_OTHER_WAYS = 0.15  # What the folds of other ways count, beside a way's own.
_PRIOR_SHARE, _PRIOR_POWER = 0.3, 4.0
_NORMAL_PRICE = 0.15  # Nats per row, for giving up the shapes that the others have.
_CLEAR_GAIN = 0.05  # Nats per row.
_N_BLURS, _N_RUNS = 5, 12


def _shape(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the log weights, means and log scales (3, k) of a density of `values`."""
    shares, means, variances = runs_of(values, weights, _N_RUNS)
    bandwidth = BANDWIDTH * _deviation(values - np.median(values))
    log_scales = np.log(variances + bandwidth**2) / 2
    return np.array([np.log(shares / shares.sum()), means, log_scales])


def _deviation(errors: np.ndarray) -> float:
    return max(float(np.abs(winsorized(errors)).mean()), LEAST_ERROR)


def _marginal(rows: Responses) -> np.ndarray:
    rows = rows[: n_fitted(len(rows))]
    return _shape(winsorized(rows.y), rows.weights)


def _heights(mixtures: Mixtures, y: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Return each component's density at `y`, blurred by the rows' steps."""
    variances = np.exp(2 * mixtures.log_scales) + widths[:, None] ** 2 / 12
    squares = np.minimum(np.square(y[:, None] - mixtures.means) / variances, 400)
    return np.exp(mixtures.log_weights - squares / 2) / np.sqrt(variances)


def _likelihoods(
    trial: Trial, rows: Responses, share: float, options: Options, far: np.ndarray
) -> np.ndarray:
    """Return those (rows, options) of a fold, with this `share` of its trend.

    The trial's `flat` with its errors stands in for the stack, which is not refitted.
    """
    test, errors = rows[trial.fold.test], trial.errors
    y = test.y - share * trial.shift
    widths = np.nan_to_num(test.high - test.low, posinf=0)
    marginal = _marginal(rows[np.sort(trial.fold.train)])
    mixtures, option = options(
        marginal, _deviation(errors), trial.flat, trial.blind, far
    )
    table = _heights(mixtures, y, widths) @ np.eye(option[-1] + 1)[option]
    own = Mixtures(*_shape(errors, np.ones(len(errors))))
    table[:, 0] = _heights(own, y - trial.flat, widths).sum(1)
    table[:, 3:] *= np.exp(-_NORMAL_PRICE)
    return table / table.max(1, keepdims=True)


def _mixing(likelihoods: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the options' weights, by EM, with 0 for the negligible ones.

    A few folds are thin evidence, so a fixed share goes by each option's own merit.
    """
    prior = softmax(_PRIOR_POWER * weights @ np.log(likelihoods).clip(-8))
    shares = np.full(len(prior), 1 / len(prior))
    for _ in range(30):
        shares *= weights / (likelihoods @ shares) @ likelihoods
        shares += _PRIOR_SHARE * (prior - shares)
    shares[shares < 1e-3] = 0
    return shares / shares.sum()


def _if_it_pays(
    shares: np.ndarray, likelihoods: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the `shares`, given back to the stack unless they clearly gain on it."""
    gain = weights @ np.log(likelihoods @ shares / likelihoods[:, 0]).clip(max=3)
    kept = np.clip(gain / _CLEAR_GAIN - 1, 0, 1)
    return kept * shares + (1 - kept) * np.eye(len(shares))[0]


def _by_remoteness(
    likelihoods: np.ndarray,
    weights: np.ndarray,
    far: np.ndarray,
    is_own: np.ndarray,
    is_inside: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return knots, and the options' weights at each. At 0 the stack has all."""
    logs, mixings = np.log(far), [np.eye(likelihoods.shape[1])[0]]
    knots = np.quantile(logs[is_own], _KNOTS) + 1e-3 * np.arange(len(_KNOTS))
    for knot in knots:
        near = weights * np.exp(-0.8 * np.square(logs - knot).clip(max=400))
        near *= is_own / (near @ is_own) + _OTHER_WAYS / near.sum()
        shares = _mixing(likelihoods, near / near.sum())
        # The last knot also speaks for rows that are farther than any fold was.
        if is_inside and knot < knots[-1]:
            shares = _if_it_pays(shares, likelihoods, near / near.sum())
        mixings.append(shares)
    return np.append(0, np.exp(knots)), np.array(mixings)


def fit_far(
    trials: list[Trial],
    sample: Sample,
    layout: Layout,
    novelty: Novelty,
    errors: np.ndarray,
) -> Far | None:
    """Return the model, unless no fold was far. `errors` are the stack's own."""
    rows, each = sample.rows, [remoteness(t.distances, novelty.reach) for t in trials]
    is_far = np.hstack([[], *each]) > 1e-6
    if not is_far.any():
        return None
    far, noise = np.hstack(each)[is_far], _deviation(errors)
    spread = np.sqrt(np.pi / 2) * _deviation(rows.y - np.median(rows.y))
    blurs = np.geomspace(np.clip(noise, 1e-4 * spread, spread / 2), spread, _N_BLURS)
    options = Options(
        np.append(0, blurs[1:]), np.median(far), 2 * np.quantile(far, 0.9)
    )
    tables = []
    for trial, own in zip(trials, each, strict=True):
        way, side, *_ = trial.fold
        share = held_share(trials, rows.y, way, side).share if way >= 0 else 0.0
        tables.append(_likelihoods(trial, rows, share, options, own))
    table = np.vstack(tables)[is_far]
    of_row = np.hstack([[t.fold.way] * len(t.flat) for t in trials])[is_far]
    weights = np.hstack([rows.weights[t.fold.test] for t in trials])[is_far]

    def way_of(way: int | None) -> Way:
        unknown = unknown_columns(CLUSTERS if way is None else way, novelty, layout)
        order = np.arange(len(rows))
        if np.isin(unknown, layout.times).any():  # The latest rows, as in its folds.
            order = np.argsort(-layout.X[:, unknown[0]], kind="stable")
        blind = blind_forest(sample[order[: n_fitted(len(rows))]], unknown)
        is_own = of_row >= 0 if way is None else of_row == way
        return Way(*_by_remoteness(table, weights, far, is_own, way == CLUSTERS), blind)

    names = np.unique(of_row).tolist() + [None] * bool((of_row >= 0).any())
    ways = {way: way_of(way) for way in names}
    return Far(novelty, ways, options, _marginal(rows), noise)
