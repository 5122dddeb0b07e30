"""Contrastive losses on the scores of true and fake responses.

Each returns one loss a target row, and its gradients by the true scores, of shape
(n_tasks, n_targets), and by the fake ones, of shape (n_tasks, n_targets, n_fakes).
"""

import numpy as np

from ._encoding import kernel_noise, log_kernel_volume, unroll
from ._episodes import Episode

KAPPA = 10
_FLOOR = -30  # keeps float32 exponentials clear of slow subnormal numbers


def ranking_loss(
    true: np.ndarray, fake: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cross-entropy of picking the true y among the fakes.

    With fakes from the base measure, this is the negative log-likelihood relative
    to the base, normalised by sampling. Counting the true y in the sum means that a
    spike between the fakes gains little (Ma and Collins 2018).
    """
    top = np.maximum(fake.max(axis=2), true)
    odds = fake - top[..., None]
    np.exp(np.maximum(odds, _FLOOR, out=odds), out=odds)
    true_odds = np.exp(np.maximum(true - top, _FLOOR))
    total = odds @ np.ones(fake.shape[2], fake.dtype) + true_odds
    odds /= total[..., None]
    return np.log(total / (fake.shape[2] + 1)) + top - true, true_odds / total - 1, odds


def nce_loss(
    true: np.ndarray, fake: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the logistic loss of Ton et al. (2019), their equation 7.

    The arguments are log p(y | x) - log p_fake(y). A task's targets share their
    fakes, which together weigh as much as ``KAPPA`` fresh ones a target would.
    """
    weight = KAPPA / fake.shape[2]
    true_loss, true_slope = _softplus(float(np.log(KAPPA)) - true)
    fake_loss, fake_slope = _softplus(fake - float(np.log(KAPPA)))
    return true_loss + weight * fake_loss.sum(axis=2), -true_slope, weight * fake_slope


def kde_fakes(
    episode: Episode, period: np.ndarray, n_fakes: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw from a Gaussian KDE of each task's y, context and target together.

    Returns the draws, of shape (n_tasks, n_fakes, n_outputs), and the KDE's log
    density at the targets and then at the draws. The bandwidth follows Scott's
    rule; the kernel is von Mises for angles.
    """
    context, target = episode
    Y = np.concatenate([context.Y, target.Y], axis=1)
    mask = np.concatenate([context.mask, target.mask], axis=1)
    n, shares = mask.sum(axis=1), mask / mask.sum(axis=1, keepdims=True)
    deviations = Y - shares[:, None] @ Y
    spread = np.sqrt((shares[:, None] @ deviations**2).mean(axis=(1, 2)))
    widths = np.maximum(spread, 0.05) * n ** (-1 / (Y.shape[2] + 4))

    unmasked_first = np.argsort(-mask, axis=1, kind="stable")
    picks = rng.integers(n.astype(int)[:, None], size=(len(Y), n_fakes))
    centres = np.take_along_axis(unmasked_first, picks, axis=1)[..., None]
    noise = kernel_noise(np.repeat(widths, n_fakes), period, rng)
    fakes = np.take_along_axis(Y, centres, axis=1) + noise.reshape(len(Y), n_fakes, -1)

    scale = widths[:, None, None]
    A = unroll(np.concatenate([target.Y, fakes], axis=1), period) / scale
    A, B = A.astype(Y.dtype), (unroll(Y, period) / scale).astype(Y.dtype)
    exponents = np.zeros((*A.shape[:2], B.shape[1]), Y.dtype)
    for column in range(A.shape[2]):
        exponents -= (A[:, :, None, column] - B[:, None, :, column]) ** 2 / 2
    density = (np.exp(np.maximum(exponents, _FLOOR)) @ shares[..., None])[..., 0]
    return fakes, np.log(density) - log_kernel_volume(widths, period)[:, None]


def _softplus(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log(1 + exp z) and its slope."""
    z = np.maximum(z, _FLOOR)
    value = np.maximum(z, 0) + np.log1p(np.exp(np.maximum(-np.abs(z), _FLOOR)))
    return value, np.exp(z - value)
