"""What the networks share: well-scaled data, a mixture head, and early stopping.

The head's outputs are (rows, 1 + 2 * columns, components): the logits of the weights,
each column's means, and each column's log scales.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._data import median_gap, quantiles, rounded
from .._nn import (
    MLP,
    History,
    Parameter,
    check_network_memory,
    folded_log_likelihood,
    softmax_and_log_sum,
    train,
)
from ..base import COUNT, POSITIVE, Dataset, robust_mean

_LOG_SCALE_LIMIT = 15.0
_LEAST_FLOOR, _GREATEST_FLOOR = 1e-4, 0.25  # of a scale, in the units of y's bulk
_FLOOR_TIMES_ROWS = 4.0  # Fewer rows need wider components. Tuned on simulations.
_INITIAL_LOG_SCALE = -0.5

CONSTRAINTS: dict[str, Any] = {
    "n_components": [COUNT],
    "hidden_layer_sizes": ["array-like"],
    "learning_rate": [POSITIVE],
    "max_iter": [COUNT],
}
# Batches, checks and stopping. Tuned on the conditional benchmarks.
_MAX_HELD_OUT = 2000
_DECAY_TIMES_ROWS = 30.0  # Like a prior, weight decay matters more with fewer rows.
_CHANCE_GAIN = 2.0  # Total held-out log-likelihood that training must gain.
_BATCHES_PER_EPOCH, _BATCH_SIZES = 16, (64, 256)
_ROWS_PER_STEP_OF_A_CHECK, _STEPS_OF_A_CHECK, _PATIENCE = 8, (5, 100), 20


def scale_floor(Y: np.ndarray) -> np.ndarray:
    """Return each column's least scale, which keeps components off single values."""
    floor = np.maximum(0.5 * median_gap(Y), _FLOOR_TIMES_ROWS / len(Y))
    return floor.clip(_LEAST_FLOOR, _GREATEST_FLOOR).astype(Y.dtype)


def initial_outputs(
    Y: np.ndarray, weights: np.ndarray, n_components: int
) -> np.ndarray:
    """Return one row of outputs that spreads equal components over the quantiles."""
    levels = (np.arange(n_components) + 0.5) / n_components
    means = quantiles(Y, levels.tolist(), weights).T
    log_scales = np.full(means.shape, _INITIAL_LOG_SCALE)
    return np.vstack([np.zeros(n_components), means, log_scales])


def mixture_parameters(
    outputs: np.ndarray, floor: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return logits (rows, components), means and scales (rows, columns, components).

    `floor` broadcasts to (rows, columns).
    """
    d = outputs.shape[1] // 2
    log_scales = np.clip(outputs[:, 1 + d :], -_LOG_SCALE_LIMIT, _LOG_SCALE_LIMIT)
    return outputs[:, 0], outputs[:, 1 : 1 + d], floor[..., None] + np.exp(log_scales)


def mixture_likelihood(
    outputs: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    floor: np.ndarray,
    images: tuple[np.ndarray, np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's log-likelihood, and its gradient in the outputs.

    `low` and `high` are the bounds of y, (rows, columns), and equal if it is exact.
    """
    logits, means, scales = mixture_parameters(outputs, floor)
    logs, d_means, d_scales = folded_log_likelihood(
        low[..., None], high[..., None], means, scales, images
    )
    prior, log_total = softmax_and_log_sum(logits, 1)
    posterior, log_joint = softmax_and_log_sum(logits + logs.sum(1), 1)
    parts = [
        (posterior - prior)[:, None],
        posterior[:, None] * d_means,
        posterior[:, None] * d_scales * (scales - floor[..., None]),
    ]
    return log_joint - log_total, np.concatenate(parts, axis=1)


def flat_network(sizes: Sequence[int], rng: Any, dtype: type = np.float64) -> MLP:
    """Return a network that starts near 0, with its units spread over the inputs."""
    check_network_memory(sizes)
    network = MLP(sizes, rng, output_gain=0.02, dtype=dtype)
    if len(sizes) > 2:
        first, spread = network.layers[0], 1 + 1 / sizes[0]
        first.weight.value *= spread
        first.bias.value += rng.normal(0, 0.7 * spread, sizes[1])
    return network


def squashed(values: np.ndarray) -> np.ndarray:
    """Return a network's input: the same near 0, and logarithmic far out."""
    return 2 * np.arcsinh(values / 2)


def single_precision(values: np.ndarray) -> np.ndarray:
    """Return training data in the networks' type, the same in any of a user's units."""
    return rounded(values).astype(np.float32)


def train_by_likelihood(
    parameters: Sequence[Parameter],
    log_likelihoods: Callable[[np.ndarray, bool], np.ndarray],
    data: Dataset,
    rng: np.random.RandomState,
    weight_decay: float,
    **options: Any,
) -> History:
    """Raise the likelihood on batches until that of held-out rows or groups stalls.

    ``log_likelihoods(rows, backward)`` returns one value per row number. With
    `backward` it also adds the gradient of minus their mean to the parameters. A batch
    is a stratified draw in proportion to the weights, so its mean needs none.
    """
    rows, held_out = data.folds(rng, len(data), _MAX_HELD_OUT)[0]
    size = int(np.clip(len(rows) // _BATCHES_PER_EPOCH, *_BATCH_SIZES))
    ends = np.cumsum(data.weights[rows])
    draws = np.random.default_rng(rng.randint(2**31))

    def batch_loss() -> float:
        levels = (np.arange(size) + draws.random(size)) / size
        batch = rows[np.searchsorted(ends[:-1], levels * ends[-1])]
        return -log_likelihoods(batch, True).mean()

    def held_out_loss() -> float:
        logs = log_likelihoods(held_out, False)
        return -float(robust_mean(logs, data.weights[held_out]))

    steps = np.clip(len(rows) // _ROWS_PER_STEP_OF_A_CHECK, *_STEPS_OF_A_CHECK)
    return train(
        parameters,
        batch_loss,
        held_out_loss,
        check_every=int(steps),
        patience=_PATIENCE,
        margin=_CHANCE_GAIN / len(held_out),
        weight_decay=weight_decay + _DECAY_TIMES_ROWS / len(rows),
        **options,
    )
