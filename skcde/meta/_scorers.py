"""Scores s(x, y) = weights(x) . basis(y) that depend on a task's context.

Arrays have one leading axis for tasks. Each step returns its result and a function
that takes the result's gradient and adds to the gradients of all that fed it.
A task's state is a tuple of `Parameter`, so that it collects gradients.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._nn import MLP, Linear, Parameter
from .._persistence import saved

Backward = Callable[..., Any]

State = tuple[Parameter, ...]

# Adam moves every weight at one rate; the logs of the penalties need a higher one.
_HYPERPARAMETER_SPEED = 5.0
_MIN_ALPHA = 1e-4  # about the rounding error of a float32 Gram matrix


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


class Scorer(ABC):
    """Turns a context and encoded points into weights and a basis.

    ``phi_y`` maps encoded y to the ``k`` features that `basis` starts from.
    """

    k: int
    phi_y: MLP

    @property
    def parameters(self) -> list[Parameter]:
        parts = [part for part in vars(self).values() if isinstance(part, MLP | Linear)]
        return [parameter for part in parts for parameter in part.parameters]

    @abstractmethod
    def summary(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, Backward]:
        """Return a weighted sum over each task's encoded context rows."""

    @abstractmethod
    def condition(self, summary: np.ndarray, n: np.ndarray) -> tuple[State, Backward]:
        """Return the state of tasks with ``n`` context rows each.

        The backward pass takes nothing and returns the gradient of ``summary``.
        """

    @abstractmethod
    def weights(
        self, state: State, X: np.ndarray, baseline: np.ndarray | None = None
    ) -> tuple[np.ndarray, Backward]:
        """Return the weights of encoded rows; the first ones multiply phi_y(y)."""

    def basis(self, state: State, psi: np.ndarray) -> tuple[np.ndarray, Backward]:
        """Return the basis at psi = phi_y(y); backward returns psi's gradient."""
        return psi, np.asarray


class KernelEmbedding(Scorer):
    """What both conditional mean embeddings share: features and their moments."""

    _shared_term: bool
    _initial_hyperparameters: tuple[float, ...]

    def __init__(
        self,
        sizes: tuple[int, int],
        hidden: Sequence[int],
        k: int,
        alpha: float | None,
        rng: np.random.Generator,
        dtype: type = np.float32,
    ) -> None:
        self.k, self.alpha = k, alpha
        n_out = 2 * k if self._shared_term else k
        self.phi_x = MLP([sizes[0], *hidden, n_out], rng, dtype=dtype)
        self.phi_x.layers[-1].weight.value[:, self.k :] = 0
        self.phi_y = MLP([sizes[1], *hidden, self.k], rng, dtype=dtype)
        self.log_hyperparameters = Linear(
            1, len(self._initial_hyperparameters), rng, gain=0, dtype=dtype
        )
        self.log_hyperparameters.bias.value[:] = (
            np.log(self._initial_hyperparameters) / _HYPERPARAMETER_SPEED
        )
        if self._shared_term:
            self.refine = MLP([k, 4 * k, k], rng, "relu", output_gain=0.1, dtype=dtype)

    def summary(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, Backward]:
        (phi, tape_x), (psi, tape_y) = self.phi_x.forward(X), self.phi_y.forward(Y)
        roots = np.sqrt(weights)[..., None]
        both = np.concatenate([phi[..., : self.k], psi], axis=2) * roots

        def backward(d_moments: np.ndarray) -> None:
            d_both = roots * both @ (d_moments + d_moments.mT)
            d_phi = np.zeros_like(phi)
            d_phi[..., : self.k] = d_both[..., : self.k]
            self.phi_x.backward(tape_x, d_phi)
            self.phi_y.backward(tape_y, d_both[..., self.k :])

        return both.mT @ both, backward

    def hyperparameters(self, n: np.ndarray) -> tuple[np.ndarray, Backward]:
        """Return positive numbers, each a learned power of the context's size.

        The first two are the ridge penalties, unless ``alpha`` fixes them.
        """
        size = (np.log1p(n)[:, None] - 3) / 2
        logs = _HYPERPARAMETER_SPEED * self.log_hyperparameters(size)
        clipped = np.clip(logs, -7, 12)
        values = np.exp(clipped)
        slope = _HYPERPARAMETER_SPEED * values * (clipped == logs)
        if self.alpha is not None:
            values[:, :2], slope[:, :2] = max(self.alpha, _MIN_ALPHA), 0
        return values, lambda d_values: self.log_hyperparameters.backward(
            size, d_values * slope
        )


@saved("ForwardEmbedding")
class ForwardEmbedding(KernelEmbedding):
    """s(x, y) = <phi_y(y), C_(Y|X) phi_x(x)>, as in Ton et al. (2019)."""

    _shared_term = False
    _initial_hyperparameters = (1.0,)  # alpha

    def condition(self, summary: np.ndarray, n: np.ndarray) -> tuple[State, Backward]:
        x, y = slice(self.k), slice(self.k, None)
        alpha, back_alpha = self.hyperparameters(n)
        solution, _, back_ridge = ridge(summary[:, x, x], summary[:, x, y], alpha[:, 0])
        operator = Parameter(solution, solution.dtype)

        def backward() -> np.ndarray:
            grad = np.zeros_like(summary)
            grad[:, x, x], grad[:, x, y], d_alpha = back_ridge(operator.grad)
            back_alpha(d_alpha[:, None])
            return grad

        return (operator,), backward

    def weights(
        self, state: State, X: np.ndarray, baseline: np.ndarray | None = None
    ) -> tuple[np.ndarray, Backward]:
        (operator,) = state
        phi, tape = self.phi_x.forward(X)

        def backward(d_weights: np.ndarray) -> None:
            operator.grad += phi.mT @ d_weights
            self.phi_x.backward(tape, d_weights @ operator.value.mT)

        return phi @ operator.value, backward


@saved("TwoWayEmbedding")
class TwoWayEmbedding(KernelEmbedding):
    """Ridge regressions from x to y and from y to x, and a term shared by all tasks.

    With phi = phi_x(x), psi = phi_y(y) and positive a, b, c from `hyperparameters`::

        s(x, y) = <psi, w + r(w)> - b t |phi - C_(X|Y) psi|^2 / 2 + c log t
        w = a C_(Y|X) phi + g(x) + h(baseline)

    g and h are shared by all tasks, and r is a small network. 1 / t(y) is the
    predictive variance of the reverse regression, which mutes it where the
    context has no y nearby.
    """

    _shared_term = True
    _initial_hyperparameters = (8.0, 2.0, 0.1, 0.05, 0.1)  # both alphas, a, b, c
    from_baseline: MLP | None = None

    def add_baseline(self, hidden: Sequence[int], rng: np.random.Generator) -> None:
        """Let the shared term see two statistics of a simpler model's prediction."""
        dtype = self.phi_x.layers[0].bias.value.dtype
        self.from_baseline = MLP([2, *hidden, self.k], rng, output_gain=0, dtype=dtype)

    def condition(self, summary: np.ndarray, n: np.ndarray) -> tuple[State, Backward]:
        x, y = slice(self.k), slice(self.k, None)
        values, back_values = self.hyperparameters(n)
        to_y, _, back_to_y = ridge(summary[:, x, x], summary[:, x, y], values[:, 0])
        to_x, inverse, back_to_x = ridge(
            summary[:, y, y], summary[:, y, x], values[:, 1]
        )
        parts = to_y, to_x, inverse, values[:, None, 2:]
        state = tuple(Parameter(part, summary.dtype) for part in parts)

        def backward() -> np.ndarray:
            d_to_y, d_to_x, d_inverse, d_gains = (part.grad for part in state)
            grad = np.empty_like(summary)
            grad[:, x, x], grad[:, x, y], d_first = back_to_y(d_to_y)
            grad[:, y, y], grad[:, y, x], d_second = back_to_x(d_to_x, d_inverse)
            back_values(np.column_stack([d_first, d_second, d_gains[:, 0]]))
            return grad

        return state, backward

    def weights(
        self, state: State, X: np.ndarray, baseline: np.ndarray | None = None
    ) -> tuple[np.ndarray, Backward]:
        to_y, _, _, gains = state
        k, (a, b, c) = self.k, np.split(gains.value, 3, axis=2)
        out, tape = self.phi_x.forward(X)
        phi, shared = out[..., :k], out[..., k:]
        embedding = phi @ to_y.value
        w = a * embedding + shared
        if self.from_baseline is not None:
            assert baseline is not None
            term, tape_baseline = self.from_baseline.forward(baseline)
            w += term
        correction, tape_refine = self.refine.forward(w)
        ones = np.ones_like(phi[..., :1])
        reverse = np.concatenate([phi, -dot(phi, phi) / 2, -ones / 2], axis=2)

        def backward(d_weights: np.ndarray) -> None:
            d_w, d_reverse, d_c = np.split(d_weights, [k, 2 * k + 2], axis=2)
            d_w = d_w + self.refine.backward(tape_refine, d_w, input_grad=True)
            if self.from_baseline is not None:
                self.from_baseline.backward(tape_baseline, d_w)
            d_gains = [dot(d_w, embedding), dot(d_reverse, reverse), d_c]
            gains.grad += np.concatenate(d_gains, axis=2).sum(axis=1, keepdims=True)
            to_y.grad += a * (phi.mT @ d_w)
            d_phi = d_w @ (a * to_y.value).mT
            d_phi += b * (d_reverse[..., :k] - d_reverse[..., k, None] * phi)
            self.phi_x.backward(tape, np.concatenate([d_phi, d_w], axis=2))

        return np.concatenate([w + correction, b * reverse, c * ones], axis=2), backward

    def basis(self, state: State, psi: np.ndarray) -> tuple[np.ndarray, Backward]:
        _, to_x, inverse, _ = state
        k = self.k
        m, solved = psi @ to_x.value, psi @ inverse.value
        t = 1 / (1 + np.maximum(dot(psi, solved), 0))
        t_m, square = t * m, dot(m, m)

        def backward(d_basis: np.ndarray) -> np.ndarray:
            d_psi, d_t_m, d_t, d_square, d_log = np.split(
                d_basis, [k, 2 * k, 2 * k + 1, 2 * k + 2], axis=2
            )
            d_m = t * d_t_m + 2 * d_square * t_m
            d_variance = -t * (d_log + t * (d_t + dot(d_t_m, m) + d_square * square))
            to_x.grad += psi.mT @ d_m
            inverse.grad += psi.mT @ (d_variance * psi)
            return d_psi + d_m @ to_x.value.mT + 2 * d_variance * solved

        return np.concatenate([psi, t_m, t, t * square, np.log(t)], axis=2), backward


@saved("MeanEmbedding")
class MeanEmbedding(Scorer):
    """s(x, y) = <phi_y(y), h(x, r)>, with r the mean of a network of (x, y) pairs."""

    def __init__(
        self,
        sizes: tuple[int, int],
        hidden: Sequence[int],
        k: int,
        rng: np.random.Generator,
        dtype: type = np.float32,
    ) -> None:
        self.k = k
        self.pair = MLP([sum(sizes), *hidden, k], rng, "relu", dtype=dtype)
        self.head = MLP([sizes[0] + k, *hidden, k], rng, "relu", 0.1, dtype)
        self.phi_y = MLP([sizes[1], *hidden, k], rng, dtype=dtype)

    def summary(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, Backward]:
        return pair_sum(self.pair, X, Y, weights)

    def condition(self, summary: np.ndarray, n: np.ndarray) -> tuple[State, Backward]:
        count = np.where(n > 0, n, 1)[:, None]
        mean = Parameter(summary / count, summary.dtype)
        return (mean,), lambda: mean.grad / count

    def weights(
        self, state: State, X: np.ndarray, baseline: np.ndarray | None = None
    ) -> tuple[np.ndarray, Backward]:
        (mean,) = state
        weights, back_head = given_code(self.head, X, mean.value)

        def backward(d_weights: np.ndarray) -> None:
            mean.grad += back_head(d_weights)

        return weights, backward
