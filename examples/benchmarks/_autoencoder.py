"""The score that a denoising autoencoder implies (Alain and Bengio 2014)."""

import numpy as np
from sklearn.base import BaseEstimator

from skcde._nn import MLP, train

WIDTH, BATCH_SIZE, N_STEPS = 64, 128, 6000


def score_matching_loss(model, X, step=1e-5):
    """Return a model's Fisher divergence less a constant (Hyvarinen 2005)."""
    score = model.grad_log_density(X)
    divergence = sum(
        (model.grad_log_density(X + step * axis) - score) @ axis / step
        for axis in np.eye(X.shape[1])
    )
    return np.mean(np.square(score).sum(axis=1) / 2 + divergence)


class AutoencoderScore(BaseEstimator):
    """A network r undoes Gaussian noise, and (r(x) - x) / noise^2 estimates the score.

    Here r(x) = x + noise * network(x). Training stops early, by the score-matching
    loss of the `held_out` points.
    """

    def __init__(self, noise, held_out, random_state=None):
        self.noise = noise
        self.held_out = held_out
        self.random_state = random_state

    def fit(self, X):
        rng, d = np.random.default_rng(self.random_state), X.shape[1]
        self.mean_, self.scale_ = X.mean(axis=0), X.std(axis=0).max() / 3
        self.network_ = MLP([d, WIDTH, WIDTH, d], rng, output_gain=0.1, dtype="f4")
        self.network_.layers[0].bias.value += rng.normal(0, 2, WIDTH)

        def batch_loss():
            # Opposite noises cancel most of the gradient's variance.
            clean = np.tile(rng.choice(X, BATCH_SIZE // 2), (2, 1))
            noise = rng.standard_normal((BATCH_SIZE // 2, d))
            noise = np.vstack([noise, -noise])
            inputs = self._inputs(clean + self.noise * noise).astype("f4")
            output, tape = self.network_.forward(inputs)
            error = output + noise.astype("f4")
            self.network_.backward(tape, 2 * error / BATCH_SIZE)
            return np.square(error).sum() / BATCH_SIZE

        train(
            self.network_.parameters,
            batch_loss,
            lambda: score_matching_loss(self, self.held_out),
            max_iter=N_STEPS,
            learning_rate=0.01,
            check_every=300,
            patience=8,
        )
        return self

    def _inputs(self, X):
        return (X - self.mean_) / self.scale_

    def grad_log_density(self, X):
        return self.network_(self._inputs(X)) / self.noise
