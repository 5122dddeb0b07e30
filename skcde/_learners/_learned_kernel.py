"""A kernel with learned warps, stretches and projections, and the loss that fits it.

Each column is warped to z_j, a convex blend of its `RankBasis`. Then

    k(x, x') = a_0 matern52(|u - u'|) + a_1 exp(-|v - v'|) + l . l' + constant,

where u joins z * s_0 with the projection z A, and v = z * s_1. l joins z * s_2 with
each curved column's ramps times c_j, which makes an additive model with steps. A row's
noise variance is a_2 exp(z . g), and rows of one group share an effect of variance
a_3. Everything keeps the dtype of the basis.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._linalg import inverse_and_log_det
from .._persistence import saved

CONSTANT = 0.3
_JITTER = 2e-5  # Of the prior variance: what a single-precision factorisation needs.


class Embedding(NamedTuple):
    """Rows as the three kernels see them, and their warped columns."""

    Z: np.ndarray
    U: np.ndarray
    V: np.ndarray
    L: np.ndarray


def _distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Return Euclidean distances by one matrix product."""
    left = np.column_stack([A, np.square(A).sum(1), np.ones(len(A), A.dtype)])
    right = np.column_stack([-2 * B, np.ones(len(B), B.dtype), np.square(B).sum(1)])
    squares = left @ right.T
    if A is B:
        np.fill_diagonal(squares, 0)
    # The offset keeps the root smooth at equal rows, where rounding would show.
    np.abs(squares, out=squares)
    squares += 1e-6
    return np.sqrt(squares, out=squares)


@saved("LearnedKernel")
@dataclass(frozen=True)
class LearnedKernel:
    """The hyperparameters, or a gradient in them."""

    blend_logits: np.ndarray  # (columns, terms)
    log_stretches: np.ndarray  # (3, columns): s
    projection: np.ndarray  # (columns, rank): A
    log_variances: np.ndarray  # (4,): a
    noise_slopes: np.ndarray  # (columns,): g
    log_curves: np.ndarray | None = None  # (curved,): c
    curved: np.ndarray | None = None  # Numbers of columns; this is not learned.

    @property
    def parameters(self) -> list[np.ndarray]:
        return [part for name, part in vars(self).items() if name != "curved"]

    @property
    def blend(self) -> np.ndarray:
        shares = np.exp(self.blend_logits)
        return shares / shares.sum(1, keepdims=True)

    def embed(self, terms: np.ndarray) -> Embedding:
        """Embed the rows whose basis is `terms` (columns, rows, terms)."""
        Z, s = (terms @ self.blend[..., None])[..., 0].T, np.exp(self.log_stretches)
        U = np.hstack([Z * s[0], Z @ self.projection])
        L = Z * s[2]
        if self.log_curves is not None:
            ramps = terms[self.curved, :, 2:] * np.exp(self.log_curves)[:, None, None]
            L = np.hstack([L, *ramps])
        return Embedding(Z, U, Z * s[1], L)

    def linear_weights(self, terms: np.ndarray, dual: np.ndarray) -> np.ndarray:
        """Return l . l' times `dual`, as weights (columns, terms, outputs)."""
        sums, d = self.embed(terms).L.T @ dual, len(terms)
        slopes = np.exp(self.log_stretches[2, :, None]) * sums[:d]
        weights = self.blend[..., None] * slopes[:, None]
        if self.log_curves is not None:
            ramps = sums[d:].reshape(-1, terms.shape[2] - 2, dual.shape[1])
            weights[self.curved, 2:] += np.exp(self.log_curves)[:, None, None] * ramps
        return weights

    def _parts(self, left: Embedding, right: Embedding) -> tuple[np.ndarray, ...]:
        """Return the whole kernel, its two radial parts, and what their slopes need."""
        r, q = _distances(left.U, right.U), _distances(left.V, right.V)
        decay = np.exp(self.log_variances[0] - r.clip(max=30))
        slope = (1 + r) * decay
        r *= r
        r *= decay
        smooth = slope + r / 3
        rough = np.exp(self.log_variances[1] - q.clip(max=30))
        whole = left.L @ right.L.T.copy()
        whole += smooth
        whole += rough
        whole += CONSTANT
        return whole, smooth, rough, slope, q

    def __call__(self, left: Embedding, right: Embedding) -> np.ndarray:
        return self._parts(left, right)[0]

    def prior_variance(self, rows: Embedding) -> np.ndarray:
        radial = np.exp(self.log_variances[:2]).sum()
        return radial + np.square(rows.L).sum(1) + CONSTANT

    def noise(self, rows: Embedding) -> np.ndarray:
        return np.exp((self.log_variances[2] + rows.Z @ self.noise_slopes).clip(-14, 5))

    def add_noise(
        self, K: np.ndarray, noise: np.ndarray, groups: np.ndarray | None
    ) -> np.ndarray:
        """Turn the kernel matrix `K` into the covariance of y, in place."""
        np.fill_diagonal(K, (1 + _JITTER) * K.diagonal() + noise)
        if groups is not None:
            K += np.exp(self.log_variances[3]) * (groups[:, None] == groups)
        return K


class Loss(NamedTuple):
    """A kernel's loss and its gradient, and each row's expected squared noise."""

    value: float
    gradient: LearnedKernel
    noise_ratios: np.ndarray  # Over the kernel's own noise variance.


def expected_squares(
    noise: np.ndarray, dual: np.ndarray, precisions: np.ndarray
) -> np.ndarray:
    """Return E[(y - f)^2] from K^-1 Y (rows, outputs) and the diagonal of K^-1."""
    bias = noise**2 * np.square(dual).mean(1)
    return bias + np.maximum(noise - noise**2 * precisions, 0)


def _leaving_one_out(inverse: np.ndarray, dual: np.ndarray) -> tuple[float, np.ndarray]:
    """Return twice the rows' negative log-likelihood, each given all the others.

    Its gradient in K follows (Sundararajan and Keerthi 2001).
    """
    precisions = inverse.diagonal()
    errors = dual / precisions[:, None]
    squares = (errors * dual).mean(1)
    scaled = inverse * np.sqrt((1 + squares) / precisions)
    solved = inverse @ errors / dual.shape[1]
    gradient = scaled @ scaled.T
    gradient -= np.hstack([solved, dual]) @ np.hstack([dual, solved]).T
    return float((squares - np.log(precisions)).sum()), gradient


def kernel_loss(
    kernel: LearnedKernel,
    terms: np.ndarray,
    Y: np.ndarray,
    noise_factors: np.ndarray,
    groups: np.ndarray | None,
    local_share: float = 0.0,
) -> Loss:
    """Return the negative log evidence, per column of `Y` and less a constant.

    A `local_share` of it gives way to the leave-one-out loss. The evidence spends a
    wrong kernel on the broad shape, and misses what near rows have in common.
    """
    Z, U, V, L = rows = kernel.embed(terms)
    K, smooth, rough, slope, q = kernel._parts(rows, rows)
    own_noise = kernel.noise(rows)
    noise = own_noise * noise_factors
    G, log_det = inverse_and_log_det(kernel.add_noise(K, noise, groups))
    dual = G @ Y
    ratios = expected_squares(noise, dual, G.diagonal()) / own_noise
    value = log_det + float((Y * dual).sum(0).mean())
    local = _leaving_one_out(G, dual) if local_share else None
    G -= np.dot(dual, dual.T / Y.shape[1])  # Twice the gradient in K.
    if local is not None:
        value += local_share * (local[0] - value)
        G *= 1 - local_share
        G += local_share * local[1]
    by_log_noise = G.diagonal() * noise / 2
    by_group = 0 if groups is None else G[groups[:, None] == groups].sum()
    np.fill_diagonal(G, (1 + _JITTER) * G.diagonal())
    by_variances = [
        np.vdot(G, smooth) / 2,
        np.vdot(G, rough) / 2,
        by_log_noise.sum(),
        by_group * np.exp(kernel.log_variances[3]) / 2,
    ]
    slope *= G
    rough *= G
    rough /= q
    np.fill_diagonal(rough, 0)
    by_U = (slope @ U - slope.sum(1)[:, None] * U) / 3
    by_V, by_L = rough @ V - rough.sum(1)[:, None] * V, G @ L
    by_stretched, by_projected = np.split(by_U, [Z.shape[1]], axis=1)
    by_curves = (by_L * L)[:, len(terms) :].sum(0).reshape(-1, terms.shape[2] - 2)
    by_L = by_L[:, : len(terms)]
    by_parts = np.exp(kernel.log_stretches)[:, None] * [by_stretched, by_V, by_L]
    by_Z = by_parts.sum(0) + by_projected @ kernel.projection.T
    by_Z += np.outer(by_log_noise, kernel.noise_slopes)
    by_blend, blend = (by_Z.T[:, None] @ terms)[:, 0], kernel.blend
    gradient = LearnedKernel(
        blend * (by_blend - (by_blend * blend).sum(1, keepdims=True)),
        (by_parts * Z).sum(1),
        Z.T @ by_projected,
        np.array(by_variances, Z.dtype),
        by_log_noise @ Z,
        by_curves.sum(1),
    )
    return Loss(value / 2, gradient, ratios)
