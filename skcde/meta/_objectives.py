"""The training objectives of the energy models, p(y | x) ~ q0(y) exp s(x, y)."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from .._nn import MLP, Parameter
from ._energy import Energy
from ._episodes import Episode
from ._losses import kde_fakes, nce_loss, ranking_loss
from ._scorers import Backward

_N_SETS = 128  # of fakes, drawn before training
_MAX_FAKES = 256
_N_KDE_FAKES = 64


def episode_scores(
    energy: Energy, episode: Episode, encoded_fakes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Backward]:
    """Return the scores of true and fake y, the weights, and the backward pass.

    ``encoded_fakes`` has shape (n_tasks or 1, n_fakes, n_encoded). The backward
    pass takes the gradients of both scores and of the leading weights.
    """
    (context, target), scorer = episode, energy.scorer
    n_tasks, n_targets = target.mask.shape
    summary, back_summary = scorer.summary(
        energy.encode_x(context.X), energy.encode_y(context.Y), context.mask
    )
    state, back_state = scorer.condition(summary, context.mask.sum(axis=1))
    weights, back_weights = scorer.weights(state, energy.encode_x(target.X))
    psi_true, tape_true = scorer.phi_y.forward(energy.encode_y(target.Y))
    psi_fake, tape_fake = scorer.phi_y.forward(encoded_fakes)
    psi_fakes = np.broadcast_to(psi_fake, (n_tasks, *psi_fake.shape[1:]))
    basis, back_basis = scorer.basis(state, np.hstack([psi_true, psi_fakes]))
    at_true, at_fake = basis[:, :n_targets], basis[:, n_targets:]

    def backward(d_true: np.ndarray, d_fake: np.ndarray, d_leading: np.ndarray) -> None:
        d_weights = d_true[..., None] * at_true + d_fake @ at_fake
        d_weights[..., : d_leading.shape[-1]] += d_leading
        back_weights(d_weights)
        d_psi = back_basis(
            np.hstack([d_true[..., None] * weights, d_fake.mT @ weights])
        )
        d_psi_fake = d_psi[:, n_targets:]
        if len(psi_fake) == 1:
            d_psi_fake = d_psi_fake.sum(axis=0, keepdims=True)
        scorer.phi_y.backward(tape_true, d_psi[:, :n_targets])
        scorer.phi_y.backward(tape_fake, d_psi_fake)
        back_summary(back_state())

    true = np.einsum("btk,btk->bt", weights, at_true)
    return true, weights @ at_fake.mT, weights, backward


class LikelihoodObjective:
    """The log-likelihood, normalised over stratified draws from the base measure."""

    def __init__(self, energy: Energy, rng: np.random.Generator) -> None:
        self.learner, self.parameters = energy, energy.scorer.parameters
        n_fakes = min(3 * len(energy.encode_y.widths) + 16, _MAX_FAKES)
        pool = energy.log_base.sample(n_fakes * _N_SETS, rng)
        # Neighbours in a k-d tree's order are close, so each run is a stratum.
        pool = pool[KDTree(pool, leafsize=4).indices]
        pool = pool.astype(self.parameters[0].value.dtype)
        self._strata = energy.encode_y(pool).reshape(n_fakes, _N_SETS, -1)

    def __call__(
        self, episode: Episode, rng: np.random.Generator, learn: bool
    ) -> float:
        """Return the mean loss of a target row; add its gradient if ``learn``."""
        fakes = self._strata[None, :, rng.integers(_N_SETS)]
        true, fake, _, backward = episode_scores(self.learner, episode, fakes)
        losses, d_true, d_fake = ranking_loss(true, fake)
        shares = episode.target.mask / episode.target.mask.sum()
        if learn:
            backward(shares * d_true, shares[..., None] * d_fake, np.zeros(0))
        return float(np.vdot(shares, losses))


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
        fakes, log_kde = kde_fakes(episode, energy.encode_y.period, _N_KDE_FAKES, rng)
        points = np.hstack([target.Y, fakes])
        offset = energy.log_base(points.reshape(-1, points.shape[2]))
        offset = (offset.reshape(log_kde.shape) - log_kde).astype(target.Y.dtype)
        offset[:, -_N_KDE_FAKES:][~energy.support.contains(fakes)] = -np.inf
        encoded = energy.encode_y(fakes.astype(target.Y.dtype))
        true, fake, weights, backward = episode_scores(energy, episode, encoded)
        b, tape = self._b.forward(weights[..., : self._k])
        losses, d_true, d_fake = nce_loss(
            true + b[..., 0] + offset[:, :-_N_KDE_FAKES],
            fake + b + offset[:, None, -_N_KDE_FAKES:],
        )
        shares = target.mask / target.mask.sum()
        if learn:
            d_true, d_fake = shares * d_true, shares[..., None] * d_fake
            d_b = (d_true + d_fake.sum(axis=2))[..., None]
            backward(d_true, d_fake, self._b.backward(tape, d_b, input_grad=True))
        return float(np.vdot(shares, losses))
