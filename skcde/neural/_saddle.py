"""The doubly dual embedding: the function f, and its sampler and dual.

log Z(x) is the largest value of E_g f - KL(g | q0) over densities g, and KL(g | q0) is
the largest value of 1 + E_g nu - E_q0 exp(nu) over functions nu. At their best, g is
the model's density and nu is log(g / q0).
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import softmax

from .._kernels import Kernel
from .._nn import Adam, circle_columns, circle_features, through_circles
from .._persistence import saved
from ..distributions import Support
from ._training import flat_network

#: Maps row numbers and `circle_features` of y to the gradient of f in the features.
Slope = Callable[[np.ndarray, np.ndarray], np.ndarray]

_SAMPLER_STEPS, _DUAL_STEPS = 5, 3  # per step of f, and per step of the sampler
_ADVERSARY_BATCH = 64
_SAMPLER_PACE = 0.1  # The sampler moves slowly, so that the dual stays near its best.
_LARGEST_DUAL = 10.0

BATCH_SIZE, N_POINTS = 256, 16  # Rows of an f step, and values of y for each.
_STEP = 0.5  # of a full preconditioned step
_JITTER = 1e-6


class Adversary:
    """The sampler y = noise + reach * network(x, noise), and its dual.

    The noise comes from q0, and `reach` is the width of q0's features: the dual could
    not keep track of a sampler that jumped across them.
    """

    def __init__(
        self,
        n_features: int,
        base_draws: np.ndarray,
        reach: np.ndarray | float,
        support: Support,
        sizes: Sequence[int],
        rng: np.random.Generator,
    ) -> None:
        self.base_draws, self.support, self.rng = base_draws, support, rng
        self.reach = reach
        d, n_circle = support.n_columns, len(circle_columns(support.period))
        self.sampler = flat_network([n_features + d, *sizes, d], rng)
        self.dual = flat_network([n_features + n_circle, *sizes, 1], rng)
        self._sampler_adam = Adam(self.sampler.parameters)
        self._dual_adam = Adam(self.dual.parameters)

    def _noise(self, n_rows: int) -> np.ndarray:
        return self.base_draws[self.rng.integers(len(self.base_draws), size=n_rows)]

    def _dual_inputs(self, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        return np.hstack([X, circle_features(Y, self.support.period)])

    def draw(self, X: np.ndarray) -> np.ndarray:
        """Return one y for each row."""
        noise = self._noise(len(X))
        shift = self.sampler(np.hstack([X, noise]))
        return self.support.fold(noise + self.reach * shift)

    def log_ratios(self, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """Return nu(x, y), the estimate of log(g / q0), for each row."""
        return self.dual(self._dual_inputs(X, Y))[:, 0]

    def dual_backward(self, X: np.ndarray, Y: np.ndarray, base: np.ndarray) -> None:
        """Add the dual's gradient of mean exp(nu(x, base)) - mean nu(x, y)."""
        inputs = self._dual_inputs(np.vstack([X, X]), np.vstack([Y, base]))
        nu, tape = self.dual.forward(inputs)
        grad = np.exp(np.minimum(nu, _LARGEST_DUAL))
        grad[: len(X)] = -1
        self.dual.backward(tape, grad / len(X))

    def sampler_backward(
        self, X: np.ndarray, rows: np.ndarray, noise: np.ndarray, slope: Slope
    ) -> None:
        """Add the sampler's gradient of mean (nu - f), at its draws for some `rows`."""
        shift, tape = self.sampler.forward(np.hstack([X[rows], noise]))
        free = noise + self.reach * shift
        Y = self.support.fold(free)
        inputs = self._dual_inputs(X[rows], Y)
        nu, dual_tape = self.dual.forward(inputs)
        grad = self.dual.backward(dual_tape, np.ones_like(nu), input_grad=True)
        self._dual_adam.grads[:] = 0
        grad = grad[:, X.shape[1] :] - slope(rows, inputs[:, X.shape[1] :])
        if self.support.is_bounded:
            reflection = np.sign(self.support.fold(free + 1e-7) - Y)
            grad = reflection * through_circles(grad, Y, self.support.period)
        self.sampler.backward(tape, self.reach * grad / len(rows))

    def follow(self, X: np.ndarray, slope: Slope, learning_rate: float) -> None:
        """Move the sampler towards q0 exp(f) on the rows of `X`."""
        shape = _SAMPLER_STEPS, 1 + _DUAL_STEPS, _ADVERSARY_BATCH
        for rows, *dual_batches in self.rng.integers(len(X), size=shape):
            for batch in X[dual_batches]:
                self.dual_backward(batch, self.draw(batch), self._noise(len(batch)))
                self._dual_adam.step(learning_rate)
            self.sampler_backward(X, rows, self._noise(len(rows)), slope)
            self._sampler_adam.step(_SAMPLER_PACE * learning_rate)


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
