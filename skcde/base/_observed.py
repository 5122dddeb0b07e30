"""A fitted model of the latent y, wrapped to answer for y as it is recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import FeatureEncoder, Outcome
from .._engine import AtomModel
from .._persistence import saved
from ..distributions import ConditionalModel, Densities, Distribution, Kind, Rows
from ._fallback import Fallback


@saved("ObservedModel")
@dataclass(frozen=True)
class ObservedModel:
    """A `model` in its own units, inside its `target`'s warp, steps and atoms."""

    model: ConditionalModel
    target: Outcome
    atoms: AtomModel | None = None
    fallback: Fallback | None = None

    @property
    def kind(self) -> Kind:
        return self.target.kind

    @property
    def floats_per_row(self) -> int:
        return self.model.floats_per_row + 1000 * (self.atoms is not None)

    def densities(self, X: np.ndarray, *others: np.ndarray) -> Densities:
        masses = None if self.atoms is None else self.atoms(X)
        densities = self.model.densities(X, *others)
        if self.fallback is not None:
            densities = self.fallback.mixed(densities, X)
        return self.target.wrap(densities, masses)


def distribution_of(
    models: Sequence[Any],
    model_of_row: np.ndarray,
    inputs: tuple[np.ndarray, ...],
    encoder: FeatureEncoder,
) -> Distribution:
    """Return the distribution of rows whose `inputs` begin with the encoded X."""
    is_unknown = np.isnan(inputs[0]).any(1)
    imputing = [encoder.imputing(model) for model in models if is_unknown.any()]
    rows = Rows([*models, *imputing], model_of_row + len(models) * is_unknown, inputs)
    return Distribution(rows, models[0].kind)
