"""Proper scoring rules."""

import numpy as np
from numpy.typing import ArrayLike

from .._quadrature import gauss_rule
from ..base import mean_score
from ..distributions import (
    Densities,
    Distribution,
    is_censored,
    observed,
    of_each_row,
    require_one_column,
    wrapped,
)


def log_likelihood(
    y_true: ArrayLike,
    distribution: Distribution,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean log density of the observed values, in nats; higher is better.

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
    >>> model = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [-1.0, 1.0])
    >>> normal = model.predict_distribution([[1]])  # N(1, 1)
    >>> round(metrics.log_likelihood([1.0], normal), 3)
    -0.919
    """
    Y = observed(y_true, distribution).low
    logs = distribution.logpdf(y_true if is_censored(y_true) else Y)
    return mean_score(logs, sample_weight)


def _ranked_probability(densities: Densities, y: np.ndarray) -> np.ndarray:
    """Return the integral of (F(z) - [z > y])^2 for `y` (rows, 1)."""
    points, weights = gauss_rule(np.sort(np.hstack([densities.knots(), y])), 2)
    return (weights * np.square(densities.cdf(points) - (points > y))).sum(1)


def _circular_ranked_probability(densities: Densities, y: np.ndarray) -> np.ndarray:
    """Return E d(Y, y) - E d(Y, Y') / 2, with d the shorter arc.

    The arc between two points is half the measure of the cuts t for which the half
    circle from t holds only one of them. So the score is half the integral of the
    squared error in that half circle's probability.
    """
    support = densities.support
    low, high, half = support.low[0], support.high[0], support.length[0] / 2
    knots = densities.knots()
    ends = np.broadcast_to([low, high - half], (len(knots), 2))
    folded = low + (np.hstack([knots, y]) - low) % half
    points, weights = gauss_rule(np.sort(np.hstack([folded, ends])), 2)
    mass = densities.cdf(points + half) - densities.cdf(points)
    return (weights * np.square(mass - ((points < y) & (y <= points + half)))).sum(1)


def crps(
    y_true: ArrayLike,
    distribution: Distribution,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean continuous ranked probability score; lower is better.

    It is ``E|Y - y| - E|Y - Y'| / 2`` for independent draws Y and Y', in the units
    of y, and is less swayed by an outlier than the log-likelihood is. For an angle
    the distance is the shorter arc (Grimit et al. 2006).

    Parameters
    ----------
    y_true : array-like of shape (rows,)
    distribution : Distribution
        Of one column; see ``marginal``.
    sample_weight : array-like of shape (rows,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> from skcde import EpsilonKDE, metrics
    >>> model = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [-1.0, 1.0])
    >>> normal = model.predict_distribution([[1]])  # N(1, 1)
    >>> round(metrics.crps([1.0], normal), 3)
    0.234
    """
    Y = observed(y_true, distribution).exact("crps", "Use log_likelihood.")
    require_one_column(distribution, "crps")
    is_angle = distribution.periodic[0]
    function = _circular_ranked_probability if is_angle else _ranked_probability
    scores = of_each_row(distribution, function, wrapped(Y, distribution))
    return mean_score(scores, sample_weight)


def _integral_of_square(densities: Densities) -> np.ndarray:
    if densities.support.n_columns > 1:
        return np.exp(densities.logpdf(densities.even_draws())).mean(1)
    points, weights = densities.quadrature()
    return (weights * np.exp(densities.tabulated().logpdf(points))).sum(1)


def cde_loss(
    y_true: ArrayLike,
    distribution: Distribution,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the CDE loss (Izbicki and Lee 2016); lower is better.

    It is the mean of ``integral of p(z | x)^2 dz - 2 p(y | x)``: the squared L2
    distance to the true density, less a constant. For y of several columns the
    integral is estimated from 1,024 fixed quasi-random draws per row.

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
    >>> model = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [-1.0, 1.0])
    >>> normal = model.predict_distribution([[1]])  # N(1, 1)
    >>> round(metrics.cde_loss([1.0], normal), 3)
    -0.516
    """
    Y = observed(y_true, distribution).exact("cde_loss", "Use log_likelihood.")
    square = of_each_row(distribution, _integral_of_square)
    return mean_score(square - 2 * distribution.pdf(Y), sample_weight)
