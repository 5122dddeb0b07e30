"""A distribution's rows: which model answers each, and how they are taken in blocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from .._persistence import saved
from .._runtime import parallel_map, row_blocks
from ._densities import Densities
from ._mixture import mixed

#: What a row takes in the methods that tabulate it.
KNOT_FLOATS = 8192


class ConditionalModel(Protocol):
    """A conditional estimator's fitted state."""

    @property
    def floats_per_row(self) -> int:
        """The memory that one row of `densities` takes."""

    @property
    def densities(self) -> Callable[..., Densities]:
        """The method from a block's features, and other inputs, to its densities."""


@saved("ConditionedModel")
@dataclass(frozen=True)
class ConditionedModel:
    """The `kept` columns. Its last input has the given values, and otherwise NaN."""

    model: ConditionalModel
    kept: list[int]

    @property
    def floats_per_row(self) -> int:
        return self.model.floats_per_row + 4 * KNOT_FLOATS * len(self.kept)

    def densities(self, *inputs: np.ndarray) -> Densities:
        return self.model.densities(*inputs[:-1]).conditional(self.kept, inputs[-1])


@saved("CertainModel")
@dataclass(frozen=True)
class Certain:
    """A `model` of rows whose y is known beforehand, so that no data can correct it."""

    model: ConditionalModel

    @property
    def floats_per_row(self) -> int:
        return self.model.floats_per_row

    def densities(self, *inputs: np.ndarray) -> Densities:
        return self.model.densities(*inputs)


@saved("MixtureModel")
@dataclass(frozen=True)
class MixtureModel:
    """Its inputs are those of its `models` in turn, `n_inputs` of them for each."""

    models: tuple[ConditionalModel, ...]
    n_inputs: tuple[int, ...]
    weights: np.ndarray

    @property
    def floats_per_row(self) -> int:
        return sum(model.floats_per_row for model in self.models)

    def densities(self, *inputs: np.ndarray) -> Densities:
        stream = iter(inputs)
        parts = [
            model.densities(*(next(stream) for _ in range(count)))
            for model, count in zip(self.models, self.n_inputs, strict=True)
        ]
        return mixed(parts, self.weights)


@saved("DistributionRows")
@dataclass(frozen=True, eq=False)
class Rows:
    """Row i has the density ``models[model_of_row[i]].densities(*inputs)[i]``."""

    models: Sequence[ConditionalModel]
    model_of_row: np.ndarray
    inputs: tuple[np.ndarray, ...]

    def __len__(self) -> int:
        return len(self.model_of_row)

    def __getitem__(self, index: np.ndarray) -> "Rows":
        inputs = tuple(part[index] for part in self.inputs)
        return Rows(self.models, self.model_of_row[index], inputs)

    def wrapped(self, wrap: Callable[[ConditionalModel], ConditionalModel]) -> "Rows":
        return replace(self, models=[wrap(model) for model in self.models])

    def conditional(self, kept: list[int], values: np.ndarray) -> "Rows":
        """Return the `kept` columns, given `values` (rows, columns) that are not NaN.

        Questions in turn are put as one, so that no estimate is made from another.
        """
        models: Sequence[Any] = self.models
        inputs = self.inputs
        if isinstance(models[0], ConditionedModel):
            own, whole = models[0].kept, inputs[-1].copy()
            whole[:, own], kept = values, [own[j] for j in kept]
            models, inputs, values = [each.model for each in models], inputs[:-1], whole
        models = [ConditionedModel(model, kept) for model in models]
        return Rows(models, self.model_of_row, (*inputs, values))

    @classmethod
    def mixture(cls, parts: Sequence["Rows"], weights: np.ndarray) -> "Rows":
        choices = np.column_stack([part.model_of_row for part in parts])
        used, model_of_row = np.unique(choices, axis=0, return_inverse=True)
        n_inputs = tuple(len(part.inputs) for part in parts)
        models = [
            MixtureModel(
                tuple(p.models[i] for p, i in zip(parts, own, strict=True)),
                n_inputs,
                weights,
            )
            for own in used
        ]
        return cls(models, model_of_row.ravel(), sum((p.inputs for p in parts), ()))

    def blocks(self, floats_per_row: int = 0) -> Iterator[np.ndarray]:
        """Yield the numbers of rows that share a model and fit in memory together."""
        order = np.argsort(self.model_of_row, kind="stable")
        used, starts = np.unique(self.model_of_row[order], return_index=True)
        for index, rows in zip(used, np.split(order, starts[1:]), strict=False):
            width = self.models[index].floats_per_row + floats_per_row
            yield from (rows[block] for block in row_blocks(len(rows), width))

    def densities(self, block: np.ndarray) -> Densities:
        model = self.models[self.model_of_row[block[0]]]
        return model.densities(*(part[block] for part in self.inputs))

    def each_block(
        self, function: Callable[[np.ndarray, Densities], Any], floats_per_row: int
    ) -> None:
        """Call ``function(row numbers, densities)`` for all blocks, side by side."""
        parallel_map(
            lambda block: function(block, self.densities(block)),
            self.blocks(floats_per_row),
        )

    def collect(
        self,
        shape: tuple[int, ...],
        function: Callable[..., np.ndarray],
        *arguments: np.ndarray,
        floats_per_row: int = 0,
    ) -> np.ndarray:
        """Return ``function(densities, *arguments)``, (rows, *shape), block by block.

        An argument has a row for each row, or one that they share.
        """
        out = np.empty((len(self), *shape))

        def fill(rows: np.ndarray, densities: Densities) -> None:
            parts = (a if len(a) == 1 else a[rows] for a in arguments)
            out[rows] = function(densities, *parts)

        if out.size:
            self.each_block(fill, 2 * out[0].size + floats_per_row)
        return without_nan(out)


def without_nan(values: np.ndarray) -> np.ndarray:
    if np.isnan(values).any():
        raise FloatingPointError(
            "The fitted density is not a number for some rows. Refit with more "
            "regularisation."
        )
    return values
