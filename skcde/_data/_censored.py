"""A y whose values are censored."""

import numpy as np
from numpy.typing import ArrayLike

from ..distributions import CENSORED, checked_bounds


def censored(low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """Return a y in which each value is known only to lie between its bounds.

    Parameters
    ----------
    low, high : array-like of shape (rows,), or float
        The bounds, which count as inside. Equal bounds are an exact value. Either may
        be infinite: ``high=np.inf`` is right censoring, ``low=-np.inf`` left censoring.

    Returns
    -------
    ndarray of shape (rows,)
        A structured array with the fields ``low`` and ``high``, which splitters and
        searches can index.

    Examples
    --------
    >>> import numpy as np
    >>> import skcde
    >>> days, died = np.array([30, 400, 90]), np.array([True, False, True])
    >>> y = skcde.censored(days, np.where(died, days, np.inf))
    >>> y["high"]
    array([30., inf, 90.])
    """
    bounds = np.broadcast_arrays(*checked_bounds(low, high))
    if bounds[0].ndim != 1:
        raise ValueError(f"The bounds must have shape (rows,), got {bounds[0].shape}.")
    y = np.empty(len(bounds[0]), CENSORED)
    y["low"], y["high"] = bounds
    return y
