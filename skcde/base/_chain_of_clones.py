"""Several columns of different kinds, by one clone of an estimator for each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from .._data import Dataset, without_tie_warnings
from .._engine import as_parents, linked_atoms
from .._persistence import saved
from ..distributions import Chained, Densities, Kind, densities_of_all, retyped
from ._delegation import fit_weighted


@saved("CloneFactor")
@dataclass(frozen=True)
class CloneFactor:
    """A fitted `estimator` of the `column`, given X and the earlier columns."""

    estimator: Any
    kind: Kind
    column: int

    @property
    def floats_per_row(self) -> int:
        return self.estimator.model_.floats_per_row + 2000

    def densities(self, X: np.ndarray, earlier: np.ndarray) -> Densities:
        parents = np.hstack([X, as_parents(earlier, self.kind)])
        law = densities_of_all(self.estimator.predict_distribution(parents))
        return retyped(law, self.kind.take([self.column]))


@saved("ChainOfClones")
@dataclass(frozen=True)
class ChainOfClones:
    factors: list[CloneFactor]
    kind: Kind

    @property
    def floats_per_row(self) -> int:
        return Chained.floats_per_row(self.factors)

    def densities(self, X: np.ndarray) -> Densities:
        return Chained.of(self.factors, self.kind, X)

    @classmethod
    def of(cls, estimator: Any, data: Dataset) -> "ChainOfClones":
        kind, Y, factors = data.outcome.kind, data.raw_y, []
        for j, atoms in enumerate(linked_atoms(Y, data.weights, kind)):
            own = kind.take([j])
            support = own.support.low[0], own.support.high[0]
            settings = {
                "support": support,
                "periodic": bool(own.support.periodic[0]),
                "resolution": own.step_sizes,
                "atoms": atoms.tolist() or None,
            }
            if hasattr(estimator, "cv"):
                settings["cv"] = data.splits
            model = clone(estimator).set_params(**settings)
            parents = np.hstack([data.X, as_parents(Y[:, :j], kind)])
            try:
                with without_tie_warnings():
                    fit_weighted(model, parents, Y[:, j], data.weights, data.groups)
            except ValueError as error:
                error.add_note(
                    f"This is column {j} of y. Columns with steps or atoms are fitted "
                    "one at a time, each given X and those before it."
                )
                raise
            factors.append(CloneFactor(model, kind, j))
        return cls(factors, kind)
