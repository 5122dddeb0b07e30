"""What the networks share: well-scaled data, batches and early stopping."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._data import rounded
from .._nn import MLP, History, Parameter, check_network_memory, train
from ..base import COUNT, POSITIVE, Dataset, robust_mean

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
