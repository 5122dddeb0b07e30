"""What the networks share: well-scaled data, batches and early stopping."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .._data import rounded
from .._nn import MLP, History, Parameter, train
from .._runtime import check_memory
from ..base import COUNT, POSITIVE, Dataset, robust_mean

CONSTRAINTS: dict[str, Any] = {
    "n_components": [COUNT],
    "hidden_layer_sizes": ["array-like"],
    "learning_rate": [POSITIVE],
    "max_iter": [COUNT],
}


def check_network_memory(n_weights: int, n_units: int) -> None:
    """Refuse a network whose weights, with Adam's copies, and units would not fit."""
    check_memory(
        4 * n_weights + 4000 * n_units,
        "Training this network",
        "Lower n_components or hidden_layer_sizes; a few hundred at most is usual.",
    )


def flat_network(sizes: Sequence[int], rng: Any, dtype: type = np.float64) -> MLP:
    """Return a network that starts near 0, with its bends spread over the inputs."""
    check_network_memory(sum(a * b for a, b in pairwise(sizes)), sum(sizes))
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


def held_out_split(
    data: Dataset, rng: np.random.RandomState, max_held_out: int = 2000
) -> tuple[np.ndarray, np.ndarray]:
    """Return the training row numbers, and a fifth held out up to about a limit."""
    return data.folds(rng, len(data), max_held_out)[0]


def train_by_likelihood(
    parameters: Sequence[Parameter],
    log_likelihoods: Callable[[np.ndarray, bool], np.ndarray],
    split: tuple[np.ndarray, np.ndarray],
    rng: np.random.RandomState,
    **options: Any,
) -> History:
    """Raise the likelihood on batches until that of the held-out rows stalls.

    ``log_likelihoods(rows, backward)`` returns one value for each row number. With
    `backward` it also adds the gradient of minus their mean to the parameters.
    """
    rows, held_out = split
    batch_size = int(np.clip(len(rows) // 16, 64, 256))
    draws = np.random.default_rng(rng.randint(2**31))

    def batch_loss() -> float:
        batch = draws.choice(rows, min(batch_size, len(rows)), replace=False)
        return -log_likelihoods(batch, True).mean()

    return train(
        parameters,
        batch_loss,
        lambda: -float(robust_mean(log_likelihoods(held_out, False))),
        check_every=int(np.clip(len(rows) // 8, 5, 100)),
        patience=20,
        **options,
    )
