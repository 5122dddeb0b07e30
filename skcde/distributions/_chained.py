"""Densities of several columns as products of one-column conditionals."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import qmc

from .._linalg import log_sum_exp
from .._runtime import row_blocks
from ._densities import Densities
from ._distribution import ConditionalModel
from ._support import Support

#: The fixed draws of the earlier columns over which a later one's marginal averages.
N_PATHS = 128


class Chained(Densities):
    """p(y | x) = prod_j p(y_j | x, y_<j), for the rows `X`.

    The rows that ``factors[j]`` takes are those of `X` followed by y_<j.
    """

    def __init__(
        self, factors: Sequence[ConditionalModel], X: np.ndarray, support: Support
    ) -> None:
        self.factors, self.X, self.support = factors, X, support

    def __len__(self) -> int:
        return len(self.X)

    def _given(self, earlier: np.ndarray) -> np.ndarray:
        """Return a factor's rows (rows * k, ...) for `earlier` (rows, k, j)."""
        X = self.X.repeat(earlier.shape[1], axis=0)
        return np.hstack([X, earlier.reshape(len(X), -1)])

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        logs = self.factors[0].densities(self.X).logpdf(Y[..., :1]).ravel()
        Y = np.broadcast_to(Y, (len(self), *Y.shape[1:]))
        for j, factor in enumerate(self.factors[1:], 1):
            given, y = self._given(Y[..., :j]), Y[..., j].reshape(-1, 1, 1)
            for block in row_blocks(len(given), factor.width):
                logs[block] += factor.densities(given[block]).logpdf(y[block])[:, 0]
        return logs.reshape(Y.shape[:2])

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """Draw the columns in turn, as many as there are pairs of uniforms."""
        n_columns = uniforms.shape[2] // 2
        uniforms = np.broadcast_to(uniforms, (len(self), *uniforms.shape[1:]))
        Y = self.factors[0].densities(self.X).draw(uniforms[..., ::n_columns])
        for j, factor in enumerate(self.factors[1:n_columns], 1):
            given, pairs = self._given(Y), uniforms[..., j::n_columns].reshape(-1, 1, 2)
            draws = [
                factor.densities(given[block]).draw(pairs[block])
                for block in row_blocks(len(given), factor.width)
            ]
            Y = np.dstack([Y, np.vstack(draws).reshape(len(self), -1)])
        return Y

    def marginal(self, column: int) -> Densities:
        if column == 0:
            return self.factors[0].densities(self.X)
        uniforms = qmc.Sobol(2 * column, scramble=False).random(N_PATHS) + 0.5 / N_PATHS
        given = self._given(self.draw(uniforms[None]))
        return _Pooled(self.factors[column].densities(given))

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        each = [self.marginal(j).moments() for j in range(len(self.factors))]
        means, variances = zip(*each, strict=True)
        return np.hstack(means), np.hstack(variances)


class _Pooled(Densities):
    """The averages of each `N_PATHS` consecutive rows of `paths`."""

    def __init__(self, paths: Densities) -> None:
        self.paths, self.support = paths, paths.support

    def __len__(self) -> int:
        return len(self.paths) // N_PATHS

    def _spread(self, values: np.ndarray) -> np.ndarray:
        return values if len(values) == 1 else values.repeat(N_PATHS, axis=0)

    def _gathered(self, values: np.ndarray) -> np.ndarray:
        """Return values (paths' rows, k) as (rows, k, N_PATHS)."""
        return values.reshape(len(self), N_PATHS, -1).swapaxes(1, 2)

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        logs = [
            log_sum_exp(self._gathered(self.paths.logpdf(self._spread(Y[:, block]))))
            for block in row_blocks(Y.shape[1], 8 * len(self.paths))
        ]
        return np.hstack(logs) - np.log(N_PATHS)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._gathered(self.paths.cdf(self._spread(y))).mean(-1)

    def bracket(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        each = self._gathered(self.paths.quantile(self._spread(levels)))
        return each.min(-1), each.max(-1), each.mean(-1)

    def knots(self) -> np.ndarray:
        levels = np.linspace(0, 1, 9).clip(1e-9, 1 - 1e-9)[None]
        return np.sort(self.paths.quantile(levels).reshape(len(self), -1), axis=1)

    def rule(self) -> tuple[np.ndarray, np.ndarray]:
        points, weights = self.paths.rule()
        shape = len(self), -1
        return points.reshape(*shape, 1), weights.reshape(shape) / N_PATHS

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        return self.quantile(uniforms[..., 0].clip(1e-15))[..., None]
