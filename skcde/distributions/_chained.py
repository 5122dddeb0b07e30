"""Densities of several columns as products of one-column conditionals."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.stats import qmc

from .._runtime import row_blocks
from ._densities import Densities
from ._gaussian_mixtures import GaussianMixtures
from ._rows import ConditionalModel
from ._support import Support

_PATHS = 128  # Fixed draws of the earlier columns, over which a later one is averaged.
_POINTS_PER_PATH = 8
_NEIGHBOURS = 32  # A kernel is half as wide as this many points, on the denser side.
# The paths miss the tails. Gaussians this many deviations wide stand in for them.
_TAIL_WIDTHS, _TAIL_SHARES = np.array([1.5, 4, 20]), np.array([4e-3, 1e-4, 1e-6])


def _path_uniforms(column: int) -> np.ndarray:
    """Return evenly spread uniforms (paths, 1 + 2 column): a spare, then draws'."""
    points = qmc.Sobol(1 + 2 * column, rng=0).random(_PATHS)
    return (np.floor(points * _PATHS) + 0.5) / _PATHS


def _kernel_widths(points: np.ndarray) -> np.ndarray:
    """Return a width for each sorted point (rows, m), counting fewer near the ends."""
    rank = np.arange(points.shape[1])
    reach = np.minimum(rank, rank[::-1]).clip(2, _NEIGHBOURS)
    padded = np.pad(points, ((0, 0), (2, 2)), constant_values=(-np.inf, np.inf))
    below, above = padded[:, rank + 2 - reach], padded[:, rank + 2 + reach]
    return np.minimum(points - below, above - points) / 2


def _kernel_estimate(points: np.ndarray, support: Support) -> GaussianMixtures:
    """Return a density with heavy tails for each row of sorted points (rows, m)."""
    n, m = points.shape
    spread = points.std(1, keepdims=True)
    tails = spread * _TAIL_WIDTHS
    middles = np.broadcast_to(points[:, m // 2, None], tails.shape)
    widths = np.hstack([_kernel_widths(points), np.minimum(tails, support.length / 4)])
    widths += 1e-9 * spread + 1e-300
    logs = np.tile(np.log(np.append(np.full(m, 1 / m), _TAIL_SHARES)), (n, 1))
    means = np.hstack([points, middles])
    return GaussianMixtures(logs, means[..., None], widths[..., None], support)


class Chained(Densities):
    """p(y | x) = prod_j p(y_j | x, y_<j), for a block of rows.

    ``factors[j]`` takes the rows' `inputs`, and then y_<j of shape (rows, j).
    """

    def __init__(
        self,
        factors: Sequence[ConditionalModel],
        inputs: tuple[np.ndarray, ...],
        support: Support,
    ) -> None:
        self.factors, self.inputs, self.support = factors, inputs, support

    def __len__(self) -> int:
        return len(self.inputs[0])

    @staticmethod
    def floats_per_row(factors: Sequence[ConditionalModel]) -> int:
        """Return the floats that a row takes, with the points of a marginal."""
        return (
            max(factor.floats_per_row for factor in factors)
            + 16 * _PATHS * _POINTS_PER_PATH
        )

    @cached_property
    def _first(self) -> Densities:
        return self.factors[0].densities(*self.inputs, np.empty((len(self), 0)))

    def _given(self, earlier: np.ndarray) -> Iterator[tuple[slice, Densities]]:
        """Yield the next column's densities for `earlier` (rows, k, j), in blocks."""
        n, k, j = earlier.shape
        owner, earlier = np.arange(n).repeat(k), earlier.reshape(n * k, j)
        for block in row_blocks(n * k, self.factors[j].floats_per_row):
            inputs = (part[owner[block]] for part in self.inputs)
            yield block, self.factors[j].densities(*inputs, earlier[block])

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        logs = self._first.logpdf(Y[..., :1]).ravel()
        Y = np.broadcast_to(Y, (len(self), *Y.shape[1:]))
        for j in range(1, len(self.factors)):
            y = Y[..., j].reshape(-1, 1, 1)
            for block, densities in self._given(Y[..., :j]):
                logs[block] += densities.logpdf(y[block])[:, 0]
        return logs.reshape(Y.shape[:2])

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """Draw the columns in turn, as many as there are pairs of uniforms."""
        n_columns = uniforms.shape[2] // 2
        uniforms = np.broadcast_to(uniforms, (len(self), *uniforms.shape[1:]))
        Y = self._first.draw(uniforms[..., ::n_columns])
        for j in range(1, n_columns):
            pairs = uniforms[..., j::n_columns].reshape(-1, 1, 2)
            draws = [densities.draw(pairs[at]) for at, densities in self._given(Y)]
            Y = np.dstack([Y, np.vstack(draws).reshape(len(self), -1)])
        return Y

    def _along_paths(
        self, column: int, summary: Callable[[Densities, slice], np.ndarray]
    ) -> np.ndarray:
        """Return summaries (rows, paths, k) of a later column given fixed draws."""
        paths = self.draw(_path_uniforms(column)[None, :, 1:])
        parts = [summary(densities, at) for at, densities in self._given(paths)]
        return np.vstack(parts).reshape(len(self), _PATHS, -1)

    def marginal(self, column: int) -> Densities:
        """Return the first column exactly, and a later one as a narrow kernel estimate.

        Its centres are evenly spread quantiles of the conditionals along the paths.
        """
        if column == 0:
            return self._first
        offsets = np.tile(_path_uniforms(column)[:, :1], (len(self), 1))
        levels = offsets + np.arange(_POINTS_PER_PATH)
        points = self._along_paths(
            column,
            lambda densities, at: densities.quantile(levels[at] / _POINTS_PER_PATH),
        )
        points = np.sort(points.reshape(len(self), -1), axis=1)
        return _kernel_estimate(points, self.support.column(column))

    def _later_moments(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        if self.support.periodic[column]:
            return self.marginal(column).moments()
        each = self._along_paths(column, lambda d, _: np.hstack(d.moments()))
        means, variances = each[..., :1], each[..., 1:]
        return means.mean(1), variances.mean(1) + means.var(1)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        later = map(self._later_moments, range(1, len(self.factors)))
        means, variances = zip(self.marginal(0).moments(), *later, strict=True)
        return np.hstack(means), np.hstack(variances)
