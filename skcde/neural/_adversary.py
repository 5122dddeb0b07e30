"""The sampler and the dual function of the doubly dual embedding.

log Z(x) is the largest value of E_g f - KL(g | q0) over densities g, and KL(g | q0) is
the largest value of 1 + E_g nu - E_q0 exp(nu) over functions nu. At their best, g is
the model's density and nu is log(g / q0).
"""

from collections.abc import Callable, Sequence

import numpy as np

from .._nn import Adam, circle_columns, circle_features, through_circles
from ..distributions import Support
from ._training import flat_network

#: Maps row numbers and `circle_features` of y to the gradient of f in the features.
Slope = Callable[[np.ndarray, np.ndarray], np.ndarray]

_SAMPLER_STEPS, _DUAL_STEPS = 5, 3  # per step of f, and per step of the sampler
_BATCH_SIZE = 64
_SAMPLER_PACE = 0.1  # The sampler moves slowly, so that the dual stays near its best.
_LARGEST_DUAL = 10.0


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
        shape = _SAMPLER_STEPS, 1 + _DUAL_STEPS, _BATCH_SIZE
        for rows, *dual_batches in self.rng.integers(len(X), size=shape):
            for batch in X[dual_batches]:
                self.dual_backward(batch, self.draw(batch), self._noise(len(batch)))
                self._dual_adam.step(learning_rate)
            self.sampler_backward(X, rows, self._noise(len(rows)), slope)
            self._sampler_adam.step(_SAMPLER_PACE * learning_rate)
