"""The posterior of a Gaussian-process classifier's length scales."""

import numpy as np
from _data import read_table
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dpotrf, dpotrs
from scipy.special import expit

PRIOR_VARIANCE, RIDGE, N_IMPORTANCE = 5.0, 1e-3, 100


def whitened_glass():
    """Return the whitened features, and +1 for window glass or -1 for the rest."""
    table = read_table("glass").to_numpy(float)
    X = table[:, :-1] - table[:, :-1].mean(axis=0)
    X = solve_triangular(np.linalg.cholesky(np.cov(X.T)), X.T, lower=True).T
    return X, np.where(table[:, -1] <= 4, 1.0, -1.0)


def cholesky(matrix):
    """Return the lower factor of a symmetric matrix, which is overwritten."""
    factor, failure = dpotrf(matrix.T, lower=1, overwrite_a=1, clean=0)
    if failure:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return factor


def laplace_fit(K, y):
    """Return a, s and L of the Gaussian approximation to the latent values' posterior.

    Its mean is K a and its precision K^-1 + diag(s^2), and L L' = I + s K s.
    Importance sampling is unbiased around any such Gaussian, so a fixed four Newton
    steps are enough. Fewer leave it too narrow, and the weights heavy-tailed.
    """
    latent = 2 * (K @ y) / (K.sum(axis=1) + 2)
    for _ in range(4):
        miss = expit(-y * latent)
        s = np.sqrt(miss * (1 - miss))
        B = K * s
        B *= s[:, None]
        B.flat[:: len(y) + 1] += 1
        L = cholesky(B)
        b = s**2 * latent + y * miss
        a = b - s * dpotrs(L, s * (K @ b), lower=1)[0]
        latent = K @ a
    return a, s, L


class LengthScalePosterior:
    """Maps theta to the log of an unbiased estimate of p(theta) p(y | theta).

    The kernel is exp(-sum_j (x_j - x'_j)^2 / (2 exp(theta_j))), the likelihood is
    logistic, and each theta_j is N(0, 5) beforehand.
    """

    def __init__(self, X, y, seed):
        self.X, self.y, self.rng = X, y, np.random.default_rng(seed)

    def covariance(self, theta):
        Z = self.X * np.exp(-np.clip(theta, -25, 25) / 2)
        half = np.square(Z).sum(axis=1) / 2
        K = Z @ Z.T
        K -= half
        K -= half[:, None]
        np.exp(np.clip(K, -30, 0, out=K), out=K)
        K.flat[:: len(K) + 1] = 1 + RIDGE
        return K

    def __call__(self, theta):
        K, y = self.covariance(theta), self.y
        a, s, L = laplace_fit(K, y)
        mean = K @ a

        # Draws of the prior, conditioned on made-up observations of precision s^2.
        half = N_IMPORTANCE // 2
        first, second = self.rng.standard_normal((2, half, len(y)))
        prior = dtrmm(1.0, cholesky(K.copy()), first.T, lower=1)
        update = dpotrs(L, s[:, None] * prior + second.T, lower=1)[0]
        offsets = (prior - K @ (s[:, None] * update)).T
        offsets = np.vstack([offsets, -offsets])

        logs = np.square(offsets) @ s**2 / 2 - offsets @ a
        logs -= np.log1p(np.exp(-y * (mean + offsets))).sum(axis=1)
        log_mean = logs.max() + np.log(np.exp(logs - logs.max()).mean())
        evidence = log_mean - a @ mean / 2 - np.log(L.diagonal()).sum()
        return evidence - theta @ theta / (2 * PRIOR_VARIANCE)
