"""The training objectives of the energy models, p(y | x) ~ q0(y) exp s(x, y).

A loss takes the scores of the true y and of negative samples. It returns one loss per
target row, and its gradients by the true scores, of shape (tasks, targets), and by the
negative ones, (tasks, targets, negatives).
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from .._nn import LOG_FLOOR, MLP, Parameter, circle_features, softmax_and_log_sum
from ._encoding import kernel_noise, log_kernel_volume
from ._energy import Energy
from ._episodes import Episode, Rows, effective_weights
from ._scorers import Backward

KAPPA = 10  # negative samples per target, as in the paper
_LEAST_SPREAD = 0.05  # of the y of a task, for its kernel density estimate

_N_SETS = 128  # of negatives, drawn before training
_MAX_NEGATIVES = 256
_N_KDE_NEGATIVES = 64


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


def episode_scores(
    energy: Energy, episode: Episode, encoded_negatives: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Backward]:
    """Return the true and the negative scores, the weights, and the backward pass.

    ``encoded_negatives`` has shape (n_tasks or 1, n_negatives, n_encoded). The backward
    pass takes the gradients of both scores and of the leading weights.
    """
    (context, target, baseline), scorer = episode, energy.scorer
    n_tasks, n_targets = target.weights.shape
    summary, back_summary = scorer.summary(
        energy.encode_x(context.X), energy.encode_y(context.Y), context.weights
    )
    state, back_state = scorer.condition(summary, context.weights.sum(axis=1))
    weights, back_weights = scorer.weights(state, energy.encode_x(target.X), baseline)
    psi_true, tape_true = scorer.phi_y.forward(energy.encode_y(target.Y))
    psi_negative, tape_negative = scorer.phi_y.forward(encoded_negatives)
    psi_negatives = np.broadcast_to(psi_negative, (n_tasks, *psi_negative.shape[1:]))
    basis, back_basis = scorer.basis(state, np.hstack([psi_true, psi_negatives]))
    at_true, at_negative = basis[:, :n_targets], basis[:, n_targets:]

    def backward(
        d_true: np.ndarray, d_negative: np.ndarray, d_leading: np.ndarray
    ) -> None:
        d_weights = d_true[..., None] * at_true + d_negative @ at_negative
        d_weights[..., : d_leading.shape[-1]] += d_leading
        back_weights(d_weights)
        d_psi = back_basis(
            np.hstack([d_true[..., None] * weights, d_negative.mT @ weights])
        )
        d_psi_negative = d_psi[:, n_targets:]
        if len(psi_negative) == 1:
            d_psi_negative = d_psi_negative.sum(axis=0, keepdims=True)
        scorer.phi_y.backward(tape_true, d_psi[:, :n_targets])
        scorer.phi_y.backward(tape_negative, d_psi_negative)
        back_summary(back_state())

    true = np.einsum("btk,btk->bt", weights, at_true)
    return true, weights @ at_negative.mT, weights, backward


class LikelihoodObjective:
    """The log-likelihood, normalised over stratified draws from the base measure."""

    def __init__(self, energy: Energy, rng: np.random.Generator) -> None:
        self.learner, self.parameters = energy, energy.scorer.parameters
        n_negatives = min(3 * len(energy.encode_y.widths) + 16, _MAX_NEGATIVES)
        pool = energy.log_base.sample(n_negatives * _N_SETS, rng)
        # Neighbours in a k-d tree's order are close, so each run is a stratum.
        pool = pool[KDTree(pool, leafsize=4).indices]
        pool = pool.astype(self.parameters[0].value.dtype)
        self._points = pool[:, 0].reshape(n_negatives, _N_SETS)
        self._strata = energy.encode_y(pool).reshape(n_negatives, _N_SETS, -1)

    def __call__(
        self, episode: Episode, rng: np.random.Generator, learn: bool
    ) -> float:
        """Return the mean loss of a target row; add its gradient if ``learn``."""
        chosen, target = int(rng.integers(_N_SETS)), episode.target
        negatives = self._strata[None, :, chosen]
        true, negative, _, backward = episode_scores(self.learner, episode, negatives)
        losses, d_true, d_negative = ranking_loss(
            true, negative, self._inside(target, chosen)
        )
        shares = target.weights / target.weights.sum()
        if learn:
            backward(shares * d_true, shares[..., None] * d_negative, np.zeros(0))
        return float(np.vdot(shares, losses))

    def _inside(self, target: Rows, chosen: int) -> np.ndarray | None:
        """Return which negatives lie within each target's bounds, if it has any."""
        if (target.low == target.high).all():
            return None
        points, period = self._points[:, chosen], self.learner.support.period[0]
        if np.isfinite(period):
            points = target.low + (points - target.low) % period
        return (target.low < points) & (points < target.high)


class ContrastiveObjective:
    """Noise-contrastive estimation against a KDE of each task's y.

    The network b, which stands in for the log normaliser, sees x through the task's
    embedding of it. It is needed only in training.
    """

    def __init__(
        self, energy: Energy, hidden: Sequence[int], rng: np.random.Generator
    ) -> None:
        self.learner, self._k = energy, energy.scorer.k
        dtype = energy.scorer.parameters[0].value.dtype
        self._b = MLP([self._k, *hidden, 1], rng, output_gain=0.1, dtype=dtype)
        self.parameters: list[Parameter] = energy.scorer.parameters + self._b.parameters

    def __call__(
        self, episode: Episode, rng: np.random.Generator, learn: bool
    ) -> float:
        """Return the mean loss of a target row; add its gradient if ``learn``."""
        energy, target = self.learner, episode.target
        negatives, log_kde = kde_negatives(
            episode, energy.encode_y.period, _N_KDE_NEGATIVES, rng
        )
        points = np.hstack([target.Y, negatives])
        offset = energy.log_base(points.reshape(-1, points.shape[2]))
        offset = (offset.reshape(log_kde.shape) - log_kde).astype(target.Y.dtype)
        offset[:, -_N_KDE_NEGATIVES:][~energy.support.contains(negatives)] = -np.inf
        encoded = energy.encode_y(negatives.astype(target.Y.dtype))
        true, negative, weights, backward = episode_scores(energy, episode, encoded)
        b, tape = self._b.forward(weights[..., : self._k])
        losses, d_true, d_negative = nce_loss(
            true + b[..., 0] + offset[:, :-_N_KDE_NEGATIVES],
            negative + b + offset[:, None, -_N_KDE_NEGATIVES:],
        )
        shares = target.weights / target.weights.sum()
        if learn:
            d_true, d_negative = shares * d_true, shares[..., None] * d_negative
            d_b = (d_true + d_negative.sum(axis=2))[..., None]
            backward(d_true, d_negative, self._b.backward(tape, d_b, input_grad=True))
        return float(np.vdot(shares, losses))
