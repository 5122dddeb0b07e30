"""The factor of a column that is never below another, as an end and its start."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._persistence import saved
from ..distributions import Steps
from ._factors import Quantiles, at_levels, chosen_parts
from ._heaps import HeapedFactor


@saved("ExcessFactor")
@dataclass(frozen=True)
class ExcessFactor:
    """`factor` models the excess of the column over the feature `floor`.

    People round either the excess or the total. So a `total` with heaps of its own has
    a `share` of the density, less what it puts below the floor.
    """

    factor: Any
    floor: int
    steps: Steps | None
    total: HeapedFactor | None = None
    share: float = 0.0

    def _floors(self, X: np.ndarray) -> np.ndarray:
        return X[:, self.floor].astype(float)

    def log_density(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        logs = self.factor.log_density(X, y - self._floors(X))
        if self.total is None:
            return logs
        logs += np.log1p(-self.share * self.total.mass_from(X, self._floors(X)))
        own = np.log(self.share) + self.total.log_density(X, y)
        return np.logaddexp(logs, np.where(y >= self._floors(X), own, -np.inf))

    def predict_distribution(self, X: np.ndarray) -> Quantiles:
        floors, excess = self._floors(X)[:, None], self.factor.predict_distribution(X)

        def of_excess(levels: np.ndarray) -> np.ndarray:
            y = floors + at_levels(excess, levels)
            return y if self.steps is None else self.steps.nearest(y)

        if self.total is None:
            return Quantiles(of_excess)
        total, above = self.total, self.total.mass_from(X, floors[:, 0])
        masses = np.column_stack([1 - self.share * above, self.share * above])

        def quantiles(levels: np.ndarray) -> np.ndarray:
            chosen, within = chosen_parts(masses, levels)
            y = np.empty(chosen.shape)
            if len(rows := np.nonzero(chosen == 0)[0]):
                laws = self.factor.predict_distribution(X[rows])
                y[chosen == 0] = floors[rows, 0] + laws.ppf(within[chosen == 0])
            if len(rows := np.nonzero(chosen == 1)[0]):
                upper = (1 - above[rows] * within[chosen == 1]).clip(1e-12, 1 - 1e-12)
                y[chosen == 1] = total.predict_distribution(X[rows]).ppf(upper)
            return total.steps.nearest(np.maximum(y, floors))

        return Quantiles(quantiles)
