"""The residuals of the earlier columns of y, which tell a later one of its own.

Errors often share a scale, or lie along a curve. A factor would have to learn each
earlier column's mean again to see that, so it is given such residuals as features.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from .._data import Compression, FeatureEncoder, Outcome, Responses, rounded
from .._learners import KernelRidge
from .._members import fit_line, smoother_of
from .._persistence import saved
from .._runtime import parallel_map
from ._table import BITS, Table, coded

_CLEAR = 4.0  # Standard errors from which a rank correlation counts.


@saved("Centres")
@dataclass(frozen=True)
class Centres:
    """Kernel regressions on x alone, by column of y, in its outcome's model units.

    ``telling[j]`` are the earlier columns whose residuals column j is given.
    """

    sizes: dict[int, int]
    encoder: FeatureEncoder
    compression: Compression
    box: np.ndarray
    outcomes: list[Outcome]
    regressions: dict[int, KernelRidge]
    telling: dict[int, list[int]]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return the regressions (rows, columns), and 0 for a column without one."""
        X = np.nan_to_num(self.encoder(coded(values, self.sizes))).clip(*self.box)
        U = self.compression(rounded(X, BITS))
        centres = np.zeros((len(U), len(self.outcomes)))
        for j, regression in self.regressions.items():
            centres[:, j] = regression(U)
        return centres

    def residuals(self, earlier: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Return the residuals of `earlier` columns that the next one is given."""
        each = [
            self.outcomes[j].to_model(np.nan_to_num(earlier[:, [j]])) - centres[:, [j]]
            for j in self.telling.get(earlier.shape[1], [])
        ]
        return np.hstack([earlier[:, :0], *each])


def _is_telling(earlier: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Return whether each of the `earlier` residuals goes with `own` beyond a line."""
    own = own - earlier @ np.linalg.lstsq(earlier, own)[0]
    both = np.column_stack([earlier, own])
    both -= np.median(both, axis=0)
    ranks = rankdata(rounded(np.array([both, np.abs(both)]), BITS), axis=1)
    signed, sizes = (ranks / (len(own) + 1) - 0.5) * np.sqrt(12)
    pairs = (sizes, sizes), (sizes, signed), (signed, sizes)
    sums = np.abs([b[:, -1] @ a[:, :-1] for a, b in pairs])
    return sums.max(0) > _CLEAR * np.sqrt(len(own))


def fit_centres(
    table: Table, outcomes: list[Outcome], columns: list[int]
) -> tuple[Centres, np.ndarray] | None:
    """Return regressions of some `columns` of y, and their values out of fold.

    The `table` holds all columns. If no residuals tell of others, there are none.
    """
    Y = np.hstack([outcomes[j].to_model(table.low[:, [j]]) for j in columns])
    encoder, X = table.encoded(Y := rounded(Y, BITS))
    compression = Compression.of(X := rounded(X, BITS))
    if not np.ptp(U := compression(X), axis=0).any():
        return None

    def fit(y: np.ndarray) -> tuple:
        rows = Responses(y, y, y, table.weights, table.groups).regrouped()
        return smoother_of(U, rows, fit_line(U, rows)[1])

    regressions, each, _ = zip(*parallel_map(fit, Y.T), strict=True)
    held_out, telling = np.zeros(table.low.shape), {}
    held_out[:, columns], errors = np.transpose(each), Y - np.transpose(each)
    for k, j in enumerate(columns[1:], 1):
        is_telling = _is_telling(errors[:, :k], errors[:, k])
        telling[j] = np.array(columns[:k])[is_telling].tolist()
    used = {j: regressions[columns.index(j)] for own in telling.values() for j in own}
    box = np.stack([X.min(0), X.max(0)])
    centres = Centres(table.sizes, encoder, compression, box, outcomes, used, telling)
    return (centres, held_out) if used else None
