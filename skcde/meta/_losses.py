"""Contrastive losses on the scores of the true y and of negative samples.

Each returns one loss per target row, and its gradients by the true scores, of shape
(tasks, targets), and by those of the negative samples, (tasks, targets, negatives).
"""

import numpy as np

from .._nn import LOG_FLOOR, circle_features, softmax_and_log_sum
from ._encoding import kernel_noise, log_kernel_volume
from ._episodes import Episode, effective_weights

KAPPA = 10  # negative samples per target, as in the paper
_LEAST_SPREAD = 0.05  # of the y of a task, for its kernel density estimate


def ranking_loss(
    true: np.ndarray, negative: np.ndarray, inside: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cross-entropy of picking the true y among the negatives.

    With negatives from the base measure, this is the negative log-likelihood relative
    to the base, normalised by sampling. Counting the true y in the sum means that a
    spike between the negatives gains little (Ma and Collins 2018).

    If y is a step or a censored interval, the true score is that of a draw from the
    base measure within it, and `inside` marks the negatives that fall there too. The
    mean of their odds gives the interval's probability, relative to the base.
    """
    top = np.maximum(negative.max(axis=2), true)
    odds = negative - top[..., None]
    np.exp(np.maximum(odds, LOG_FLOOR, out=odds), out=odds)
    true_odds = np.exp(np.maximum(true - top, LOG_FLOOR))
    total = odds @ np.ones(negative.shape[2], negative.dtype) + true_odds
    odds /= total[..., None]
    losses = np.log(total / (negative.shape[2] + 1)) + top - true
    if inside is None:
        return losses, true_odds / total - 1, odds
    scores = np.concatenate([true[..., None], np.where(inside, negative, -np.inf)], 2)
    shares, log_sum = softmax_and_log_sum(scores, 2)
    losses += true - log_sum + np.log1p(inside.sum(2, dtype=true.dtype))
    return losses, true_odds / total - shares[..., 0], odds - shares[..., 1:]


def nce_loss(
    true: np.ndarray, negative: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the logistic loss of Ton et al. (2019), their equation 7.

    The arguments are log p(y | x) - log p_noise(y). A task's targets share their
    negatives, which together weigh as much as ``KAPPA`` fresh ones per target would.
    """
    weight = KAPPA / negative.shape[2]
    true_loss, true_slope = _softplus(float(np.log(KAPPA)) - true)
    negative_loss, negative_slope = _softplus(negative - float(np.log(KAPPA)))
    return (
        true_loss + weight * negative_loss.sum(axis=2),
        -true_slope,
        weight * negative_slope,
    )


def kde_negatives(
    episode: Episode, period: np.ndarray, n_negatives: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw from a Gaussian KDE of each task's y, context and target together.

    Returns the draws, of shape (n_tasks, n_negatives, n_outputs), and the KDE's log
    density at the targets and then at the draws. The bandwidth follows Scott's
    rule; the kernel is von Mises for angles.
    """
    context, target, _ = episode
    Y = np.concatenate([context.Y, target.Y], axis=1)
    weights = np.concatenate([context.weights, effective_weights(target.weights)], 1)
    n, shares = weights.sum(axis=1), weights / weights.sum(axis=1, keepdims=True)
    deviations = Y - shares[:, None] @ Y
    spread = np.sqrt((shares[:, None] @ deviations**2).mean(axis=(1, 2)))
    widths = np.maximum(spread, _LEAST_SPREAD) * n ** (-1 / (Y.shape[2] + 4))

    ends = np.cumsum(shares, axis=1, dtype=float)
    levels = rng.random((len(Y), n_negatives, 1)) * ends[:, None, -1:]
    centres = (levels >= ends[:, None, :-1]).sum(axis=2, keepdims=True)
    noise = kernel_noise(np.repeat(widths, n_negatives), period, rng)
    negatives = np.take_along_axis(Y, centres, axis=1) + noise.reshape(
        len(Y), n_negatives, -1
    )

    scale = widths[:, None, None]
    A = circle_features(np.concatenate([target.Y, negatives], axis=1), period) / scale
    A, B = A.astype(Y.dtype), (circle_features(Y, period) / scale).astype(Y.dtype)
    exponents = np.zeros((*A.shape[:2], B.shape[1]), Y.dtype)
    for column in range(A.shape[2]):
        exponents -= (A[:, :, None, column] - B[:, None, :, column]) ** 2 / 2
    density = (np.exp(np.maximum(exponents, LOG_FLOOR)) @ shares[..., None])[..., 0]
    return negatives, np.log(density) - log_kernel_volume(widths, period)[:, None]


def _softplus(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log(1 + exp z) and its slope."""
    z = np.maximum(z, LOG_FLOOR)
    value = np.maximum(z, 0) + np.log1p(np.exp(np.maximum(-np.abs(z), LOG_FLOOR)))
    return value, np.exp(z - value)
