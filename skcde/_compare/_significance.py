"""Paired tests between two models' scores on the same splits."""

import numpy as np
from scipy import stats

from .._data import Folds

WILCOXON = "Wilcoxon signed-rank test"
PAIRED_T = "paired t-test"
CORRECTED_T = "corrected resampled t-test"


def _ranks_agree(differences: np.ndarray) -> bool:
    """Return whether the signed ranks lean the way that the positive mean does."""
    return not np.sign(differences) @ stats.rankdata(np.abs(differences)) < 0


def suitable_test(folds: Folds, differences: list[np.ndarray]) -> str:
    """Return the test for `folds`: they are independent if no two share a row.

    Models are ranked by their means. Where a few splits turn that order round, a test
    of ranks would speak for the other model, so the means themselves are tested.
    """
    rows = np.concatenate([np.union1d(train, test) for train, test in folds])
    if len(np.unique(rows)) < len(rows):
        return CORRECTED_T
    return WILCOXON if all(map(_ranks_agree, differences)) else PAIRED_T


def paired_p_value(differences: np.ndarray, folds: Folds, test: str) -> float:
    """Return the two-sided p-value that the `differences` (splits,) centre on zero.

    Overlapping training sets make scores agree more than independent ones would, so
    the t-test inflates their variance as Nadeau and Bengio (2003) do.
    """
    n = len(differences)
    if n < 2 or not np.isfinite(differences).all():
        return np.nan
    if not differences.any():
        return 1.0
    if test == WILCOXON:
        return float(stats.wilcoxon(differences).pvalue)
    n_train, n_test = np.sum([list(map(len, fold)) for fold in folds], axis=0)
    overlap = n_test / n_train if test == CORRECTED_T else 0.0
    error = np.sqrt((1 / n + overlap) * differences.var(ddof=1))
    if error == 0:
        return 0.0
    return float(2 * stats.t.sf(abs(differences.mean()) / error, n - 1))
