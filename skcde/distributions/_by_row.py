"""Apply a function of densities and observed values to a distribution's rows."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.stats import qmc
from sklearn.utils import check_array

from ._densities import Densities
from ._distribution import Distribution

ROW_FLOATS = 16_384  # The memory of a row that is tabulated or sampled.
_DRAWS = 1024


def observed(y_true: Any, distribution: Distribution) -> np.ndarray:
    """Return `y_true` as (rows, columns), checked against `distribution`."""
    if not isinstance(distribution, Distribution):
        raise TypeError(
            "A metric takes y_true and then a Distribution, from "
            f"predict_distribution; got {type(distribution).__name__}."
        )
    if y_true is None:
        raise ValueError("This metric needs the observed y, but y is None.")
    y = check_array(y_true, dtype=np.float64, ensure_2d=False, input_name="y_true")
    Y, shape = y.reshape(len(y), -1), (len(distribution), distribution.n_columns)
    if Y.shape != shape:
        raise ValueError(
            f"y_true has shape {y.shape}, but the distribution has {shape[0]} row(s) "
            f"and {shape[1]} column(s)."
        )
    return Y


def require_one_column(distribution: Distribution, name: str) -> None:
    if distribution.n_columns > 1:
        raise ValueError(
            f"{name} has no joint meaning for y of {distribution.n_columns} columns. "
            "Use distribution.marginal(column), with that column of y."
        )


def of_each_row(
    distribution: Distribution, function: Callable[..., np.ndarray], *arrays: np.ndarray
) -> np.ndarray:
    """Return ``function(densities, *arrays)``, (rows,), in standardised units."""
    return distribution._collect((), function, *arrays, row_floats=ROW_FLOATS)


def standard_logpdf(Y: np.ndarray, distribution: Distribution) -> np.ndarray:
    """Return the log densities (rows,) at `Y` in the units of `of_each_row`."""
    return distribution.logpdf(Y) - distribution._units.log_jacobian


@cache
def _even_uniforms(n_columns: int) -> np.ndarray:
    return qmc.Sobol(2 * n_columns, rng=0).random(_DRAWS)[None]


def logpdf_of_draws(densities: Densities) -> np.ndarray:
    """Return the log density (rows, draws) at fixed quasi-random draws from each."""
    uniforms = _even_uniforms(densities.support.n_columns)
    return densities.logpdf(densities.draw(uniforms.repeat(len(densities), axis=0)))
