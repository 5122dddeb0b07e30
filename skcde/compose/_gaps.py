"""Complete a table before its chain is fitted, by sequential regression imputation.

A chain is asked about complete parents, so it must learn from such. Each gap gets one
draw given the rest of its row (Raghunathan et al. 2001), which is right if values are
missing at random.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from .._data import is_discrete, tally
from .._engine import Table
from ._column_fit import ColumnPlan
from ._levels import Levels


def _markov_blanket(parents: list[list[int]], j: int) -> list[int]:
    """Return the column's parents, its children, and their other parents."""
    families = [{child, *own} for child, own in enumerate(parents)]
    return sorted(set().union(*(each for each in families if j in each)) - {j})


def completed(
    X: np.ndarray,
    parents: list[list[int]],
    plans: list[ColumnPlan],
    table_of: Callable[[np.ndarray, int, list[int]], Table],
    rng: np.random.RandomState,
) -> np.ndarray:
    """Return `X` with draws in the gaps of every column that is a parent.

    `table_of` gives the training rows of a column of some values, given other columns.
    """
    n_gaps = np.isnan(X).sum(0)
    gappy = {j for own in parents for j in own if n_gaps[j]}
    filled = X.copy() if gappy else X
    for j in sorted(gappy, key=lambda j: (n_gaps[j], j)):
        gaps, is_known = np.isnan(X[:, j]), ~np.isnan(filled)
        tells = is_known[gaps].any(0) & is_known[~gaps].any(0)
        others = [k for k in _markov_blanket(parents, j) if tells[k]]
        # A floor must be known in every row that is drawn.
        floors = np.where(is_known[gaps].all(0), X, np.nan)
        floors[:, j] = X[:, j]
        plan = replace(plans[j], estimator=clone(plans[j].estimator, safe=False))
        factor = plan.fit(table_of(filled, j, others), table_of(floors, j, others))
        laws = factor.predict_distribution(filled[np.ix_(gaps, others)])
        draws = laws.ppf(rng.random(gaps.sum()))
        values, counts = tally(X[~gaps, j], np.ones(len(X) - n_gaps[j]))
        # A factor that blurs ties would hand on a column that is tied only in part.
        if len(values) == 1 or (not plan.infer_types and is_discrete(values, counts)):
            draws = Levels(values).nearest(draws)
        filled[gaps, j] = draws
    return filled
