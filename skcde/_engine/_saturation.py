"""Whether heaps on y's steps are a law of their own, or where one latent y saturates.

Zero-inflated counts need a classifier of the heap, and a model of the other rows. But a
score that is mostly at its floor or ceiling is best learned from all rows together.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from .._learners import MixtureHead
from .._members import Sample, few_steps, networks_of

_EFFORT, _FLOOR = 0.7, 1e-3
_CLEAR_GAIN = 0.02  # Nats per row: a classifier has more to it than its networks.


def saturates(sample: Sample, labels: np.ndarray) -> bool:
    """Return whether an ordered probit foretells the `labels` better than a softmax.

    y must have few steps, for then a stack has a classifier of its own to fall back on.
    """
    if few_steps(sample.rows) is None:
        return False
    labels = np.unique(labels, return_inverse=True)[1]
    sample, k = replace(sample, effort=min(sample.effort, _EFFORT)), labels.max() + 1
    shares = np.bincount(labels).cumsum()[:-1] / len(labels)
    edges, U = np.r_[-np.inf, ndtri(shares), np.inf], sample.features.U
    low, high = edges[labels], edges[labels + 1]
    heads = MixtureHead.gaussians(1), MixtureHead.softmax(k)
    if not (probit := networks_of(sample, U, low, high, heads[0])):
        return False
    softmax = networks_of(sample, U, 1.0 * labels, 1.0 * labels, heads[1])
    assert softmax is not None
    _, means, log_scales = (part[:, 0] for part in probit[1])
    chances = np.diff(
        ndtr((np.array([low, high]) - means) / np.exp(log_scales)), axis=0
    )
    others = np.exp(softmax[1].log_weights[np.arange(len(labels)), labels])
    gains = np.log((chances[0] + _FLOOR) / (others + _FLOOR))
    known = np.isfinite(gains)
    return np.average(gains[known], weights=sample.rows.weights[known]) > _CLEAR_GAIN
