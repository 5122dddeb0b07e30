"""Score the options of the `Far` model on the far folds."""

import numpy as np

from .._data import LEAST_ERROR, Responses, winsorized
from .._learners import Mixtures
from .._members import Sample, runs_of
from ._far import BANDWIDTH, Far, Options
from ._far_folds import CLUSTERS, Trial, n_fitted
from ._novelty import Layout, Novelty
from ._trend import held_share
from ._ways import fit_ways, remotenesses

_NORMAL_PRICE = 0.15  # Nats per row, for giving up the shapes that the others have.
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


def _marginal_share(rows: Responses, errors: np.ndarray, marginal: np.ndarray) -> float:
    """Return what the marginal gets beside the stand-in on rows like its own.

    That much it earns by its shape, which the stack has, and not because a row is far.
    """
    widths, share = np.nan_to_num(rows.high - rows.low, posinf=0), 0.5
    own = _heights(Mixtures(*_shape(errors, rows.weights)), errors, widths).sum(1)
    plain = _heights(Mixtures(*marginal), rows.y, widths).sum(1)
    for _ in range(20):
        share *= np.mean(plain / (own + share * (plain - own)))
    return share


def _likelihoods(
    trial: Trial,
    rows: Responses,
    share: float,
    options: Options,
    far: np.ndarray,
    noise: float,
) -> np.ndarray:
    """Return a fold's likelihoods (rows, options), with this `share` of its trend.

    The trial's `flat` with its errors stands in for the stack, which is not refitted.
    If it errs far more between clusters, the stack is sharper only by knowing them
    better, and so the errors are narrowed to the stack's own `noise`.
    """
    test, errors = rows[trial.fold.test], trial.errors
    y = test.y - share * trial.shift
    near, is_inside = _deviation(errors), trial.fold.way == CLUSTERS
    held = min(near / _deviation(y - trial.flat), 1) ** 4
    errors = errors * min(noise / near, 1) ** (is_inside * (1 - held))
    widths = np.nan_to_num(test.high - test.low, posinf=0)
    marginal = _marginal(rows[np.sort(trial.fold.train)])
    mixtures, option = options(
        marginal, _deviation(errors), trial.flat, trial.blind, far
    )
    table = _heights(mixtures, y, widths) @ np.eye(option[-1] + 1)[option]
    own = Mixtures(*_shape(errors, np.ones(len(errors))))
    table[:, 0] = _heights(own, y - trial.flat, widths).sum(1)
    if is_inside:
        part = rows[np.sort(trial.fold.train[: n_fitted(len(rows))])]
        plain = _marginal_share(part, trial.errors, marginal)
        table[:, 0] += plain * (table[:, 1] - table[:, 0])
    table[:, 3:] *= np.exp(-_NORMAL_PRICE)
    return table


def fit_far(
    trials: list[Trial],
    sample: Sample,
    layout: Layout,
    novelty: Novelty,
    errors: np.ndarray,
) -> Far | None:
    """Return the model, unless no fold was far. `errors` are the stack's own."""
    if not (each := remotenesses(trials, novelty)):
        return None
    rows, far, noise = sample.rows, np.hstack(each), _deviation(errors)
    spread = np.sqrt(np.pi / 2) * _deviation(rows.y - np.median(rows.y))
    blurs = np.geomspace(np.clip(noise, 1e-4 * spread, spread / 2), spread, _N_BLURS)
    unit, farthest = np.quantile(far[far > 0], [0.5, 0.9])
    # The narrowest blur exceeds the noise only farther out than any fold went.
    blurs[0] = 0.5 * min(blurs[0], noise) * np.sqrt(unit / farthest)
    options = Options(blurs, unit)
    tables = []
    for trial, own in zip(trials, each, strict=True):
        way, side, *_ = trial.fold
        share = held_share(trials, rows.y, way, side).share if way >= 0 else 0.0
        tables.append(_likelihoods(trial, rows, share, options, own, noise))
    ways = fit_ways(trials, tables, options.vaguer, sample, layout, novelty)
    return Far(ways, options, _marginal(rows), noise)
