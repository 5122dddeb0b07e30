"""The RKHS side of the doubly dual embedding: the function f and its steps."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import softmax

from .._kernels import Kernel
from .._nn import circle_columns, circle_features
from .._persistence import saved
from ..distributions import Support
from ._adversary import Adversary

BATCH_SIZE, N_POINTS = 256, 16  # Rows of an f step, and values of y for each.
_STEP = 0.5  # of a full preconditioned step
_JITTER = 1e-6


@saved("RadialBasis")
@dataclass(frozen=True)
class RadialBasis:
    """Gaussian kernels at `centres`, periodic where the support is."""

    centres: np.ndarray
    bandwidth: np.ndarray
    support: Support

    def _kernel(self) -> tuple[Kernel, np.ndarray]:
        kernel = Kernel("gaussian", self.bandwidth[circle_columns(self.support.period)])
        return kernel, circle_features(self.centres, self.support.period)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        kernel, centres = self._kernel()
        return kernel(circle_features(points, self.support.period), centres)

    def slope(
        self, weights: np.ndarray, rows: np.ndarray, features: np.ndarray
    ) -> np.ndarray:
        """Return the gradient of each ``weights[row] . basis`` in circle features."""
        kernel, centres = self._kernel()
        terms = weights[rows] * kernel(features, centres)
        offsets = terms @ centres - terms.sum(1, keepdims=True) * features
        return offsets / np.square(kernel.bandwidth)


def saddle_coefficients(
    X: np.ndarray,
    inputs: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    x_basis: RadialBasis,
    y_basis: RadialBasis,
    adversary: Adversary,
    *,
    alpha: float,
    learning_rate: float,
    decays: Iterable[float],
) -> np.ndarray:
    """Return a, for f = sum_j a_j k(x, x_j) k(y, y_j), after one step per decay factor.

    A step raises E_data f - E_g f - alpha |f|^2 / 2, preconditioned by the second
    moments of the kernels. `inputs` is `X` as the adversary's networks take it.

    The sampler always lags behind f, which would then overshoot. So the draws for a
    row, joined by its own y, are weighted by exp(f - nu): the model's density over the
    sampler's. The weights are equal at the saddle point.
    """
    gram = x_basis(x_basis.centres) * y_basis(y_basis.centres)
    penalty = alpha * gram
    ridge = penalty + _JITTER * np.eye(len(gram))
    coefficients, moments = np.zeros(len(gram)), None
    n = min(len(X), BATCH_SIZE)
    for decay in decays:
        rows = adversary.rng.choice(len(X), n, replace=False)
        x_terms = x_basis(X[rows])
        slope = partial(y_basis.slope, x_terms * coefficients)
        adversary.follow(inputs[rows], slope, learning_rate * (0.1 + 0.9 * decay))

        repeated = np.repeat(inputs[rows], N_POINTS, axis=0)
        points = adversary.draw(repeated)
        points[::N_POINTS] = Y[rows]
        terms = y_basis(points).reshape(n, N_POINTS, -1) * x_terms[:, None]
        terms[terms < 1e-30] = 0  # Their products would be slow subnormal numbers.
        nu = adversary.log_ratios(repeated, points).reshape(n, N_POINTS)
        shares = weights[rows, None] / weights[rows].sum()
        masses = (shares * softmax(terms @ coefficients - nu, axis=1)).ravel()
        observed, terms = terms[:, 0], terms.reshape(len(points), -1)

        rooted = np.sqrt(masses + 1e-30)[:, None] * terms
        latest = (observed.T @ (shares * observed) + rooted.T @ rooted) / 2
        moments = latest if moments is None else (moments + latest) / 2
        gradient = shares[:, 0] @ observed - masses @ terms - penalty @ coefficients
        coefficients += _STEP * decay * np.linalg.solve(moments + ridge, gradient)
    return coefficients
