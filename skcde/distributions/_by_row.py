"""What metrics, regions and composed estimators need of a distribution's insides."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ._densities import Densities
from ._distribution import Distribution, regions_of
from ._kind import Kind
from ._observations import Observations, check_names, read_observations
from ._rows import KNOT_FLOATS, Rows
from ._support import Support


def observed(y_true: Any, distribution: Distribution) -> Observations:
    """Return `y_true`, checked against `distribution`."""
    if not isinstance(distribution, Distribution):
        raise TypeError(
            "A metric takes y_true and then a Distribution, from "
            f"predict_distribution; got {type(distribution).__name__}."
        )
    if y_true is None:
        raise ValueError("This metric needs the observed y, but y is None.")
    check_names(y_true, distribution._kind.names)
    y = read_observations(y_true, "y_true")
    shape = (len(distribution), distribution.n_columns)
    if y.low.shape != shape:
        raise ValueError(
            f"y_true has shape {np.shape(y_true)}, but the distribution has {shape[0]} "
            f"row(s) and {shape[1]} column(s)."
        )
    return y


def kind_of(distribution: Distribution) -> Kind:
    return distribution._kind


def densities_of_all(distribution: Distribution) -> Densities:
    """Return those of all its rows, which must share a model, as one block."""
    return distribution._rows.densities(np.arange(len(distribution)))


def require_one_column(distribution: Distribution, what: str) -> None:
    distribution._kind.require_one_column(what)


def wrapped(Y: np.ndarray, distribution: Distribution) -> np.ndarray:
    """Return `Y` (rows, columns) with its angles inside the support."""
    return distribution._kind.support.wrap(Y)


def of_each_row(
    distribution: Distribution,
    function: Callable[..., np.ndarray],
    *arrays: np.ndarray,
    shape: tuple[int, ...] = (),
) -> np.ndarray:
    """Return ``function(densities, *arrays)``, (rows, *shape), in the units of y."""
    rows = distribution._rows
    return rows.collect(shape, function, *arrays, floats_per_row=2 * KNOT_FLOATS)


def conformity_scores(y: np.ndarray, distribution: Distribution) -> np.ndarray:
    """Return about the log of one minus the HPD value of each of `y` (rows,)."""
    return of_each_row(distribution, lambda d, y: d.level_sets().conformity(y), y)


def conforming_regions(
    distribution: Distribution, threshold: float
) -> list[np.ndarray]:
    """Return each row's intervals (k, 2) whose conformity is `threshold` or more."""
    if np.isneginf(threshold):
        return [distribution.support for _ in range(len(distribution))]
    return regions_of(distribution, lambda sets: sets.conforming, threshold)


def mixture_of(parts: Sequence[Distribution], weights: np.ndarray) -> Distribution:
    """Return the mixture of distributions of the same rows, steps and atoms."""
    support = Support.around(part._kind.support for part in parts)
    rows = Rows.mixture([part._rows for part in parts], weights)
    return Distribution(rows, replace(parts[0]._kind, support=support))
