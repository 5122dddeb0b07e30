"""The law of calibration rows' normal scores: a small Gaussian mixture."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from .._normal import log_mass_and_slopes, truncated_normal
from ..distributions import SURE, Recalibration

_MAX_COMPONENTS, _MAX_ROWS = 6, 5000
_FARTHEST, _LOG_SCALES = 300.0, (-4.0, 6.0)
_POINT = 1e-3  # The width that an exact score is given.
_ROWS_PER_COMPONENT = 8
# The penalty in nats per parameter, between Akaike's and Schwarz's. It grows as rows
# get fewer, and has doubled at `_FEW_ROWS`.
_PENALTY, _FEW_ROWS = 1.5, 30
_PRIOR_ROWS = 0.5  # Of a wide component, for rows unlike any of these.


def _loss(
    flat: np.ndarray, bounds: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    logits, means, log_scales = flat.reshape(3, -1)
    shares, (low, high) = log_softmax(logits), (bounds.T[..., None] - means)
    logs, by_mean, by_scale = log_mass_and_slopes(
        low * np.exp(-log_scales), high * np.exp(-log_scales)
    )
    totals = logsumexp(logs + shares, axis=1)
    parts = np.exp(logs + shares - totals[:, None])
    slopes = (
        parts - np.exp(shares),
        parts * by_mean / np.exp(log_scales),
        parts * by_scale,
    )
    return -weights @ totals, -weights @ np.hstack(slopes)


def _fit_mixture(
    table: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray | None, float]:
    """Return the best mixture, or None for the standard normal, and its penalised loss.

    A mixture's rows are its log weights, its means and its scales.
    """
    bounds = table[:, :2].clip(-_FARTHEST, _FARTHEST)
    widths = np.where(table[:, 0] == table[:, 1], _POINT, 1)
    bounds[:, 1] = np.maximum(bounds[:, 1], bounds[:, 0] + _POINT)
    z, best = truncated_normal(*bounds.T).mean, None
    least = _loss(np.zeros(3), bounds, weights)[0]
    n = weights.sum()
    for k in range(1, min(_MAX_COMPONENTS, int(n / _ROWS_PER_COMPONENT)) + 1):
        runs = np.array_split(np.sort(z), min(k, len(z)))
        side_by_side = [[0, run.mean(), np.log(run.std() + 0.1)] for run in runs]
        nested = [[0, np.median(z), np.log(z.std() + 0.1) + 0.5 - j] for j in range(k)]
        penalty, results = _PENALTY * (1 + _FEW_ROWS / n) * (3 * k - 1), []
        for start in side_by_side, nested:
            limits = np.repeat(
                [(-20, 20), (-_FARTHEST, _FARTHEST), _LOG_SCALES], len(start), 0
            )
            options = {"jac": True, "bounds": limits, "options": {"maxiter": 80}}
            results += [
                minimize(_loss, np.ravel(start, "F"), (bounds, weights), **options)
            ]
        result = min(results, key=lambda result: round(result.fun, 3))
        if result.fun + penalty < least:
            least, best = result.fun + penalty, result.x.reshape(3, -1)
        elif k > 1 + (0 if best is None else best.shape[1]):
            break
    least -= weights @ (table[:, 2] - np.log(widths))
    if best is None:
        return None, least
    logs = np.r_[log_softmax(best[0]) + np.log(weights.sum()), np.log(_PRIOR_ROWS)]
    widening = np.sqrt((n + 1) / (n - best.size))  # As in a Student-t prediction.
    scales = np.r_[widening * np.exp(best[2]), 3 * max(z.std(), 1)]
    return np.array([log_softmax(logs), np.r_[best[1], z.mean()], scales]), least


def fit_recalibration(scores: np.ndarray, weights: np.ndarray) -> Recalibration | None:
    """Return the likeliest for these `normal_scores`, or None if the model needs none.

    The `weights` sum to the number of independent rows.
    """
    low, high, slopes = scores.T
    is_possible = ((low < np.inf) & (high > -np.inf) & np.isfinite(slopes)).all(0)
    scores, weights = (each[is_possible][:_MAX_ROWS] for each in (scores, weights))
    if not len(scores) or (own := _fit_mixture(scores[:, 0], weights))[0] is None:
        return None
    other = _fit_mixture(scores[:, 1], weights)
    if other[0] is not None and other[1] + _PENALTY < own[1]:
        return Recalibration(other[0], SURE[1])
    return Recalibration(own[0], SURE[0])
