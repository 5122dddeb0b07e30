"""The splitter of the few-shot protocol."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import (
    check_array,
    check_consistent_length,
    check_random_state,
    check_scalar,
    column_or_1d,
)

from .._persistence import saved


@saved("FewShotSplit")
class FewShotSplit(BaseCrossValidator):
    """Split each group into a few context rows and the remaining target rows.

    There is one split per group, and it holds rows of that group only. Groups with no
    more than ``n_context`` rows have no target and are left out.

    Parameters
    ----------
    n_context : int
        Number of rows, drawn at random from the group, on which to fit.
    random_state : int, RandomState or None, default=0
        Seeds the draws. With an integer every estimator meets the same splits, so
        that their scores can be compared in pairs.

    Examples
    --------
    >>> import numpy as np
    >>> from skcde.model_selection import FewShotSplit
    >>> groups = ["a", "b", "a", "b", "a", "b", "b"]
    >>> for context, target in FewShotSplit(2).split(np.ones((7, 1)), groups=groups):
    ...     print(context, target)
    [2 4] [0]
    [5 6] [1 3]
    """

    __metadata_request__split = {"groups": True}

    def __init__(
        self, n_context: int, *, random_state: int | np.random.RandomState | None = 0
    ) -> None:
        self.n_context = n_context
        self.random_state = random_state

    def split(
        self, X: Any, y: Any = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the context and target rows of each group, in the labels' order.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Only its length is used.
        y : array-like of length n_samples, default=None
            Only its length is used.
        groups : array-like of shape (n_samples,)
            Each row's task.

        Yields
        ------
        context : ndarray of shape (n_context,)
            Rows to fit on.
        target : ndarray of shape (n_rows_in_group - n_context,)
            Rows to score.
        """
        check_consistent_length(X, y, groups)
        rng = check_random_state(self.random_state)
        for rows in self._large_groups(groups):
            context, target = np.split(rng.permutation(rows), [self.n_context])
            yield np.sort(context), np.sort(target)

    def get_n_splits(
        self, X: Any = None, y: Any = None, groups: ArrayLike | None = None
    ) -> int:
        """Return the number of groups with more than ``n_context`` rows.

        Parameters
        ----------
        X, y : object
            Ignored.
        groups : array-like of shape (n_samples,)
            Each row's task.

        Returns
        -------
        int
            The number of splits.
        """
        return len(self._large_groups(groups))

    def _large_groups(self, groups: ArrayLike | None) -> list[np.ndarray]:
        check_scalar(self.n_context, "n_context", Integral, min_val=1)
        if groups is None:
            raise ValueError("FewShotSplit needs `groups`, the task of each row.")
        labels = check_array(groups, input_name="groups", ensure_2d=False, dtype=None)
        _, codes, sizes = np.unique(
            column_or_1d(labels), return_inverse=True, return_counts=True
        )
        if sizes.max() <= self.n_context:
            raise ValueError(
                f"n_context={self.n_context} leaves no row to score: the largest "
                f"group has {sizes.max()} rows."
            )
        members = np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1])
        return [rows for rows in members if len(rows) > self.n_context]
