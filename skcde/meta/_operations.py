"""Steps that the meta-learners share, each with its backward pass.

Arrays have one leading axis for tasks. Each step returns its result and a function
that takes the result's gradient and adds to the gradients of all that fed it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._nn import MLP

Backward = Callable[..., Any]


def ridge(
    gram: np.ndarray, cross: np.ndarray, alpha: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Backward]:
    """Return (gram + alpha I)^-1 cross, that inverse, and the backward pass.

    The backward pass maps the gradients of the solution and (optionally) the
    inverse to those of ``gram``, ``cross`` and ``alpha``, which has one value a task.
    """
    identity = np.eye(gram.shape[-1], dtype=gram.dtype)
    inverse = np.linalg.inv(gram + alpha[:, None, None] * identity)
    solution = inverse @ cross

    def backward(
        d_solution: np.ndarray, d_inverse: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        d_cross = inverse @ d_solution
        d_gram = -d_cross @ solution.mT
        if d_inverse is not None:
            d_gram -= inverse @ d_inverse @ inverse
        return d_gram, d_cross, np.trace(d_gram, axis1=1, axis2=2)

    return solution, inverse, backward


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return inner products along the last axis, which is kept."""
    return np.einsum("...k,...k->...", a, b)[..., None]


def pair_sum(
    network: MLP, X: np.ndarray, Y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, Backward]:
    """Return each task's weighted sum of ``network(x, y)``."""
    out, tape = network.forward(np.concatenate([X, Y], axis=2))
    total = (weights[:, None] @ out)[:, 0]
    return total, lambda grad: network.backward(
        tape, weights[..., None] * grad[:, None]
    )


def given_code(
    network: MLP, X: np.ndarray, code: np.ndarray
) -> tuple[np.ndarray, Backward]:
    """Return ``network(x, code)``, one code a task; backward returns its gradient."""
    codes = np.broadcast_to(code[:, None], (*X.shape[:2], code.shape[1]))
    out, tape = network.forward(np.concatenate([X, codes], axis=2))

    def backward(grad: np.ndarray) -> np.ndarray:
        d_input = network.backward(tape, grad, input_grad=True)
        return d_input[..., X.shape[2] :].sum(axis=1)

    return out, backward
