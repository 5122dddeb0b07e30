"""What metrics, regions and composed estimators need of a distribution's insides."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ._densities import N_EVEN_DRAWS, Densities
from ._distribution import Distribution, regions_of
from ._joint_level_sets import JointLevelSets
from ._kind import Kind
from ._observations import Observations, check_names, is_censored, read_observations
from ._rows import KNOT_FLOATS, Rows
from ._support import Support

_SLACK = 1e-9  # A conformity score this far below a threshold still reaches it.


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
    y = read_observations(y_true, "y_true", distribution._kind)
    shape = (len(distribution), distribution.n_columns)
    if y.low.shape != shape:
        raise ValueError(
            f"y_true has shape {np.shape(y_true)}, but the distribution has {shape[0]} "
            f"row(s) and {shape[1]} column(s)."
        )
    return y


def observed_logs(y_true: Any, distribution: Distribution) -> np.ndarray:
    """Return the log densities (rows,) of `y_true`, once it is checked."""
    values = observed(y_true, distribution).low
    return distribution.logpdf(y_true if is_censored(y_true) else values)


def kind_of(distribution: Distribution) -> Kind:
    return distribution._kind


def densities_of_all(distribution: Distribution) -> Densities:
    """Return those of all its rows, which must share a model, as one block."""
    return distribution._rows.densities(np.arange(len(distribution)))


def require_one_column(
    distribution: Distribution, what: str, *, ordered: bool = False
) -> None:
    distribution._kind.require_one_column(what, ordered=ordered)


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
    floats = max(2 * KNOT_FLOATS, 8 * N_EVEN_DRAWS * distribution.n_columns)
    return distribution._rows.collect(shape, function, *arrays, floats_per_row=floats)


def masses_below(Y: np.ndarray, distribution: Distribution) -> np.ndarray:
    """Return the mass less likely than `Y`, and that no likelier, (rows, 2)."""

    def of_block(densities: Densities, Y: np.ndarray) -> np.ndarray:
        if Y.shape[1] > 1:
            masses = JointLevelSets(densities, distribution._kind).mass_below(Y)
        else:
            masses = densities.tabulated().level_sets().mass_below(Y[:, 0])
        return np.column_stack(masses)

    return of_each_row(distribution, of_block, Y, shape=(2,))


def conformity_scores(Y: np.ndarray, distribution: Distribution) -> np.ndarray:
    """Return about the log of one minus the HPD value of `Y` (rows, columns)."""

    def of_block(densities: Densities, Y: np.ndarray) -> np.ndarray:
        if Y.shape[1] > 1:
            return JointLevelSets(densities, distribution._kind).conformity(Y)
        return densities.level_sets().conformity(Y[:, 0])

    return of_each_row(distribution, of_block, Y)


def conforming_regions(
    distribution: Distribution, threshold: float
) -> list[np.ndarray]:
    """Return each row's intervals (k, 2) whose conformity is `threshold` or more."""
    if np.isneginf(threshold):
        return [distribution.support for _ in range(len(distribution))]
    return regions_of(distribution, lambda sets: sets.conforming, threshold)


def conforms(
    Y: np.ndarray, distribution: Distribution, thresholds: Sequence[float]
) -> np.ndarray:
    """Return whether `Y` is in the region of each threshold, (rows, thresholds)."""
    kind = distribution._kind
    Y = kind.support.wrap(kind.snapped(Y))
    if distribution.n_columns > 1:
        scores = conformity_scores(Y, distribution)[:, None]
        return (scores >= np.array(thresholds) - _SLACK) & kind.support.contains(
            Y[:, None]
        )
    if kind.support.periodic[0]:  # An arc across the seam ends above the support.
        Y = np.hstack([Y, Y + kind.support.length])
    inside = [
        [
            ((ends[:, :1] <= y) & (y <= ends[:, 1:])).any()
            for ends, y in zip(conforming_regions(distribution, least), Y, strict=True)
        ]
        for least in thresholds
    ]
    return np.array(inside, bool).T


def conforming_sizes(distribution: Distribution, threshold: float) -> np.ndarray:
    """Return the length, area or volume (rows,) of each row's region."""
    kind, d = distribution._kind, distribution.n_columns
    whole = np.prod([kind.take([j]).latent_support.length[0] for j in range(d)])
    if np.isneginf(threshold):
        return np.full(len(distribution), whole)
    if d == 1:
        regions = conforming_regions(distribution, threshold)
        return np.array([(np.diff(r) + (kind.step_sizes or 0)).sum() for r in regions])
    volumes = of_each_row(
        distribution, lambda d: JointLevelSets(d, kind).volumes(threshold - _SLACK)
    )
    return np.minimum(volumes, whole)


def mixture_of(parts: Sequence[Distribution], weights: np.ndarray) -> Distribution:
    """Return the mixture of distributions of the same rows, steps and atoms."""
    support = Support.around(part._kind.support for part in parts)
    rows = Rows.mixture([part._rows for part in parts], weights)
    return Distribution(rows, replace(parts[0]._kind, support=support))
