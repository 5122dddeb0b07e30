"""How much of the density the mixed model gets, by the size of the context."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from ..distributions import Densities
from ._episodes import Episode, Rows
from ._networks import TrainedNetworks, size_features

_ROWS_PER_TASK = 20  # A task's held-out rows count as no more than these.
_TASKS_PER_EPISODE = 12


def stacking_coefficients(
    gains: np.ndarray, sizes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the most probable coefficients of the logit of one model's share.

    `gains` are its log-likelihoods less the other model's, on rows whose contexts have
    these `sizes`. The coefficients have a standard normal prior.
    """
    features = size_features(sizes)

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits, penalty = features @ coefficients, coefficients @ coefficients / 2
        logs = np.logaddexp(log_expit(logits) + gains, log_expit(-logits))
        slopes = weights * (expit(logits + gains) - expit(logits))
        return penalty - weights @ logs, coefficients - slopes @ features

    return minimize(loss, np.zeros(2), jac=True, method="BFGS").x


def _log_likelihoods(densities: Densities, rows: Rows) -> np.ndarray:
    logs, is_exact = densities.logpdf(rows.Y[:, None]), rows.low == rows.high
    if not is_exact.all():
        logs = np.where(is_exact, logs, densities.log_mass(rows.low, rows.high))
    return np.maximum(logs[:, 0], -1e3)


def fit_stacking(
    networks: TrainedNetworks, held_out: list[Episode], n_rows: int
) -> np.ndarray:
    """Return the networks' `stacking`, from episodes of `n_rows` held-out rows."""
    table = []
    for episode in held_out:
        for task in range(min(len(episode.context.X), _TASKS_PER_EPISODE)):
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
