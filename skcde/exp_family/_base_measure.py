"""The base measures that score matching may start from."""

import numpy as np

from .._data import median_gap, quantiles, robust_scale, row_labels
from .._linalg import log_sum_exp
from ..base import effective_rows
from ..distributions import BaseMeasure
from ._gaussian_mixture import gaussian_mixture

BASE_MEASURES = {"auto", "gaussian", "student", "mixture"}
_DEGREES = 4.0
_MIXTURE_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_MIXTURE_ROWS = 2000


def gaussian_measure(n_columns: int) -> BaseMeasure:
    return BaseMeasure.single(np.zeros(n_columns), 2 * np.eye(n_columns), np.inf)


def student_measure(Y: np.ndarray, weights: np.ndarray) -> BaseMeasure:
    """Return a Student-t about the bulk of `Y`, and twice as wide."""
    some = slice(None, None, 1 + len(Y) // 20_000)
    root = np.diag(2 * robust_scale(Y[some], weights[some]))
    return BaseMeasure.single(
        quantiles(Y[some], [0.5], weights[some])[0], root, _DEGREES
    )


def mixture_measure(
    Y: np.ndarray, weights: np.ndarray, rng: np.random.RandomState
) -> tuple[BaseMeasure, float]:
    """Return a Gaussian mixture of `Y`, sized by BIC, with a Student-t for the tails.

    Also return the optimism of its in-sample mean log density (Akaike's term).
    A saved model's normaliser starts from this mixture, so with equal weights its
    steps and its use of `rng` must not change.
    """
    tails = student_measure(Y, weights)
    rows = rng.permutation(len(Y))[:_MIXTURE_ROWS]
    rows = rows[np.sort(np.unique(row_labels(Y[rows]), return_index=True)[1])]
    if len(rows) < 2:
        return tails, 0.0
    Y, weights = Y[rows], weights[rows] / weights[rows].mean()
    n, d = effective_rows(weights), Y.shape[1]
    unit = np.maximum(median_gap(Y), 2e-3 * robust_scale(Y))  # The least deviation.
    Z, seed, fits = Y / unit, rng.randint(2**31), []
    # Quadrature meshes follow the axes, so in one or two columns components do too.
    for is_diagonal in [True] if d <= 2 else [True, False]:
        scores: list[float] = []
        for size in (k for k in _MIXTURE_SIZES if k == 1 or 10 * k <= n):
            fit = gaussian_mixture(Z, weights, size, is_diagonal, seed)
            loss = -np.average(log_sum_exp(fit.joint_logs(Z)), weights=weights)
            scores.append(2 * n * loss + fit.n_parameters * np.log(n))
            fits.append((scores[-1], fit))
            if np.argmin(scores) < len(scores) - 2:
                break
    fit = min(fits, key=lambda pair: pair[0])[1]
    kept = (fit.counts >= 5) | (fit.counts == fit.counts.max())
    mixture = BaseMeasure(
        fit.weights[kept] / fit.weights[kept].sum(),
        fit.means[kept] * unit,
        unit[:, None] * fit.roots[kept],
        np.full(kept.sum(), np.inf),
    )
    return mixture.mixed(tails, 0.01 + min(2 / n, 0.5)), fit.n_parameters / n
