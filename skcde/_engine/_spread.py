"""The last recalibration of a stack: one factor on the spread of all its parts.

Each part is about as wide as its own errors. Their mixture is wider still, yet errs
less than they do (Gneiting and Ranjan 2013).
"""

from dataclasses import replace

import numpy as np

from .._data import Responses
from .._linalg import log_sum_exp
from ._located import Entry

_STEP = 0.1  # Of the central differences in the log of the factor.
_FAR = 1e6  # Where a censored row ends, since a tilt takes only finite points.
_PRIOR_DEVIATION, _MAX_ROWS = 0.06, 2000


def spread_factor(entries: list[Entry], shares: np.ndarray, rows: Responses) -> float:
    """Return the likeliest factor, by one Newton step on the held-out rows."""
    some = slice(_MAX_ROWS)
    rows = rows[some]
    rows = replace(rows, low=rows.low.clip(-_FAR), high=rows.high.clip(max=_FAR))
    gates = shares * np.column_stack([entry.gate[some] for entry in entries])
    logs = np.column_stack([entry.logs[some] for entry in entries])
    logs += np.log(gates / gates.sum(1, keepdims=True) + 1e-200)
    # A tilt has seen these rows, so only the changes in its own logs count.
    own = np.array(
        [
            [rows.log_likelihoods(entry.law(some, factor)) for entry in entries]
            for factor in np.exp([-_STEP, 0, _STEP])
        ]
    ).mT.clip(-1e4)
    known = ~np.isnan(logs).any(1)
    totals = log_sum_exp((logs.clip(-1e4) + own - own[1])[:, known])
    # No single wild row may widen all the others.
    below, _, above = (totals - totals[1]).clip(-2, 2) @ rows.weights[known]
    slope, bend = (above - below) / (2 * _STEP), -(above + below) / _STEP**2
    step = slope / (max(bend, 0) + _PRIOR_DEVIATION**-2)
    return float(np.exp(np.clip(step, -2 * _STEP, 2 * _STEP)))
