"""The neural process of Garnelo et al. (2018): a Gaussian y given x and a latent z."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from .._linalg import log_sum_exp
from .._nn import MLP, Parameter
from .._persistence import saved
from ..distributions import Densities, GaussianMixtures, Support
from ._encoding import Encoding
from ._episodes import Episode
from ._scorers import Backward, given_code, pair_sum

_N_DRAWS = 32  # of z, over which a prediction is a mixture
_MIN_SCALE = 0.01


def mean_and_scale(out: np.ndarray) -> tuple[np.ndarray, np.ndarray, Backward]:
    """Read a network's output as a Gaussian; backward takes both gradients."""
    mean, raw = np.split(out, 2, axis=-1)

    def backward(d_mean: np.ndarray, d_scale: np.ndarray) -> np.ndarray:
        return np.concatenate([d_mean, d_scale * expit(raw)], axis=-1)

    return mean, _MIN_SCALE + np.logaddexp(0, raw), backward


def folded_loss(
    Y: np.ndarray, mean: np.ndarray, scale: np.ndarray, support: Support
) -> np.ndarray:
    """Return minus the log density of Gaussians folded into the support.

    The result stacks that and its slopes by ``mean`` and ``scale``, each shaped as Y.
    """
    result = np.empty((3, *Y.shape), mean.dtype)
    for j in range(Y.shape[-1]):
        signs, shifts = support.column(j).images(1.5 * support.length[j])
        images = (Y[..., j, None] * signs[:, 0] + shifts[:, 0]).astype(mean.dtype)
        residuals = (images - mean[..., j, None]) / scale[..., j, None]
        exponents = -np.square(residuals, dtype=float) / 2
        total = log_sum_exp(exponents)
        pulls = np.exp(np.maximum(exponents - total[..., None], -30)) * residuals
        result[0, ..., j] = np.log(np.sqrt(2 * np.pi) * scale[..., j]) - total
        result[1, ..., j] = -pulls.sum(axis=-1) / scale[..., j]
        result[2, ..., j] = (1 - (pulls * residuals).sum(axis=-1)) / scale[..., j]
    return result


@saved("LatentProcess")
class LatentProcess:
    """The `Learner` of `NeuralProcess`, and its own `Objective`."""

    def __init__(
        self,
        encode_x: Encoding,
        encode_y: Encoding,
        support: Support,
        hidden: Sequence[int],
        k: int,
        rng: np.random.Generator,
        dtype: type = np.float32,
    ) -> None:
        self.encode_x, self.encode_y, self.support = encode_x, encode_y, support
        n_x, n_out = encode_x.size, 2 * support.n_columns
        self.pair = MLP([n_x + encode_y.size, *hidden, k], rng, "relu", dtype=dtype)
        self.latent = MLP([k, *hidden[:1], 2 * k], rng, "relu", dtype=dtype)
        self.decoder = MLP([n_x + k, *hidden, n_out], rng, "relu", 0.1, dtype)
        half = rng.standard_normal((_N_DRAWS // 2, k))
        self.draws = np.vstack([half, -half])
        self.floats_per_row = _N_DRAWS * (n_x + k + sum(hidden) + 8 * n_out)

    @property
    def learner(self) -> "LatentProcess":
        return self

    @property
    def parameters(self) -> list[Parameter]:
        return self.pair.parameters + self.latent.parameters + self.decoder.parameters

    def ready(self, episodes: list[Episode]) -> "LatentProcess":
        return self

    def summary(self, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        return self._total(X[None], Y[None], np.ones((1, len(X))))[0]

    def densities(self, summary: np.ndarray, n: int, X: np.ndarray) -> Densities:
        mean, scale, _ = mean_and_scale(self.latent(summary / n))
        encoded = np.broadcast_to(
            self.encode_x(X), (_N_DRAWS, len(X), self.encode_x.size)
        )
        out = given_code(self.decoder, encoded, mean + scale * self.draws)[0]
        means, scales, _ = mean_and_scale(out.swapaxes(0, 1))
        return GaussianMixtures(np.zeros(means.shape[:2]), means, scales, self.support)

    def __call__(
        self, episode: Episode, rng: np.random.Generator, learn: bool
    ) -> float:
        """Return minus the evidence lower bound a target row; see `Objective`."""
        context, target = episode
        (seen, back_seen), (new, back_new) = self._total(*context), self._total(*target)
        n_seen = context.mask.sum(axis=1, keepdims=True)
        n_new = target.mask.sum(axis=1, keepdims=True)
        counts = np.stack([np.maximum(n_seen, 1), n_seen + n_new])
        out, tape = self.latent.forward(np.stack([seen, seen + new]) / counts)
        (prior_mean, mean), (prior_scale, scale), back_latent = mean_and_scale(out)
        shift, ratio = (mean - prior_mean) / prior_scale, scale / prior_scale
        divergence = np.sum((shift**2 + ratio**2 - 1) / 2 - np.log(ratio))

        noise = rng.standard_normal(mean.shape).astype(mean.dtype)
        out, back_decoder = given_code(
            self.decoder, self.encode_x(target.X), mean + scale * noise
        )
        y_mean, y_scale, back_y = mean_and_scale(out)
        losses, d_y_mean, d_y_scale = folded_loss(
            target.Y, y_mean, y_scale, self.support
        )
        mask = target.mask[..., None]

        n = n_new.sum()
        if learn:
            d_z = back_decoder(back_y(d_y_mean, d_y_scale) * mask / n)
            d_means = np.stack([-shift, shift]) / (n * prior_scale)
            d_scales = np.stack([1 - shift**2 - ratio**2, ratio - 1 / ratio])
            d_scales /= n * prior_scale
            d_means[1] += d_z
            d_scales[1] += d_z * noise
            d_out = back_latent(d_means, d_scales)
            d_prior, d_all = self.latent.backward(tape, d_out, input_grad=True) / counts
            back_seen(d_prior + d_all)
            back_new(d_all)
        return float((np.sum(mask * losses) + divergence) / n)

    def _total(
        self, X: np.ndarray, Y: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, Backward]:
        return pair_sum(self.pair, self.encode_x(X), self.encode_y(Y), mask)
