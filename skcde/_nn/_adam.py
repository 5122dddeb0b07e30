"""Adam (Kingma and Ba 2015) with gradient clipping and decoupled weight decay."""

import math
from collections.abc import Sequence

import numpy as np

from ._layers import Parameter

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8


def cosine_decay(share: float) -> float:
    """Return the factor on the learning rate after a ``share`` of the steps."""
    return 0.5 + 0.5 * math.cos(math.pi * share)


class Adam:
    """Minimise over ``parameters``, which share one dtype.

    Their values and gradients become views of the flat arrays ``values`` and
    ``grads``, so that a step costs the same few calls for any number of layers.
    The gradient's norm is clipped at 1; ``weight_decay`` shrinks matrices
    but not biases.
    """

    def __init__(
        self, parameters: Sequence[Parameter], weight_decay: float = 0.0
    ) -> None:
        self.values = np.concatenate([p.value.ravel() for p in parameters])
        self.grads = np.zeros_like(self.values)
        self._decay = np.zeros_like(self.values)
        start = 0
        for parameter in parameters:
            shape = parameter.value.shape
            part = slice(start, start + parameter.value.size)
            parameter.value = self.values[part].reshape(shape)
            parameter.grad = self.grads[part].reshape(shape)
            self._decay[part] = weight_decay * (len(shape) > 1)
            start = part.stop
        self._mean = np.zeros_like(self.values)
        self._square = np.zeros_like(self.values)
        self._n_steps = 0

    def step(self, learning_rate: float) -> None:
        """Move the values and zero the gradients; skip a gradient that overflowed."""
        with np.errstate(over="ignore", invalid="ignore"):
            norm = math.sqrt(self.grads @ self.grads)
        if math.isfinite(norm):
            if norm > 1:
                self.grads *= 1 / norm
            self._n_steps += 1
            self._mean += (1 - _BETA_1) * (self.grads - self._mean)
            self._square += (1 - _BETA_2) * (self.grads**2 - self._square)
            if self._n_steps % 64 == 0:
                self._drop_tiny_moments()
            spread = np.sqrt(self._square / (1 - _BETA_2**self._n_steps)) + _EPSILON
            move = self._mean / ((1 - _BETA_1**self._n_steps) * spread)
            self.values -= learning_rate * (move + self._decay * self.values)
        self.grads[:] = 0

    def _drop_tiny_moments(self) -> None:
        """Keep the moments of idle units from decaying into slow subnormal numbers."""
        for moment in (self._mean, self._square):
            moment[np.abs(moment) < 1e-30] = 0
