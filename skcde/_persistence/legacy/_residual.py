"""The containers of `ResidualKCEF`'s model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._data import differences, rounded
from ..._engine._chain import with_earlier
from ..._engine._ensemble import Summary
from ...base import ObservedModel, distribution_of
from ...distributions import (
    Chained,
    Densities,
    Distribution,
    Kind,
    Located,
    Mixture,
    kernel_estimate,
    path_uniforms,
)
from .._registry import saved


class Inputs(NamedTuple):
    X: np.ndarray
    offset: np.ndarray
    locations: np.ndarray
    log_scales: np.ndarray


@saved("Location")
class Location:
    smoother: Any
    line: Any
    pilot_stack: np.ndarray
    tree_inputs: Any
    forests: Any
    stack: np.ndarray
    support: Any
    trend: Any = None
    offset_range = (-np.inf, np.inf)

    def distance(self, X: np.ndarray) -> np.ndarray:
        """Return how far outside the box rows are, in ranges of the columns."""
        if self.trend is None:
            return np.zeros(len(X))
        excess = X - X.clip(*self.trend.box)
        return np.linalg.norm(excess * self.trend.inverse_ranges, axis=1)

    def __call__(self, inputs: Inputs, compression: Any) -> tuple[np.ndarray, Summary]:
        X = inputs.X if self.trend is None else inputs.X.clip(*self.trend.box)
        offset = inputs.offset.clip(*self.offset_range)
        U, members, variance = compression(X), [offset], np.zeros(len(X))
        if self.smoother is not None:
            smooth, variance = self.smoother.with_variance(U)
            members = [offset + smooth]
        if self.line is not None:
            members += [offset + self.line(X), *inputs.locations.T]
        stacked = np.column_stack(members)
        pilot, tree_inputs = stacked @ self.pilot_stack, self.tree_inputs(U)
        per_tree = np.stack([f.predict_per_tree(tree_inputs) for f in self.forests], 1)
        per_tree[:, 1] += pilot[:, None]
        columns = np.column_stack([pilot, per_tree.mean(2), stacked])
        candidates = self.support.wrap(columns[..., None], pilot[:, None, None])[..., 0]
        beyond = np.zeros((2, len(X))) if self.trend is None else self.trend(inputs.X)
        shift, scales = beyond[0] + (inputs.offset - offset), inputs.log_scales
        return U, Summary(candidates, per_tree, variance, scales, shift, beyond[1])


@saved("LocatedTilt")
class LocatedTilt:
    """Holds a `location`, a `scale`, a `tilt` and its `share`."""


@saved("ResidualColumn")
class Column:
    compression: Any
    direct: Any
    located: Any

    @property
    def floats_per_row(self) -> int:
        return (
            2 * self.direct.basis.family.floats_per_row
            + 1200
            + len(self.compression.gain)
        )

    def densities(self, inputs: Inputs) -> Densities:
        if self.located is None:
            X = self.compression(inputs.X)
            return self.direct.densities(X, np.empty((len(X), 0, 1)))
        model, support = self.located, self.direct.basis.support
        X, summary = model.location(inputs, self.compression)
        location = summary.candidates @ model.location.stack
        scale = model.scale(X, location, summary)
        trees = differences(summary.per_tree, location[:, None, None], support)
        standard = model.tilt.densities(X, trees / scale[:, None, None])
        located = Located(standard, location + summary.shift, scale, support)
        if model.share == 1:
            return located
        parts = [located, self.direct.densities(X, summary.per_tree)]
        moved = summary.shift / scale * np.exp(summary.log_stretch)
        gate = np.exp(
            -np.square(moved) - np.square(model.location.distance(inputs.X) / 0.25)
        )
        direct = (1 - model.share) * gate
        return Mixture(parts, np.column_stack([1 - direct, direct]))


@saved("ResidualFactor")
class Factor:
    column: Any
    index: int
    support: Any
    offset_bits = 20

    @property
    def floats_per_row(self) -> int:
        return self.column.floats_per_row

    def densities(
        self, X: np.ndarray, offset: np.ndarray, earlier: Any = None
    ) -> Densities:
        if earlier is not None:
            X = with_earlier(X, offset, earlier, Kind(self.support))
        return self.column.densities(
            Inputs(X, offset[:, self.index], X[:, :0], X[:, :0])
        )


class _Chained(Chained):
    """It averages each later column over 128 paths of its own."""

    def _paths(self, n_paths: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
        uniforms = path_uniforms(n_paths, n_columns)[None, :, 1:]
        return self.draw(uniforms), np.full((len(self), n_paths), 1 / n_paths)

    def _later_marginal(self, column: int) -> Densities:
        levels = (path_uniforms(128, column)[None, :, :1] + np.arange(8)) / 8
        points = self._next(
            self._paths(128, column)[0], lambda d, u: d.quantile(u), levels
        )
        points = np.sort(points.reshape(len(self), -1), axis=1)
        shares = np.append(np.full(1024, 1 / 1024), [4e-3, 1e-4, 1e-6])
        return kernel_estimate(points, shares, self.support.column(column), 32)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        columns = range(1, len(self.factors))
        later = [self._later_moments(j, *self._paths(128, j)) for j in columns]
        table = np.dstack([np.hstack(self._first.moments()), *later])
        return table[:, 0], table[:, 1]


@saved("ResidualChain")
class Chain:
    factors: Any
    support: Any

    @property
    def floats_per_row(self) -> int:
        return Chained.floats_per_row(self.factors)

    def densities(self, X: np.ndarray, offset: np.ndarray) -> Densities:
        return _Chained.of(self.factors, Kind(self.support), X, offset)


@saved("RetiredModel")
@dataclass(frozen=True)
class RetiredModel:
    """An old `Factor` or `Chain`, answering as the engine's chain does."""

    model: Any
    encoder: Any
    target: Any
    atoms: Any

    @property
    def labels(self) -> dict:
        return {j: codes.labels for j, codes in self.encoder.categories.items()}

    def novelty(self, X: Any) -> np.ndarray:
        raise ValueError(
            "A model saved by skcde 0.2 or before has no novelty. Fit it again."
        )

    def distribution(self, X: Any, offsets: np.ndarray | None) -> Distribution:
        shifts = np.zeros((len(X.values), self.target.support.n_columns))
        if offsets is not None:
            bits = getattr(self.model, "factors", [self.model])[0].offset_bits
            shifts = rounded(self.target.transform.standardise(offsets), bits)
        model = ObservedModel(self.model, self.target, self.atoms)
        owner = np.zeros(len(shifts), int)
        return distribution_of([model], owner, (self.encoder(X), shifts), self.encoder)
