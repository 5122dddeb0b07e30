"""The base measures that score matching may start from."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._data import median_gap, robust_scale, row_labels
from ..distributions import BaseMeasure

BASE_MEASURES = {"auto", "gaussian", "student", "mixture"}
_DEGREES = 4.0
_MIXTURE_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_MIXTURE_ROWS = 2000


def gaussian_measure(n_columns: int) -> BaseMeasure:
    return BaseMeasure.single(np.zeros(n_columns), 2 * np.eye(n_columns), np.inf)


def student_measure(Y: np.ndarray) -> BaseMeasure:
    """Return a Student-t about the bulk of `Y`, and twice as wide."""
    some = Y[:: 1 + len(Y) // 20_000]
    root = np.diag(2 * robust_scale(some))
    return BaseMeasure.single(np.median(some, axis=0), root, _DEGREES)


def mixture_measure(
    Y: np.ndarray, rng: np.random.RandomState
) -> tuple[BaseMeasure, float]:
    """Return a Gaussian mixture of `Y`, sized by BIC, with a Student-t for the tails.

    Also return how much its own rows flatter its mean log density (Akaike's term).
    """
    from sklearn.mixture import GaussianMixture

    tails = student_measure(Y)
    Y = Y[rng.permutation(len(Y))[:_MIXTURE_ROWS]]
    Y = Y[np.sort(np.unique(row_labels(Y), return_index=True)[1])]
    if len(Y) < 2:
        return tails, 0.0
    n, d = Y.shape
    unit = np.maximum(median_gap(Y), 2e-3 * robust_scale(Y))  # The least deviation.
    Z, seed, fits = Y / unit, rng.randint(2**31), []
    # Quadrature meshes follow the axes, so in one or two columns components do too.
    for shape in ["diag"] if d <= 2 else ["diag", "full"]:
        scores: list[float] = []
        for size in (k for k in _MIXTURE_SIZES if k == 1 or 10 * k <= n):
            # k-means proper would start OpenMP, which can hang forked workers.
            fit = GaussianMixture(
                size,
                covariance_type=shape,
                reg_covar=1.0,
                init_params="k-means++",
                random_state=seed,
            )
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                scores.append(fit.fit(Z).bic(Z))
            fits.append((scores[-1], fit))
            if np.argmin(scores) < len(scores) - 2:
                break
    bic, fit = min(fits, key=lambda pair: pair[0])
    kept = (n * fit.weights_ >= 5) | (fit.weights_ == fit.weights_.max())
    covariances = fit.covariances_[kept]
    if fit.covariance_type == "diag":
        covariances = covariances[:, :, None] * np.eye(d)
    mixture = BaseMeasure(
        fit.weights_[kept] / fit.weights_[kept].sum(),
        fit.means_[kept] * unit,
        unit[:, None] * np.linalg.cholesky(covariances),
        np.full(kept.sum(), np.inf),
    )
    n_parameters = (bic + 2 * n * fit.score(Z)) / np.log(n)
    return mixture.mixed(tails, 0.01 + min(2 / n, 0.5)), n_parameters / n
