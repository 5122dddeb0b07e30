"""Calibration by segment."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._optional import optional_module
from ..distributions import Distribution, observed, require_one_column
from ._calibration import are_covered

_N_BINS, _MAX_VALUES = 10, 12


def _segments(by: Any, n_rows: int, pandas: Any) -> Any:
    """Return each row's label: its value, or its decile among many numbers or dates."""
    if np.ndim(by) != 1 or len(by) != n_rows:
        raise ValueError(
            f"by must have one value for each of the {n_rows} rows, such as a column "
            f"of X; got the shape {np.shape(by)}."
        )
    by = pandas.Series(
        by.to_pylist() if hasattr(by, "to_pylist") else by,
        name=getattr(by, "name", None),
    )
    by = by.reset_index(drop=True).infer_objects()
    if pandas.api.types.infer_dtype(by) == "date":
        by = pandas.to_datetime(by)
    if by.dtype.kind not in "iufmM" or by.nunique() <= _MAX_VALUES:
        return by
    # Equal values stay together, and one that fills a decile has a segment to itself.
    low, high = (by.rank(method=end) - 1 for end in ("min", "max"))
    is_heap = high - low + 1 >= by.count() / _N_BINS
    keys = np.where(is_heap, -1 - low, low * _N_BINS // by.count())
    ends = by.groupby(keys).agg(["min", "max"]).sort_values("min")
    ranges = pandas.IntervalIndex.from_arrays(ends["min"], ends["max"], "both")
    codes = ends.index.get_indexer(keys)
    return pandas.Series(pandas.Categorical.from_codes(codes, ranges), name=by.name)


def calibration_table(
    y_true: ArrayLike,
    distribution: Distribution,
    by: ArrayLike | None = None,
    *,
    coverage: float = 0.9,
) -> Any:
    """Return observed beside predicted means, and the coverage, for each segment.

    A bad segment may hide under a good average. Look for an ``observed`` that is
    several standard errors from ``predicted``, or a ``coverage`` well under its claim.
    With steps or atoms an interval holds more than it claims.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
    distribution : Distribution
        Of one column; see ``marginal``.
    by : array-like of shape (rows,), optional
        Each value is a segment, and so are gaps. Numbers or dates with over 12 values
        are cut into deciles. The default is the predicted mean.
    coverage : float, default=0.9
        What each central interval claims to hold.

    Returns
    -------
    DataFrame of shape (segments, 6)
        With the columns ``rows``, ``observed``, ``predicted``, ``coverage``,
        ``observed_se`` and ``coverage_se``. ``observed_se`` is the standard error of
        ``observed`` less ``predicted``, and NaN for a segment of one row.

    Examples
    --------
    >>> from skcde import EpsilonKDE, metrics
    >>> model = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [-1.0, 1.0])
    >>> normal = model.predict_distribution([[1]] * 4)  # N(1, 1)
    >>> y, shop = [0.5, 1.5, 4.0, 5.0], ["a", "a", "b", "b"]
    >>> metrics.calibration_table(y, normal, by=shop).round(2)
       rows  observed  predicted  coverage  observed_se  coverage_se
    a     2       1.0        1.0       1.0          0.5         0.21
    b     2       4.5        1.0       0.0          0.5         0.21
    """
    y = observed(y_true, distribution).exact("A mean", "Use pit_values.")[:, 0]
    require_one_column(distribution, "calibration_table", ordered=True)
    mean = distribution.mean()
    is_covered = are_covered(y, distribution, coverage)
    return table_by_segment(y, mean, is_covered, mean if by is None else by, coverage)


def table_by_segment(
    y: np.ndarray, mean: np.ndarray, is_covered: np.ndarray, by: Any, coverage: float
) -> Any:
    """Return `calibration_table` of rows whose answers may come from several models."""
    pandas = optional_module("pandas", "examples")
    segments = _segments(by, len(y), pandas)
    rows = {"observed": y, "predicted": mean, "error": y - mean, "coverage": is_covered}
    groups = pandas.DataFrame(rows).groupby(segments, observed=True, dropna=False)
    table = groups[["observed", "predicted", "coverage"]].mean()
    table.insert(0, "rows", groups.size())
    table["observed_se"] = groups["error"].sem()
    # No segment is sure of a coverage of 0 or 1, so the claim sets a floor.
    shares = table["coverage"]
    variances = np.maximum(shares * (1 - shares), coverage * (1 - coverage))
    table["coverage_se"] = np.sqrt(variances / table["rows"])
    return table
