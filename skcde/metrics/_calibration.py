"""Whether observed values fall where the distributions say that they will."""

import numpy as np
from numpy.typing import ArrayLike

from ..base import mean_score
from ..distributions import (
    Densities,
    Distribution,
    observed,
    of_each_row,
    require_one_column,
)


def pit_values(y_true: ArrayLike, distribution: Distribution) -> np.ndarray:
    """Return the probability integral transform: each row's cdf at its observed y.

    The values are uniform on (0, 1) if the model is calibrated.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
    distribution : Distribution
        Of one column; see ``marginal``, or `hpd_values`.

    Returns
    -------
    ndarray of shape (rows,)

    Examples
    --------
    >>> from skcde import EpsilonKDE, metrics
    >>> model = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [-1.0, 1.0])
    >>> normal = model.predict_distribution([[1], [1]])  # N(1, 1)
    >>> metrics.pit_values([1.0, 2.96], normal).round(3)
    array([0.5  , 0.975])
    """
    Y = observed(y_true, distribution).exact("pit_values", "Use log_likelihood.")
    require_one_column(distribution, "pit_values")
    return distribution.cdf(Y)


def _mass_above(densities: Densities, Y: np.ndarray) -> np.ndarray:
    if densities.support.n_columns > 1:
        levels = densities.logpdf(Y[:, None])
        return (densities.logpdf(densities.even_draws()) > levels).mean(1)
    return 1 - densities.tabulated().level_sets().mass_below(Y[:, 0])[1]


def hpd_values(y_true: ArrayLike, distribution: Distribution) -> np.ndarray:
    """Return the mass of the smallest highest-density region that holds each y.

    The values are uniform on (0, 1) if the model is calibrated, and near 1 for a y
    that the model finds surprising, in a tail or between two modes. They are accurate
    to about 0.01. For y of several columns they come from 1,024 quasi-random draws.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, columns)
    distribution : Distribution

    Returns
    -------
    ndarray of shape (rows,)

    Examples
    --------
    >>> from skcde import EpsilonKDE, metrics
    >>> model = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [-1.0, 1.0])
    >>> normal = model.predict_distribution([[1], [1]])  # N(1, 1)
    >>> metrics.hpd_values([0.0, 2.96], normal).round(2)
    array([0.68, 0.95])
    """
    Y = observed(y_true, distribution).exact("hpd_values", "Use pit_values.")
    return of_each_row(distribution, _mass_above, Y)


def interval_coverage(
    y_true: ArrayLike,
    distribution: Distribution,
    coverage: float = 0.9,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the share of observed values inside their central intervals.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
    distribution : Distribution
        Of one column; see ``marginal``.
    coverage : float, default=0.9
        What each interval claims to hold.
    sample_weight : array-like of shape (rows,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> from skcde import EpsilonKDE, metrics
    >>> model = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [-1.0, 1.0])
    >>> normal = model.predict_distribution([[1], [1]])  # N(1, 1)
    >>> metrics.interval_coverage([2.0, 3.0], normal, 0.9)
    0.5
    """
    y = observed(y_true, distribution).exact("Coverage", "Use pit_values.")[:, 0]
    require_one_column(distribution, "interval_coverage")
    low, high = distribution.interval(coverage).T
    if distribution.periodic[0]:
        y = low + (y - low) % np.ptp(distribution.support)
    return mean_score((low <= y) & (y <= high), sample_weight)


def interval_width(
    distribution: Distribution,
    coverage: float = 0.9,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean width of the central intervals, in the units of y.

    Narrow is good only where `interval_coverage` is right.

    Parameters
    ----------
    distribution : Distribution
        Of one column; see ``marginal``.
    coverage : float, default=0.9
    sample_weight : array-like of shape (rows,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> from skcde import EpsilonKDE, metrics
    >>> model = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [-1.0, 1.0])
    >>> normal = model.predict_distribution([[1]])  # N(1, 1)
    >>> round(metrics.interval_width(normal, 0.95), 2)
    3.92
    """
    require_one_column(distribution, "interval_width")
    return mean_score(np.diff(distribution.interval(coverage))[:, 0], sample_weight)
