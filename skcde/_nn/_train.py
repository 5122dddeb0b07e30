"""Adam (Kingma and Ba 2015), and the training loop shared by every neural model."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._runtime import check_memory, progress
from ._layers import Parameter

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8

# Floats of 8 bytes: a weight has Adam's copies, and a unit a value per row of a batch.
_FLOATS_PER_WEIGHT, _FLOATS_PER_UNIT = 10, 5000
# The weights that are judged and kept are a moving average over about this share of
# the steps so far (Polyak and Juditsky 1992). Tuned on small conditional benchmarks.
_AVERAGED_SHARE = 0.25
_TOLERANCE = 1e-4  # A held-out loss that falls by less has stalled.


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


def check_network_memory(sizes: Sequence[int], n_copies: int = 1) -> None:
    """Refuse to train `n_copies` of a network with these widths if they cannot fit."""
    n_weights = sum(int(a) * int(b) for a, b in pairwise(sizes))
    check_memory(
        n_copies * (_FLOATS_PER_WEIGHT * n_weights + _FLOATS_PER_UNIT * sum(sizes)),
        "Training this network",
        "Lower n_components or hidden_layer_sizes; a few hundred at most is usual.",
    )


class History(NamedTuple):
    """What `train` saw: one mean training loss and one held-out loss per check."""

    loss_curve: np.ndarray
    validation_curve: np.ndarray
    n_iter: int


def train(
    parameters: Sequence[Parameter],
    batch_loss: Callable[[], float],
    validation_loss: Callable[[], float] | None,
    *,
    max_iter: int,
    learning_rate: float,
    check_every: int = 50,
    patience: int = 10,
    margin: float = 0.0,
    weight_decay: float = 0.0,
    verbose: bool = False,
) -> History:
    """Run Adam with cosine decay, and leave ``parameters`` at their best values.

    ``batch_loss`` draws a batch, adds to the gradients and returns the loss; it is
    called at most ``max_iter`` times. ``validation_loss`` is called before the
    first step and then every ``check_every`` steps. When ``patience`` checks in a
    row fail to lower it clearly, training returns to the best values, brings the
    rate down to zero over half as many checks, and stops: a stall at a high rate
    is often only noise. The starting values are kept unless they are beaten by
    ``margin``. The values that are judged and kept are a moving average of the
    steps'. With ``validation_loss=None`` all the steps are taken.
    """
    adam = Adam(parameters, weight_decay)
    best_values, average = adam.values.copy(), adam.values.copy()
    best = validation_loss() - margin if validation_loss else math.inf
    losses: list[float] = []
    held_out: list[float] = []
    start, stop, rate = 0, max_iter, learning_rate
    recent: list[float] = []
    n_stalled = 0
    for step in progress(range(1, max_iter + 1), "Training", verbose):
        recent.append(float(batch_loss()))
        adam.step(rate * cosine_decay((step - 1 - start) / (stop - start)))
        average += (adam.values - average) / (1 + _AVERAGED_SHARE * (step - 1 - start))
        if step % check_every and step < stop:
            continue
        losses.append(sum(recent) / len(recent))
        recent.clear()
        if validation_loss is not None:
            latest, adam.values[:] = adam.values.copy(), average
            held_out.append(float(validation_loss()))
            adam.values[:] = latest
            n_stalled = 0 if held_out[-1] < best - _TOLERANCE else n_stalled + 1
            if held_out[-1] < best or math.isnan(best):
                best, best_values = held_out[-1], average.copy()
            if n_stalled == patience and start == 0:
                adam.values[:] = best_values
                rate *= 0.5 * cosine_decay(step / stop)
                start, stop = step, min(stop, step + check_every * (patience // 2))
        if step == stop:
            break
    if validation_loss is not None:
        adam.values[:] = best_values
    if not np.isfinite(losses).any():
        raise ValueError("The training loss is not finite; try a lower learning_rate.")
    return History(np.array(losses), np.array(held_out), step)
