"""From the arguments of `fit` to a `Dataset`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..distributions import (
    Kind,
    Observations,
    Steps,
    Support,
    constant_columns,
    read_observations,
)
from ._columns import Columns
from ._dataset import Dataset
from ._declarations import Declaration, check_values, parsed_support
from ._encoder import FeatureEncoder, fit_encoder
from ._folds import renumbered, splitter_folds
from ._outcome import Outcome, atom_positions, fit_outcome, typical_points
from ._rows import (
    DistinctRows,
    fold_roles,
    rows_meant,
    validated_groups,
    validated_weights,
)
from ._ties import is_tied

_WARNS_OF_TIES = ContextVar("warns_of_ties", default=True)


@contextmanager
def without_tie_warnings() -> Iterator[None]:
    """Keep the inner fits of this thread from repeating a warning that was given."""
    token = _WARNS_OF_TIES.set(False)
    try:
        yield
    finally:
        _WARNS_OF_TIES.reset(token)


@dataclass(frozen=True)
class Needs:
    """What an estimator asks of its data."""

    # False keeps x linear, with no fallback to y's marginal, as a set bandwidth needs.
    unskewed_features: bool = True
    warped_target: bool = True  # A log scale for a y that spans decades.
    bulk_units: bool = False  # y's unit is its bulk's spread, not its deviation.
    takes_censoring: bool = False
    delegates: bool = False  # It only hands the raw rows to other estimators.
    warps_steps: bool = False  # To normal scores, under which heaps need no atoms.
    encoded_features: bool = True  # False if it encodes `Dataset.columns` itself.


@dataclass(frozen=True)
class Arguments:
    """What `fit` was given, with X and y also as they were read."""

    X: Any
    columns: Columns
    y: Any
    observed: Observations
    sample_weight: Any = None
    groups: Any = None
    cv: Any = None
    tasks: np.ndarray | None = None


def _remedy(declared: Declaration) -> str:
    """Return advice on ties, by the settings that have not been given."""
    settings = {
        "resolution": 'resolution=1 for counts (or the step of rounding, or "auto")',
        "atoms": 'atoms=[0] for a heap of zeros (or other values, or "auto")',
    }
    unset = [text for name, text in settings.items() if getattr(declared, name) is None]
    return f"Set {', or '.join(unset)}." if unset else "List the tied values as atoms."


def warn_of_ties(
    name: str, tied: dict[Any, np.ndarray], remedy: str, n_distinct: int, n_rows: int
) -> None:
    """`tied` has the values of the columns that tie, by their names."""
    if tied:
        values, counts = np.unique(next(iter(tied.values())), return_counts=True)
        where = "" if None in tied else f" in column(s) {list(tied)}"
        message = (
            f"{name} looks discrete{where}: many values are equal, such as "
            f"{values[counts.argmax()]:g}, and a density must blur them or collapse "
            f"onto spikes. {remedy}"
        )
    elif 2 * n_distinct <= n_rows:
        message = (
            f"{name} looks discrete: only {n_distinct} of the {n_rows} rows are "
            "distinct. The copies act as weights here, but keep them in one fold when "
            "you cross-validate; otherwise scores reward spikes."
        )
    else:
        return
    if _WARNS_OF_TIES.get():
        warnings.warn(message, stacklevel=5)


def _by_first_row(labels: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    """Return some rows' labels numbered as they appear, so names do not matter."""
    if labels is None:
        return None
    _, first, codes = np.unique(labels[rows], return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def _check_spread(Y: np.ndarray, name: str) -> None:
    """Refuse a constant y. Among the columns of X, it takes all to be constant."""
    constant = np.flatnonzero(constant_columns(Y)).tolist()
    if len(constant) == Y.shape[1] or (constant and name == "y"):
        where = f" in column(s) {constant}" if Y.shape[1] > len(constant) else ""
        raise ValueError(f"{name} is constant{where}, so it has no density.")


def _kinds(
    observed: Observations,
    used: np.ndarray,
    distinct: DistinctRows,
    declared: Declaration,
    support: Support,
    needs: Needs,
) -> tuple[list[tuple[Steps | None, np.ndarray]], list[int], np.ndarray]:
    """Return each column's steps and atoms, and the columns that tie without any.

    Last comes whether each distinct row has a probability of its own.
    """
    d, counts = support.n_columns, distinct.counts
    each, tied, has_mass = [], [], np.ones(len(counts), bool)
    for j, own in enumerate(declared.by_column(d)):
        ends, side = [end[:, [j]] for end in observed[:2]], support.column(j)
        low, high = (end[distinct.rows] for end in ends)
        steps, atoms = own.discreteness(low, high, counts, side, needs.warps_steps)
        name = f"y's column {(observed.names or range(d))[j]!r}" if d > 1 else "y"
        check_values(ends[0][used], ends[1][used], used, side, steps, atoms, name)
        each.append((steps, atoms))
        if not steps and is_tied(low, high, counts, atoms):
            tied.append(j)
        elif not steps:
            at_atom = atom_positions(low[:, 0], high[:, 0], atoms, steps) < len(atoms)
            has_mass &= at_atom | (low != high)[:, 0]
    return each, tied, has_mass


def prepared(
    given: Arguments, declared: Declaration, needs: Needs, name: str = "y"
) -> tuple[Dataset, FeatureEncoder | None]:
    """Return the rows that an estimator fits, and the encoder of its features.

    `name` is what the user calls the columns whose density is wanted.
    """
    low, high, names = given.observed
    n, is_censored = len(low), low is not high
    weights = validated_weights(given.sample_weight, n)
    weights = weights * ~(np.isinf(low) & np.isinf(high)).all(1)  # These say nothing.
    used, groups = np.flatnonzero(weights), validated_groups(given.groups, n)
    if len(used) < 2 - needs.delegates:
        raise ValueError(
            f"Found {len(used)} sample(s), but a density needs at least 2."
        )
    if groups is not None and np.ptp(groups[used]) == 0:
        warnings.warn(
            "groups has one group, which says nothing of new ones, so it is ignored.",
            stacklevel=4,
        )
        groups = None
    support = parsed_support(declared.support, declared.periodic, low[used])
    splits = None
    if given.cv is not None:
        y = typical_points(low, high, support)
        splits = splitter_folds(given.cv, given.X, y.squeeze(), groups, used)

    labels = [groups, given.tasks, splits and fold_roles(splits, n)]
    others = np.column_stack([np.empty((n, 0)), *(v for v in labels if v is not None)])
    bounds = np.hstack([low, high]) if is_censored else low
    distinct = DistinctRows.of(
        given.columns, bounds, others, weights, rows_meant(given.sample_weight, weights)
    )
    each, tied, has_mass = _kinds(
        given.observed, used, distinct, declared, support, needs
    )
    if is_censored:  # Only now is it known what lies above a time that was outlived.
        observed = read_observations(given.y, kind=Kind(support, None, *each[0]))
        given, low = replace(given, observed=observed), observed.low
        check_values(low[used], high[used], used, support, *each[0])
    is_declared = any(steps or len(atoms) for steps, atoms in each)
    rows, weights = distinct.shuffled(has_mass)
    low = low[rows]
    high = high[rows] if is_censored else low
    points = support.wrap(typical_points(low, high, support))
    if not needs.delegates:  # Or it is others who know what kind of y this is.
        _check_spread(points, name)
        may_repeat = len(tied) == len(each) or is_declared or groups is not None
        n_rows = 0 if may_repeat else len(used)
        columns: Any = names or (range(len(each)) if len(each) > 1 else [None])
        remedy = "DensityChain(infer_types=True) models steps and heaps as such."
        if tied and name == "y":
            remedy = _remedy(declared.by_column(len(each))[tied[0]])
        values = {columns[j]: low[:, j] for j in tied}
        warn_of_ties(name, values, remedy, max(len(rows), 1), n_rows)

    options = {"warp": needs.warped_target, "bulk": needs.bulk_units}
    kind = (support, *each[0]) if len(each) == 1 else (support, None, np.empty(0))
    outcome = fit_outcome(low, high, weights, kind, names, **options)
    if len(each) > 1 and is_declared:
        outcome = replace(outcome, each=tuple(each))
    groups = _by_first_row(groups, rows)
    if groups is not None and groups.max() == len(rows) - 1:
        groups = None  # A group for each row has only kept equal rows apart.
    splits = splits and renumbered(splits, rows)
    encoder, X = None, np.empty((len(rows), 0))
    if given.columns.values.shape[1] and needs.encoded_features and not needs.delegates:
        Y, unskew = outcome.encoding_targets(low, high), needs.unskewed_features
        encoder, X = fit_encoder(
            given.columns[rows], Y, weights, groups, splits, unskew
        )
    data = assembled(given, rows, X, weights, outcome, encoder)
    return replace(data, groups=groups, splits=splits), encoder


def assembled(
    given: Arguments,
    rows: np.ndarray,
    X: np.ndarray,
    weights: np.ndarray,
    outcome: Outcome,
    encoder: FeatureEncoder | None,
) -> Dataset:
    """Return some `rows`, whose encoded features are `X`, under a fitted outcome."""
    low, high, _ = given.observed
    low, high = (low[rows],) * 2 if low is high else (low[rows], high[rows])
    support = outcome.support
    encoded = np.empty(0, int) if encoder is None else encoder.sources
    raw_y = typical_points(low, high, support)
    if support.periodic.any():
        raw_y = support.wrap(raw_y, outcome.transform.restore(np.zeros(low.shape[1])))
    return Dataset(
        X,
        *outcome.bounds(low, high),
        weights=weights,
        groups=None,
        splits=None,
        tasks=_by_first_row(given.tasks, rows),
        atom=outcome.atom_of(low, high),
        outcome=outcome,
        columns=given.columns[rows],
        raw_low=low,
        raw_high=high,
        sources=given.columns.sources(encoded),
        n_features=given.columns.n_features,
        rows=rows,
        raw_y=raw_y,
        user_X=given.X,
        user_y=given.y,
    )
