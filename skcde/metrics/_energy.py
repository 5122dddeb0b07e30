"""The energy score, which is the CRPS of several columns."""

import numpy as np
from numpy.typing import ArrayLike

from .._runtime import jit
from ..base import mean_score
from ..distributions import Densities, Distribution, observed, of_each_row, wrapped
from ._losses import crps


@jit
def _mean_distance(
    points: np.ndarray, weights: np.ndarray, y: np.ndarray, period: np.ndarray
) -> float:
    """Return that from `y` (columns,) to the weighted `points` (columns, m)."""
    squares = np.zeros(len(weights))
    for j in range(len(y)):
        column, centre, turn = points[j], y[j], period[j]
        for i in range(len(squares)):
            gap = abs(column[i] - centre)
            squares[i] += min(gap, turn - gap) ** 2
    return (weights * np.sqrt(squares)).sum()


@jit
def _energy(
    points: np.ndarray, weights: np.ndarray, y: np.ndarray, period: np.ndarray
) -> float:
    """Return the score of the weighted `points`, with each pair taken once."""
    score = _mean_distance(points, weights, y, period)
    for i in range(1, len(weights)):
        score -= weights[i] * _mean_distance(points, weights[:i], points[:, i], period)
    return score


def _energy_scores(densities: Densities, Y: np.ndarray) -> np.ndarray:
    points, weights = densities.quadrature()
    points, period = densities.support.wrap(points), densities.support.period
    # In units of the largest gap, squares neither overflow nor vanish.
    units = np.abs(points - Y[:, None]).max((1, 2)) + 1e-290
    rows = zip(points, np.ascontiguousarray(weights), Y, units, strict=True)
    return units * [
        _energy((own / unit).T.copy(), shares, y / unit, period / unit)
        for own, shares, y, unit in rows
    ]


def energy_score(
    y_true: ArrayLike,
    distribution: Distribution,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean energy score (Gneiting and Raftery 2007); lower is better.

    It is ``E|Y - y| - E|Y - Y'| / 2`` for independent draws Y and Y', where the
    distance is Euclidean and an angle goes the short way round. For one column it is
    `crps`. It is in the units of y, so the column of widest spread counts most.

    For several columns it is summed over about 1,024 fixed quasi-random points of each
    row, and is the same on every call. On Gaussian mixtures of 2 to 10 columns, a
    row's error is under 0.4% (root mean square), and the bias under 0.1%.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, columns)
    distribution : Distribution
    sample_weight : array-like of shape (rows,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> from skcde import EpsilonKDE, metrics
    >>> model = EpsilonKDE(epsilon=0.1, bandwidth=1)
    >>> model = model.fit([[0], [1]], [[-1.0, -1.0], [1.0, 1.0]])
    >>> normal = model.predict_distribution([[1]])  # N((1, 1), I)
    >>> round(metrics.energy_score([[1.0, 1.0]], normal), 2)
    0.37
    """
    Y = observed(y_true, distribution).exact("energy_score", "Use log_likelihood.")
    if distribution.n_columns == 1:
        return crps(Y, distribution, sample_weight=sample_weight)
    scores = of_each_row(distribution, _energy_scores, wrapped(Y, distribution))
    return mean_score(scores, sample_weight)
