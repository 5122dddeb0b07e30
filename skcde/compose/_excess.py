"""The factor of a column that is never below another, as an end and its start."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import Columns
from .._persistence import saved
from ..distributions import Steps, constant_columns
from ._factors import Quantiles, at_levels, chosen_parts

# An order between two columns is a rule if no row breaks it, though by chance this
# share of the rows would, and this many of them.
_CHANCE_SHARE, _CHANCE_ROWS = 0.1, 20


def find_floor(
    parents: Columns,
    y: np.ndarray,
    steps: Steps | None,
    steps_of: Callable[[np.ndarray], Steps | None],
) -> int | None:
    """Return the parent that y is never below, if there is one.

    It must keep y's sign and steps. Of several, the one that binds most is taken.
    """
    ordered, chances = np.sort(y), {}
    for k, x in enumerate(parents.values.T):
        known = ~np.isnan(x)
        x, excess = x[known], (y - x)[known]
        if (
            k in parents.labels
            or known.mean() < 0.9
            or excess.min() < 0
            or x.min() < 0 <= y.min()
        ):
            continue
        fits = steps.holds(x).all() if steps else steps_of(x) is None
        if fits and y.max() > 0 and not constant_columns(excess[:, None])[0]:
            chances[k] = np.searchsorted(ordered, x).mean() / len(y)
    least = max(_CHANCE_SHARE, _CHANCE_ROWS / len(y))
    chance, best = max(((c, k) for k, c in chances.items()), default=(0, None))
    return best if chance >= least else None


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
    total: Any = None
    share: float = 0.0

    @property
    def n_levels(self) -> int:
        return getattr(self.factor, "n_levels", 0)

    def _floors(self, X: np.ndarray) -> np.ndarray:
        return X[:, self.floor].astype(float)

    def _total_above(self, X: np.ndarray) -> np.ndarray:
        """Return the mass that `total` has from the floor upwards."""
        assert self.steps is not None
        return self.total.predict_distribution(X).sf(
            self._floors(X) - self.steps.size / 2
        )

    def log_density(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        logs = self.factor.log_density(X, y - self._floors(X))
        if self.total is None:
            return logs
        logs += np.log1p(-self.share * self._total_above(X))
        own = np.log(self.share) + self.total.log_density(X, y)
        return np.logaddexp(logs, np.where(y >= self._floors(X), own, -np.inf))

    def predict_distribution(self, X: np.ndarray) -> Quantiles:
        floors = self._floors(X)[:, None]
        on_steps = np.asarray if self.steps is None else self.steps.nearest
        if self.total is None:
            excess = self.factor.predict_distribution(X)
            return Quantiles(
                lambda levels: on_steps(floors + at_levels(excess, levels))
            )
        total, above = self.total, self._total_above(X)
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
            return on_steps(np.maximum(y, floors))

        return Quantiles(quantiles)
