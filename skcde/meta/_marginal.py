"""The base measure of the energy models: a smooth fit to all tasks' y together."""

import numpy as np

from .._data import rounded
from .._persistence import retired_names
from ..distributions import BaseMeasure, Support
from ._encoding import Encoding

__getattr__ = retired_names(__name__)

_OVERLAPS = (0.6, 1.0, 2.0, 4.0)  # a component's width over its basis function's
_TAIL_WIDTHS, _TAIL_SHARES = np.array([1.5, 6.0]), np.array([0.02, 0.001])


def fit_marginal(Y: np.ndarray, encoding: Encoding, support: Support) -> BaseMeasure:
    """Put a component on each centre of ``encoding``, and two wide ones for the tails.

    Akaike's criterion chooses how much the components overlap.
    """
    Y = Y[:: 1 + len(Y) // 10_000]
    nearest = encoding.squared_distances(Y).argmin(axis=1)
    counts = np.bincount(nearest, minlength=len(encoding.widths)) + 0.5
    shares = np.r_[counts / counts.sum(), _TAIL_SHARES]
    centres = np.vstack([encoding.centres, np.tile(np.median(Y, axis=0), (2, 1))])
    candidates, criteria = [], []
    for overlap in _OVERLAPS:
        widths = np.r_[overlap * encoding.widths, _TAIL_WIDTHS][:, None]
        widths = np.minimum(widths, rounded(support.length) / 2)  # Wider is flat.
        measure = BaseMeasure.gaussians(shares / shares.sum(), centres, widths, support)
        n_free = 2 * len(counts) * (_OVERLAPS[0] / overlap) ** Y.shape[1]
        candidates.append(measure)
        criteria.append(n_free - measure(Y).sum())
    return candidates[np.argmin(criteria)]
