"""The cdf and the density of one-column Gaussian mixtures, in one compiled pass."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from .._kernels import negative_exp
from .._runtime import jit, plain_floats

_KNEE = 4.5


def _tail_polynomial(degree: int) -> tuple[float, ...]:
    """Return P, highest power first: Phi(-z) = exp(-z^2 / 2) t P(2 t - 1) to 1e-14.

    Here t = 1 / (1 + z / knee). Unlike a call of erfc, this vectorises.
    """

    def ratio(u: np.ndarray) -> np.ndarray:
        t = (u + 1) / 2
        return erfcx(_KNEE * (1 / t - 1) / np.sqrt(2)) / (2 * t)

    series = Chebyshev.interpolate(ratio, degree).convert(kind=Polynomial)
    return tuple(series.coef[::-1].tolist())


_TAIL = _tail_polynomial(degree=23)  # Its terms are summed four at a time.


@jit
def _fill_sums(
    weights: np.ndarray,
    means: np.ndarray,
    inverses: np.ndarray,
    y: np.ndarray,
    pdf: np.ndarray,
    cdf: np.ndarray,
) -> None:
    m = weights.shape[1]
    z, bell, u, tail = np.empty(m), np.empty(m), np.empty(m), np.empty(m)
    for row in range(len(pdf)):
        w, mean = weights[row], means[row % len(means)]
        inverse, points = inverses[row % len(inverses)], y[row % len(y)]
        for k in range(len(points)):
            point, height, mass = points[k], 0.0, 0.0
            if np.isnan(point):
                continue
            for j in range(m):
                z[j] = (point - mean[j]) * inverse[j]
                bell[j] = negative_exp(0.5 * z[j] * z[j])
                height += w[j] * inverse[j] * bell[j]
            pdf[row, k] = height / np.sqrt(2 * np.pi)
            if not len(cdf):
                continue
            for j in range(m):
                u[j], tail[j] = 2 * _KNEE / (_KNEE + abs(z[j])) - 1, 0.0
            for i in range(0, len(_TAIL), 4):  # Short inner loops vectorise.
                a, b, c, d = _TAIL[i], _TAIL[i + 1], _TAIL[i + 2], _TAIL[i + 3]
                for j in range(m):
                    tail[j] = (((tail[j] * u[j] + a) * u[j] + b) * u[j] + c) * u[j] + d
            for j in range(m):
                beyond = tail[j] * (u[j] + 1) / 2 * bell[j]
                mass += w[j] * (1 - beyond if z[j] > 0 else beyond)
            cdf[row, k] = mass


def normal_sums(
    weights: np.ndarray, means: np.ndarray, scales: np.ndarray, y: np.ndarray, cdf: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cdf, if asked for, and the density, each (rows, k); 0 where y is NaN.

    `weights` is (rows, components). The others may have one row that all share.
    """
    n, m = weights.shape
    means, inverses = (np.broadcast_to(a, (len(a), m)) for a in (means, 1 / scales))
    arrays = map(plain_floats, (weights, means, inverses, y))
    heights, masses = np.zeros((n, y.shape[1])), np.zeros((n * cdf, y.shape[1]))
    _fill_sums(*arrays, heights, masses)
    return masses, heights
