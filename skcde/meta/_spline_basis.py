"""The additive basis F(x) of the mixed model."""

from dataclasses import dataclass

import numpy as np

from .._data import quantiles, rounded
from .._persistence import saved

_MAX_COLUMNS, _MAX_KNOTS, _KNOTS_PER_COLUMN, _MIN_KNOTS = 32, 64, 8, 4


@saved("MetaSplineBasis")
@dataclass(frozen=True)
class SplineBasis:
    """1, some `columns` of X, and mixtures of single columns' radial functions."""

    columns: np.ndarray
    knot_columns: np.ndarray
    knots: np.ndarray
    widths: np.ndarray
    mixing: np.ndarray | None = None  # (knots, knots), within each column

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray) -> "SplineBasis":
        """Favour the columns that are most correlated with y, if there are many."""
        strength = np.abs((y - y.mean()) @ X) / np.maximum(X.std(0), 1e-9)
        columns = np.argsort(-rounded(strength, 8), kind="stable")[:_MAX_COLUMNS]
        n_knots = np.clip(_MAX_KNOTS // len(columns), _MIN_KNOTS, _KNOTS_PER_COLUMN)
        parts = [np.empty((0, 3))]
        for j in columns[: _MAX_KNOTS // n_knots]:
            values = np.unique(X[:, j])
            if len(values) > 2:
                levels = np.linspace(0.02, 0.98, min(n_knots, len(values)))
                knots = quantiles(values, levels.tolist())
                parts.append(np.c_[np.full(len(knots), j), knots, np.gradient(knots)])
        of_knots, knots, widths = np.vstack(parts).T
        return cls(columns, of_knots.astype(int), knots, widths)

    @property
    def linear(self) -> slice:
        """The places of the intercept and the slopes."""
        return slice(1 + len(self.columns))

    @property
    def blocks(self) -> np.ndarray:
        """Which functions share a variance."""
        curves = np.unique(self.knot_columns, return_inverse=True)[1]
        return np.r_[np.arange(1 + len(self.columns)), 1 + len(self.columns) + curves]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        squares = np.square((X[..., self.knot_columns] - self.knots) / self.widths)
        curves = np.exp(-np.minimum(squares / 2, 50))
        curves = curves if self.mixing is None else curves @ self.mixing
        return np.concatenate(
            [np.ones_like(X[..., :1]), X[..., self.columns], curves], -1
        )
