"""How much of the density the mixed model gets, by the size of the context."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from ..distributions import Densities
from ._episodes import Episode, Rows
from ._networks import Networks, size_features

_PRIOR_SCALES = np.array([1.0, 1.0])  # of the logit at ten rows, and of its slope
_ROWS_PER_TASK = 20  # A task's held-out rows count as no more than these.
_MAX_TASKS = 12  # per held-out episode


def stacking_coefficients(
    gains: np.ndarray, sizes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the most probable coefficients of the logit of one model's share.

    `gains` are its log-likelihoods less the other model's, on rows whose contexts have
    these `sizes`.
    """
    features = size_features(sizes)

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits, pull = features @ coefficients, coefficients / _PRIOR_SCALES**2
        logs = np.logaddexp(log_expit(logits) + gains, log_expit(-logits))
        slopes = weights * (expit(logits + gains) - expit(logits))
        return pull @ coefficients / 2 - weights @ logs, pull - slopes @ features

    return minimize(loss, np.zeros(2), jac=True, method="BFGS").x


def _log_likelihoods(densities: Densities, rows: Rows) -> np.ndarray:
    logs, is_exact = densities.logpdf(rows.Y[:, None]), rows.low == rows.high
    if not is_exact.all():
        logs = np.where(is_exact, logs, densities.log_mass(rows.low, rows.high))
    return np.maximum(logs[:, 0], -1e3)


def fit_stacking(
    networks: Networks, held_out: list[Episode], n_rows: int
) -> np.ndarray:
    """Return `Networks.stacking`, from episodes that draw on `n_rows` held-out rows."""
    table = []
    for episode in held_out:
        for task in range(min(len(episode.context.X), _MAX_TASKS)):
            context, target = episode.context.take(task), episode.target.take(task)
            target = Rows(*(a.astype(float) for a in target.take(target.weights > 0)))
            X, Y, _, _, weights = (part.astype(float) for part in context)
            parts = networks.parts(
                networks.summary(X, Y, weights), weights.sum(), target.X
            )
            own, other = (_log_likelihoods(part, target) for part in parts)
            table.append(
                np.c_[other - own, np.full(len(own), weights.sum()), target.weights]
            )
    if not table:
        return np.zeros(2)
    gains, sizes, weights = np.vstack(table).T
    total = min(n_rows, len(weights), _ROWS_PER_TASK * len(table))
    return stacking_coefficients(gains, sizes, weights * total / weights.sum())
