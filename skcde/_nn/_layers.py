"""Parameters, the affine layer and the multilayer perceptron."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._persistence import saved


@saved("Parameter")
class Parameter:
    """A trainable array, ``value``, and the gradient summed so far, ``grad``."""

    def __init__(self, value: ArrayLike, dtype: DTypeLike = np.float64) -> None:
        self.value: np.ndarray = np.array(value, dtype=dtype)

    @cached_property
    def grad(self) -> np.ndarray:
        return np.zeros(self.value.shape, self.value.dtype)


@saved("Linear")
class Linear:
    """``X @ weight + bias`` on the last axis; weights start at N(0, gain^2 / n_in)."""

    def __init__(
        self,
        n_in: int,
        n_out: int,
        rng: np.random.Generator | np.random.RandomState,
        gain: float = 1.0,
        dtype: DTypeLike = np.float64,
    ) -> None:
        scale = gain / np.sqrt(max(n_in, 1))
        self.weight = Parameter(scale * rng.standard_normal((n_in, n_out)), dtype)
        self.bias = Parameter(np.zeros(n_out), dtype)

    @property
    def parameters(self) -> list[Parameter]:
        return [self.weight, self.bias]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        out = _rows(X) @ self.weight.value
        out += self.bias.value
        return out.reshape(*X.shape[:-1], out.shape[-1])

    def backward(self, X: np.ndarray, grad: np.ndarray) -> None:
        """Add to the parameters' gradients, given that of the output at ``X``."""
        grad = _rows(grad)
        self.weight.grad += _rows(X).T @ grad
        self.bias.grad += np.ones(len(grad), grad.dtype) @ grad

    def input_grad(self, grad: np.ndarray) -> np.ndarray:
        """Return the gradient of the input, given that of the output."""
        out = _rows(grad) @ self.weight.value.T
        return out.reshape(*grad.shape[:-1], out.shape[-1])


@saved("MLP")
class MLP:
    """A multilayer perceptron on the last axis, with an affine last layer.

    ``sizes`` lists the widths from input to output. The arithmetic follows NumPy's
    promotion: a float32 network trains in float32 on float32 batches, and answers
    float64 input in float64.

    Examples
    --------
    >>> import numpy as np
    >>> network = MLP([3, 8, 2], np.random.default_rng(0))
    >>> out, tape = network.forward(np.ones((5, 3)))
    >>> network.backward(tape, 2 * out, input_grad=True).shape  # of sum(out**2)
    (5, 3)
    """

    def __init__(
        self,
        sizes: Sequence[int],
        rng: np.random.Generator | np.random.RandomState,
        activation: Literal["tanh", "relu"] = "tanh",
        output_gain: float = 1.0,
        dtype: DTypeLike = np.float64,
    ) -> None:
        gain = {"tanh": 1.0, "relu": np.sqrt(2)}[activation]
        gains = [gain] * (len(sizes) - 2) + [output_gain]
        self.activation = activation
        self.layers = [
            Linear(n_in, n_out, rng, gain, dtype)
            for (n_in, n_out), gain in zip(pairwise(sizes), gains, strict=True)
        ]

    @property
    def parameters(self) -> list[Parameter]:
        return [parameter for layer in self.layers for parameter in layer.parameters]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.forward(X)[0]

    def forward(self, X: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the output and the tape (each layer's input) for `backward`."""
        tape = [X]
        for layer in self.layers[:-1]:
            hidden = layer(tape[-1])
            if self.activation == "tanh":
                tape.append(np.tanh(hidden, out=hidden))
            else:
                tape.append(np.maximum(hidden, 0, out=hidden))
        return self.layers[-1](tape[-1]), tape

    def backward(
        self, tape: list[np.ndarray], grad: np.ndarray, input_grad: bool = False
    ) -> np.ndarray:
        """Add to the parameters' gradients, given that of the output.

        Returns the gradient of the input if ``input_grad``, else an empty array.
        """
        for layer, hidden in zip(self.layers[:0:-1], tape[:0:-1], strict=True):
            layer.backward(hidden, grad)
            grad = layer.input_grad(grad)
            if self.activation == "tanh":
                slope = np.square(hidden)
                grad *= np.subtract(1, slope, out=slope)
            else:
                grad *= hidden > 0
        self.layers[0].backward(tape[0], grad)
        return self.layers[0].input_grad(grad) if input_grad else np.empty(0)


def _rows(X: np.ndarray) -> np.ndarray:
    """Merge the leading axes, so that a product is one BLAS call."""
    if X.ndim == 2:
        return X
    return X.reshape(np.prod(X.shape[:-1], dtype=int), X.shape[-1])
