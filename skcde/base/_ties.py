"""Discrete targets, whose likelihood a density can raise without limit by spikes."""

import warnings

import numpy as np

from ..distributions import Support

_TIED_PAIRS = (
    0.03  # The share of equal pairs of values from which a column is discrete.
)


def resolution(Y: np.ndarray) -> np.ndarray:
    """Return each column's median step between distinct values: the least bandwidth."""
    steps = [np.diff(np.unique(column)) for column in Y.T]
    return np.array([np.median(step) if len(step) else 1.0 for step in steps])


def row_groups(table: np.ndarray) -> np.ndarray:
    """Return a label a row, shared by equal rows, in order of first appearance."""
    rows = np.ascontiguousarray(table + 0.0).view(f"V{8 * table.shape[1]}")[:, 0]
    _, first, labels = np.unique(rows, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[labels]


def _spread_column(y: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Return standardised `y` with its ties spread out, or None if they are few."""
    n = len(y)
    _, group, counts = np.unique(y, return_inverse=True, return_counts=True)
    pairs = counts @ (counts - 1.0)
    if pairs < max(_TIED_PAIRS * n * (n - 1), min(6, n * (n - 1))):
        return None
    order = np.lexsort((rng.random(n), group))
    rank = np.empty(n)
    rank[order] = np.arange(n) - (np.cumsum(counts) - counts)[group[order]]
    width = np.maximum(resolution(y[:, None]), 0.5 * counts / n)
    return y + width[group] * ((rank + 0.5) / counts[group] - 0.5)


def without_ties(
    Y: np.ndarray, support: Support, name: str, X: np.ndarray | None = None
) -> np.ndarray:
    """Return standardised `Y` with discrete columns made continuous, and warn of it.

    Equal values are spread evenly over the step between distinct values. A value
    that is common in an otherwise continuous column is spread over half a standard
    deviation times its share of the rows.
    """
    rng = np.random.default_rng(0)
    spread = {j: _spread_column(y, rng) for j, y in enumerate(Y.T)}
    discrete = {j: y for j, y in spread.items() if y is not None}
    if discrete:
        where = f" in column(s) {list(discrete)}" if Y.shape[1] > 1 else ""
        warnings.warn(
            f"{name} looks discrete{where}: many values are equal, so they were spread "
            "over a small interval to keep the density from collapsing onto spikes. "
            "Add noise as wide as the rounding step yourself, or model categories and "
            "exact zeros with a classifier.",
            stacklevel=4,
        )
        Y = Y.copy()
        for j, y in discrete.items():
            column = support.column(j)
            Y[:, j] = y if column.periodic[0] else column.fold(y[:, None])[:, 0]
    elif 2 * len(np.unique(Y[:, 0])) <= len(Y):
        n_distinct = row_groups(Y if X is None else np.hstack([X, Y])).max() + 1
        if 2 * n_distinct <= len(Y):
            warnings.warn(
                f"{name} looks discrete: only {n_distinct} of the {len(Y)} rows are "
                "distinct. Drop repeated rows, or keep copies in the same fold when "
                "you cross-validate; otherwise scores reward spikes.",
                stacklevel=4,
            )
    return Y
