"""Copies of a user's estimator that draw from the fit's own generator."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator


def seeded_clone(estimator: Any, rng: np.random.RandomState) -> Any:
    """Return a clone in which every `random_state` that was None is a number."""
    copy = clone(estimator)
    if isinstance(copy, FrozenEstimator):
        return copy
    unset = [
        name
        for name, value in sorted(copy.get_params().items())
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return copy.set_params(**{name: rng.randint(2**31 - 1) for name in unset})
