"""Whether observed values fall where the distributions say that they will."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from ..base import mean_score
from ..distributions import Distribution, masses_below, observed, require_one_column

_SEED = 20_260  # An unusual seed, so that our draws cannot correlate with the data.


def _between(low: np.ndarray, high: np.ndarray, random_state: Any) -> np.ndarray:
    rng = check_random_state(_SEED if random_state is None else random_state)
    return (low + rng.random(len(low)) * (high - low)).clip(0, 1)


def pit_values(
    y_true: ArrayLike, distribution: Distribution, *, random_state: Any = None
) -> np.ndarray:
    """Return the probability integral transform: each row's cdf at its observed y.

    The values are uniform on (0, 1) if the model is calibrated. For a step, an atom or
    a censored value, they are drawn evenly from the range that the cdf covers there.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
    distribution : Distribution
        Of one column; see ``marginal``, or `hpd_values`.
    random_state : int, RandomState or None, default=None
        Seeds the draws, which by default are the same on every call.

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
    low, high, _ = observed(y_true, distribution)
    require_one_column(distribution, "pit_values")
    through = distribution.cdf(high)
    below = through if low is high else distribution.cdf(low)
    if distribution.resolution is not None or len(distribution.atoms):
        below = below - distribution.pmf(low)
    return _between(below, through, random_state)


def hpd_values(
    y_true: ArrayLike, distribution: Distribution, *, random_state: Any = None
) -> np.ndarray:
    """Return the mass of the smallest highest-density region that holds each y.

    The values are uniform on (0, 1) if the model is calibrated, and near 1 for a y
    that the model finds surprising, in a tail or between two modes. They are accurate
    to about 0.01. For y of several columns they come from 1,024 quasi-random draws.
    For a step or an atom, they are drawn evenly from the range that its mass covers.
    An atom ranks above continuous values; in one of several columns, it counts as a
    peak a hundredth as wide as they are, so that the units of y do not matter.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, columns)
    distribution : Distribution
    random_state : int, RandomState or None, default=None
        Seeds the draws, which by default are the same on every call.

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
    less, at_most = masses_below(Y, distribution).T
    return _between(1 - at_most, 1 - less, random_state)


def are_covered(
    y: np.ndarray, distribution: Distribution, coverage: float
) -> np.ndarray:
    """Return whether each row's central interval holds its `y` (rows,)."""
    low, high = distribution.interval(coverage).T
    if distribution.periodic[0]:
        y = low + (y - low) % np.ptp(distribution.support)
    return (low <= y) & (y <= high)


def interval_coverage(
    y_true: ArrayLike,
    distribution: Distribution,
    coverage: float = 0.9,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the share of observed values inside their central intervals.

    With steps or atoms an interval holds more than it claims, so a calibrated model
    exceeds `coverage`; `pit_values` has no such bias.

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
    return mean_score(are_covered(y, distribution, coverage), sample_weight)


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
