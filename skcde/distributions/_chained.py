"""Densities of several columns as products of one-column conditionals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtr
from scipy.stats import iqr

from .._quadrature import Likelihood, sobol
from .._runtime import parallel_map, row_blocks
from ._atoms import WithAtoms
from ._column_estimate import column_estimate
from ._conditional import Sampled
from ._densities import N_EVEN_DRAWS, Densities
from ._kind import Kind
from ._paths import REACH, at_value, blurred, path_uniforms, stratified, widened, within
from ._rows import ConditionalModel
from ._support import Support

_PATHS = 128  # Fixed draws of the earlier columns, over which a later one is averaged.
_POINTS_PER_PATH = 8
_BLURS = np.array([0.1, 0.02, 0.004])  # Of the spread of a given column's medians.


@dataclass(frozen=True, eq=False)
class Chained(Sampled):
    """p(y | x) = prod_j p(y_j | x, y_<j), for a block of rows.

    ``factors[j]`` takes the rows' `inputs`, and then the earlier columns, of which
    those `before` (rows, k) are given and no part of y.
    """

    factors: Sequence[ConditionalModel]
    inputs: tuple[np.ndarray, ...]
    kind: Kind
    before: np.ndarray

    @classmethod
    def of(
        cls, factors: Sequence[ConditionalModel], kind: Kind, *inputs: np.ndarray
    ) -> "Chained":
        return cls(factors, inputs, kind, np.empty((len(inputs[0]), 0)))

    def __len__(self) -> int:
        return len(self.before)

    @property
    def support(self) -> Support:  # type: ignore[override]
        return self.kind.support

    @property
    def kinds(self) -> Sequence[Kind]:
        return [self.kind.take([j]) for j in range(len(self.factors))]

    @staticmethod
    def floats_per_row(factors: Sequence[ConditionalModel]) -> int:
        """Return the floats that a row takes, with the points of a marginal."""
        return max(factor.floats_per_row for factor in factors) + 16 * N_EVEN_DRAWS

    @cached_property
    def _first(self) -> Densities:
        return self.factors[0].densities(*self.inputs, self.before)

    def _next(
        self, earlier: np.ndarray, ask: Callable[..., np.ndarray], *arrays: np.ndarray
    ) -> np.ndarray:
        """Return ``ask(densities, *arrays)`` of the column after `earlier`.

        `earlier` is (rows, k, j). The arrays and the result are (rows, k, ...), and
        `ask` sees a row for each of the k, in blocks.
        """
        n, k, j = earlier.shape
        owner, factor = np.arange(n).repeat(k), self.factors[j]
        earlier = np.hstack([self.before[owner], earlier.reshape(n * k, j)])
        arrays = tuple(
            np.broadcast_to(a, (n, *a.shape[1:])).reshape(n * k, *a.shape[2:])
            for a in arrays
        )

        def of_block(at: slice) -> np.ndarray:
            law = factor.densities(*(a[owner[at]] for a in self.inputs), earlier[at])
            return ask(law, *(a[at] for a in arrays))

        parts = parallel_map(of_block, row_blocks(n * k, factor.floats_per_row))
        return np.concatenate(parts).reshape(n, k, *parts[0].shape[1:])

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        logs = self._first.logpdf(Y[..., :1])
        Y = np.broadcast_to(self.kind.snapped(Y), (len(self), *Y.shape[1:]))
        for j in range(1, len(self.factors)):
            y = Y[..., j, None, None]
            logs = logs + self._next(Y[..., :j], lambda d, y: d.logpdf(y), y)[..., 0]
        return logs

    def _continued(self, Y: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Draw the columns after `Y`, up to as many as there are pairs of uniforms."""
        n_columns = uniforms.shape[2] // 2
        for j in range(Y.shape[2], n_columns):
            pairs = uniforms[..., None, j::n_columns]
            Y = np.dstack([Y, self._next(Y, lambda d, u: d.draw(u), pairs)[..., 0]])
        return Y

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        uniforms = np.broadcast_to(uniforms, (len(self), *uniforms.shape[1:]))
        first = self._first.draw(uniforms[..., :: uniforms.shape[2] // 2])
        return self._continued(first, uniforms)

    def _paths(self, n_paths: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
        """Return fixed draws (rows, paths, columns) of the first columns, weighted."""
        uniforms = path_uniforms(n_paths, n_columns)[None, :, 1:]
        y, weights = stratified(self._first, uniforms[0, :, 0], self.kinds[0])
        return self._continued(y[..., None], uniforms), weights

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        return self._paths(N_EVEN_DRAWS, len(self.factors))

    def even_logs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Paths are costly, so several draws of the last column share each."""
        n, d = len(self), len(self.factors)
        k = min(32 * 2 ** (d - 1), N_EVEN_DRAWS // 2)
        levels = path_uniforms(k, d)[None, :, 1:]
        y, weights = stratified(self._first, levels[0, :, 0], self.kinds[0])
        Y = y[..., None]
        logs = self._first.logpdf(Y)

        def scored(law: Densities, uniforms: np.ndarray) -> np.ndarray:
            y = law.draw(uniforms)
            return np.dstack([y, law.logpdf(y)])

        for j in range(1, d - 1):
            drawn = self._next(Y, scored, levels[..., None, j::d])[:, :, 0]
            Y, logs = np.dstack([Y, drawn[..., 0]]), logs + drawn[..., 1]
        last = self._next(Y, scored, sobol(N_EVEN_DRAWS, 2).reshape(1, k, -1, 2))
        logs, count = (logs[..., None] + last[..., 1]).reshape(n, -1), last.shape[2]
        Y = np.dstack([Y.repeat(count, 1), last[..., 0].reshape(n, -1)])
        return Y, logs, weights.repeat(count, 1) / count

    def _later_marginal(self, column: int) -> Densities:
        """Return a kernel estimate on quantiles of the conditionals along the paths."""
        n_paths = _PATHS * (2 if column == 1 else 4)
        kind, (paths, weights) = self.kinds[column], self._paths(n_paths, column)
        count = _POINTS_PER_PATH * (4 if self.kinds[0].is_discrete else 1)
        levels = (path_uniforms(n_paths, column)[:, :1] + np.arange(count)) / count
        levels, parts = widened(levels, REACH)
        parts /= parts.sum(1, keepdims=True)

        def rule(law: Densities, levels: np.ndarray, parts: np.ndarray) -> np.ndarray:
            atoms, masses = np.empty(0), np.ones((len(law), 1))
            if isinstance(law, WithAtoms):
                atoms, masses, law = law.atoms, law.masses, law.rest
            points = np.hstack([np.tile(atoms, (len(law), 1)), law.quantile(levels)])
            shares = np.hstack([masses[:, :-1], masses[:, -1:] * parts])
            return np.dstack([points, shares])

        rules = self._next(paths, rule, levels[None], parts[None])
        points, shares = rules[..., 0], rules[..., 1] * weights[..., None]
        points, shares = (each.reshape(len(self), -1) for each in (points, shares))
        return column_estimate(points, shares, kind, smoothing=2)

    def _later_moments(
        self, column: int, paths: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        if self.support.periodic[column]:
            return np.hstack(self.marginal(column).moments())
        each = self._next(paths[..., :column], lambda d: np.hstack(d.moments()))
        mean = np.vecdot(weights, each[..., 0])
        squares = each[..., 1] + np.square(each[..., 0] - mean[:, None])
        return np.column_stack([mean, np.vecdot(weights, squares)])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        d = len(self.factors)
        paths = self._paths(_PATHS, d - 1)
        later = [self._later_moments(j, *paths) for j in range(1, d)]
        table = np.dstack([np.hstack(self._first.moments()), *later])
        return table[:, 0], table[:, 1]

    def _between(self, start: int, stop: int, values: np.ndarray) -> "Chained":
        """Return these columns, given the `values` of those before them."""
        before = np.hstack([self.before, values[:, :start]])
        kind = self.kind.take(list(range(start, stop)))
        return replace(self, factors=self.factors[start:stop], kind=kind, before=before)

    def likelihood(self, row: int, low: np.ndarray, high: np.ndarray) -> Likelihood:
        """Each free column is drawn inside the box, given the earlier (Genz 1992)."""
        inputs = tuple(part[[row]] for part in self.inputs)
        own = replace(self, inputs=inputs, before=self.before[[row]])

        spreads: dict[int, float] = {}

        def step(law: Densities, levels: np.ndarray, j: int) -> np.ndarray:
            if low[j] < high[j]:
                return np.dstack(
                    np.broadcast_arrays(*within(law, low[j], high[j], levels))
                )
            return at_value(law, low[j])[:, None]

        def weighted(normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            levels = np.zeros((1, len(normals), len(low)))
            levels[..., low < high] = ndtr(normals)
            Y = np.empty((1, len(normals), 0))
            logs = np.zeros((len(normals), len(_BLURS)))
            for j, kind in enumerate(self.kinds):
                ask = partial(step, j=j)
                table = (
                    own._next(Y, ask, levels[..., [j]])
                    if j
                    else ask(own._first, levels[..., 0])
                )
                table = table.reshape(-1, table.shape[-1])
                y, terms = np.broadcast_to(table[:, 0], len(normals)), table[:, 1:2]
                if low[j] == high[j] and low[j] not in kind.atoms:
                    spread = spreads.setdefault(j, iqr(table[:, 2]))
                    terms = blurred(table, spread * _BLURS, kind.step_sizes or 0.0)
                Y, logs = np.dstack([Y, y[None]]), logs + terms
            return Y[0], logs

        return weighted

    def log_box(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        stop = 1 + np.flatnonzero(np.isfinite(low[0]) | np.isfinite(high[0])).max()
        chain = self._between(0, stop, low)
        return Sampled.log_box(chain, low[:, :stop], high[:, :stop])

    def conditional(self, kept: list[int], values: np.ndarray) -> Densities:
        """Given columns at the start and unwanted ones at the end cost nothing."""
        is_given = ~np.isnan(values[0])
        start = int(np.argmin(is_given))
        stop = 1 + max(*kept, *np.flatnonzero(is_given).tolist(), 0)
        chain, kept = self._between(start, stop, values), [j - start for j in kept]
        if stop == start + 1:
            return chain._first
        if not is_given[start:].any() and kept == list(range(stop - start)):
            return chain
        if not is_given[start:].any() and len(kept) == 1:
            return chain._later_marginal(kept[0])
        return Sampled.conditional(chain, kept, values[:, start:stop])
