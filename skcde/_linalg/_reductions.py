"""Reductions on the hot path."""

import numpy as np


def log_sum_exp(logs: np.ndarray) -> np.ndarray:
    """Return log(sum(exp(logs))) over the last axis, which has a finite entry.

    Several times quicker than SciPy's: one temporary, and no subnormal numbers.
    """
    top = logs.max(-1, keepdims=True)
    terms = logs - top
    np.exp(np.maximum(terms, -700.0, out=terms), out=terms)
    return top[..., 0] + np.log(terms.sum(-1))
