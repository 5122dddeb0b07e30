"""The training loop shared by every neural model."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._runtime import check_memory, progress
from ._adam import Adam, cosine_decay
from ._layers import Parameter

# Floats of 8 bytes: a weight has Adam's copies, and a unit a value per row of a batch.
_FLOATS_PER_WEIGHT, _FLOATS_PER_UNIT = 10, 5000
# The weights that are judged and kept are a moving average over about this share of
# the steps so far (Polyak and Juditsky 1992). Tuned on small conditional benchmarks.
_AVERAGED_SHARE = 0.25
_TOLERANCE = 1e-4  # A held-out loss that falls by less has stalled.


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
