"""Fit the mixed model to the training tasks, by marginal likelihood."""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from .._data import winsorized
from ._episodes import MAX_TASKS, Tasks, effective_weights, rows_of_tasks
from ._mixed_model import MixedModel, NormalScores, SplineBasis, fit_contextual_effect

_MAX_ROWS, _ROWS_FOR_KNOTS, _N_UPDATES = 1000, 10_000, 20
_SCORES = np.linspace(-4, 4, 25)  # the grid of log c, in its standard deviations
_LEAST_SCALE_TIMES_ROWS = 2.0  # On few rows, the splines could pass through them all.
_VARIANCE_LIMITS = 1e-6, 1e6
# The updates that learn the curves' shapes, and the prior's weight there in tasks.
# Tuned on other folds of the real tasks of doc/few_shot.rst.
_SHAPE_STEPS, _SHAPE_TASKS = (8, 11, 14), 5.0
_PRIOR_TASKS = 1.0  # With few tasks, this many typical ones keep a spread from 0.
_TYPICAL_LOG_SPREAD = 0.3
_COST_OF_A_WARP = 60.0  # Nats: about the number of its free parameters.
_REACH = 3.0  # A context's y is clipped this many times the training range beyond it.


def _block_ratio(top: np.ndarray, bottom: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    ratio = np.bincount(blocks, top) / np.maximum(np.bincount(blocks, bottom), 1e-12)
    return ratio.clip(*_VARIANCE_LIMITS)[blocks]


def _updated(
    model: MixedModel, ridge: np.ndarray, moments: np.ndarray, weights: np.ndarray
) -> tuple[MixedModel, np.ndarray]:
    """Take a fixed-point step (Schall 1991). `ridge` is the prior variance of beta."""
    effects, covariance, axes, corrections, log_weights, _ = model.posterior(moments)
    posterior, blocks = np.exp(log_weights), model.basis.blocks
    shares = weights[:, None] * posterior
    precisions = shares / model.scales**2

    # The normal equations of generalised least squares.
    normal = np.einsum("t,tij->ij", precisions.sum(1), covariance @ moments[:, :-1])
    normal /= model.variances[:, None]
    turned = axes.mT @ moments[:, :-1]
    normal += (
        turned[..., :-1].mT @ (corrections @ precisions[..., None] * turned)
    ).sum(0)
    inverse = np.linalg.inv(normal[:, :-1] + np.diag(1 / ridge))
    beta = inverse @ normal[:, -1]
    ridge = _block_ratio(beta**2, 1 - np.diag(inverse) / ridge, blocks)
    ridge[0] = 1.0

    priors = np.ones(effects.shape[1:])
    priors[model.basis.linear] = model.line_precisions
    left = np.diagonal(covariance, axis1=1, axis2=2)[..., None] - axes**2 @ corrections
    learnt = 1 - left * priors / model.variances[:, None]
    variances = _block_ratio(
        np.einsum("ts,tjs->j", precisions, priors * effects**2),
        np.einsum("ts,tjs->j", shares, learnt),
        blocks,
    )

    shares, logs = shares.sum(0), np.log(model.scales)
    centre = shares @ logs / shares.sum()
    squares = shares @ (logs - centre) ** 2 + _PRIOR_TASKS * _TYPICAL_LOG_SPREAD**2
    grid_variance = np.exp(model.log_prior) @ _SCORES**2
    spread = np.sqrt(squares / (shares.sum() + _PRIOR_TASKS) / grid_variance)
    least = _LEAST_SCALE_TIMES_ROWS / moments[:, 0, 0].sum()
    scales = np.maximum(np.exp(centre + spread * _SCORES), least)
    return replace(
        model, beta=beta, beta_covariance=inverse, variances=variances, scales=scales
    ), ridge


def _with_usual_shapes(
    model: MixedModel, moments: np.ndarray, weights: np.ndarray
) -> tuple[MixedModel, np.ndarray]:
    """Return the model and the moments on a basis of the shapes in which tasks differ.

    This is one EM step on the covariance of each column's curve.
    """
    effects, covariance, _, _, log_weights, _ = model.posterior(moments)
    curves, blocks = slice(model.basis.linear.stop, len(model.beta)), model.basis.blocks
    roots = np.sqrt(weights[:, None] * np.exp(log_weights)) / model.scales
    effects = np.hstack(effects[:, curves] * roots[:, None])
    total = effects @ effects.T + np.tensordot(weights, covariance, 1)[curves, curves]
    total *= (blocks[curves, None] == blocks[curves]) / model.variances[curves]
    total += _SHAPE_TASKS * np.eye(len(total))
    mixing = np.eye(len(model.beta) + 1)
    mixing[curves, curves] = np.linalg.cholesky(total / (weights.sum() + _SHAPE_TASKS))
    before = np.eye(len(total)) if model.basis.mixing is None else model.basis.mixing
    basis = replace(model.basis, mixing=before @ mixing[curves, curves])
    beta = np.linalg.solve(mixing[:-1, :-1], model.beta)
    return replace(model, basis=basis, beta=beta), mixing.T @ moments @ mixing


def fit_mixed_model(
    tasks: Tasks, warp: NormalScores | None, line_grows_with_noise: bool
) -> tuple[MixedModel, float]:
    """Return the model of y through `warp`, and its log marginal likelihood."""
    X, Y = (part.astype(float) for part in tasks.rows[:2])
    Y, n = winsorized(Y), _ROWS_FOR_KNOTS
    Z = Y if warp is None else warp.standardise(Y)
    basis = SplineBasis.of(X[:n], Z[:n, 0])
    limits = np.r_[Z.min(), Z.max()] + _REACH * np.ptp(Z) * np.r_[-1, 1]
    variances, ridge = np.where(basis.blocks == 0, 1.0, 0.1), np.ones(len(basis.blocks))
    model = MixedModel(
        basis,
        0 * ridge,
        np.diag(ridge),
        variances,
        np.exp(_SCORES) / 2,
        log_softmax(-4 * np.log1p(_SCORES**2 / 7)),  # Student's t, of 7 degrees.
        limits,
        warp,
        line_grows_with_noise,
    )
    slopes = np.zeros(len(Y)) if warp is None else warp.log_slope(Y)
    sums = []
    for rows in (each[:_MAX_ROWS] for each in rows_of_tasks(tasks.task)[:MAX_TASKS]):
        own = tasks.rows.weights[rows].astype(float)
        counts = effective_weights(own)
        sums.append(
            (model.moments(X[rows], Y[rows], counts), own.mean(), counts @ slopes[rows])
        )
    moments, weights, jacobians = map(np.array, zip(*sums, strict=True))
    weights = effective_weights(weights)
    for step in range(_N_UPDATES):
        if step in _SHAPE_STEPS:
            model, moments = _with_usual_shapes(model, moments, weights)
        model, ridge = _updated(model, ridge, moments, weights)
    last = model.posterior(moments)
    volumes = np.linalg.slogdet(last.covariance)[1] - np.log(model.variances).sum()
    evidence = float(weights @ (last.log_evidence + volumes / 2 + jacobians))

    n_rows = moments[:, 0, 0]
    contextual = fit_contextual_effect(
        moments[:, basis.linear, basis.linear],
        moments[:, 0] @ np.r_[-model.beta, 1] / n_rows,
        weights / (model.variances[0] + 1 / n_rows),
    )
    return replace(model, contextual=contextual), evidence


def best_mixed_model(tasks: Tasks, warp: NormalScores) -> MixedModel:
    """Return the best model by Akaike's criterion, of y or of its normal scores."""
    plain, warped = (fit_mixed_model(tasks, each, False) for each in (None, warp))
    best = warped if warped[1] > plain[1] + _COST_OF_A_WARP else plain
    rival = fit_mixed_model(tasks, best[0].warp, True)
    return max(best, rival, key=lambda fit: fit[1])[0]
