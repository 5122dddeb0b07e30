"""What a family of densities must provide, and what follows from that."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._quadrature import (
    gauss_rule,
    increasing_root,
    local_maximum,
    log_integrals,
    sobol,
)
from ._level_sets import LevelSets
from ._support import Support

if TYPE_CHECKING:
    from ._steps import Steps

N_EVEN_DRAWS = 1024
# A difference of two values of the cdf has lost its digits in a tail with less mass
# than the first of these, or if it is itself less than the second.
_FAR_TAIL, _LEAST_DIFFERENCE = 1e-6, 1e-11

#: Points (rows, m, columns) and their weights (rows, m).
Rule = tuple[np.ndarray, np.ndarray]


def box_around(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the box that fixes the `values`, and is unbounded where they are NaN."""
    is_free = np.isnan(values)
    return np.where(is_free, -np.inf, values), np.where(is_free, np.inf, values)


def correlations_of(covariances: np.ndarray) -> np.ndarray:
    roots = np.sqrt(covariances.diagonal(axis1=1, axis2=2)) + 1e-150
    matrices = covariances / roots[:, None] / roots[..., None]
    return np.where(np.eye(roots.shape[1]), 1.0, (matrices + matrices.mT) / 2)


class Densities(ABC):
    """One normalised density per row, for a block of rows.

    The first axis of an argument is the rows, or has length 1 when they share it. A
    family is asked only about finite points inside `support`; `Transformed`, which
    takes it to the user's units, answers anywhere. A row's results never depend on the
    other rows. Whatever takes or returns (rows, k) values is for one column only.
    """

    support: Support
    steps: "Steps | None" = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        """Return the log densities (rows, k) at `Y` (rows, k, columns)."""

    @abstractmethod
    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """Return samples (rows, k, columns) made from (rows, k, 2 columns) uniforms."""

    def marginal(self, column: int) -> "Densities":
        """Return the densities of one of several columns."""
        nothing = np.full((len(self), self.support.n_columns), np.nan)
        return self.conditional([column], nothing)

    def conditional(self, kept: list[int], values: np.ndarray) -> "Densities":
        """Return the densities of the `kept` of several columns, given `values`.

        Those are (rows, columns), and NaN in the columns that are not given.
        """
        raise NotImplementedError

    def log_box(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return the log probability (rows,) of low < y <= high, for several columns.

        The bounds are (rows, columns). All rows have the same form of box: either some
        columns are bounded on one side, or some are fixed by equal bounds, and then it
        is their density.
        """
        raise NotImplementedError

    def cdf(self, y: np.ndarray) -> np.ndarray:
        """Return the mass (rows, k) up to and including `y` (rows, k)."""
        return self.cdf_and_pdf(y)[0]

    def knots(self) -> np.ndarray:
        """Return sorted points (rows, m) that span the mass and resolve each peak."""
        raise NotImplementedError

    @classmethod
    def merged(
        cls, parts: Sequence["Densities"], weights: np.ndarray
    ) -> "Densities | None":
        """Return a mixture of `parts` as one of this class, if it is closed so."""
        return None

    def tabulated(self) -> "Densities":
        """Return the same densities, read from tables wherever that is quicker.

        Their `logpdf` holds only where there is mass.
        """
        return self

    def pmf(self, y: np.ndarray) -> np.ndarray:
        """Return the probability (rows, k) of exactly `y`."""
        return np.zeros((len(self), y.shape[1]))

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return both for a root finder, which gives NaN where it needs no answer."""
        raise NotImplementedError

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return the log probability (rows, k) from `low` to `high`, both included."""
        below, through = self.cdf(low), self.cdf(high)
        with np.errstate(divide="ignore"):
            logs = np.log((through - below).clip(0, 1))
        is_far = np.minimum(through, 1 - below) < _FAR_TAIL
        is_lost = (is_far | (through - below < _LEAST_DIFFERENCE)) & (low < high)
        if is_lost.any():
            at = np.argsort(~is_lost, 1, kind="stable")[:, : is_lost.sum(1).max()]
            a, b, chosen = (
                np.take_along_axis(np.broadcast_to(each, logs.shape), at, 1)
                for each in (low, high, is_lost)
            )
            logs[is_lost] = self._log_small_mass(a, np.where(chosen, b, a))[chosen]
        return logs

    def _log_small_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return log_integrals(lambda y: self.logpdf(y[..., None]), low, high)

    def logsf(self, y: np.ndarray) -> np.ndarray:
        """Return the log probability (rows, k) above `y`, in the user's units."""
        return self.log_mass(y, np.full_like(y, np.inf))

    def bracket(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a lower bound, an upper bound and a guess for the quantiles."""
        knots = self.knots()
        low, high = knots[:, :1], knots[:, -1:]
        return low, high, low + levels * (high - low)

    def bounds(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return what `bracket` does, at no greater cost than that of the quantiles."""
        y = self.quantile(levels)
        return y, y, y

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        """Return the quantiles (rows, k) at `levels` (rows, k), inside (0, 1)."""
        size = np.maximum(
            np.minimum(levels, 1 - levels), np.where(levels > 0.5, 1e-4, 0)
        )

        def error(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            mass, slope = self.cdf_and_pdf(y)
            return (mass - levels) / size, slope / size

        return increasing_root(error, *self.bracket(levels))

    def even_draws(self) -> np.ndarray:
        """Return fixed quasi-random draws, (rows, draws, columns)."""
        uniforms = sobol(N_EVEN_DRAWS, 2 * self.support.n_columns)
        return self.draw(uniforms[None].repeat(len(self), axis=0))

    def even_logs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return fixed draws of several columns, their log densities and weights."""
        draws = self.even_draws()
        logs = self.logpdf(draws)
        return draws, logs, np.full(logs.shape, 1 / logs.shape[1])

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """Return points (rows, m, columns) and weights (rows, m) for expectations."""
        if self.support.n_columns > 1:
            points = self.even_draws()
            return points, np.full(points.shape[:2], 1 / points.shape[1])
        table = self.tabulated()
        points, weights = gauss_rule(table.knots(), 3)
        mass = weights * np.exp(table.logpdf(points[..., None]))
        return points[..., None], mass / mass.sum(1, keepdims=True)

    def quick_rule(self) -> Rule | None:
        """Return a cheaper `quadrature` that suits smooth functions, if it has one."""
        return None

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and variances, each (rows, columns)."""
        points, weights = self.quick_rule() or self.quadrature()
        mean = self.support.circular_mean(points, weights)
        deviations = self.support.wrap(points, mean[:, None]) - mean[:, None]
        return mean, (weights[:, None] @ np.square(deviations, out=deviations))[:, 0]

    def deviations(self) -> np.ndarray:
        """Return the standard deviations, (rows, columns)."""
        return np.sqrt(self.moments()[1])

    def correlations(self) -> np.ndarray:
        """Return those of the columns, (rows, columns, columns)."""
        points, weights = self.quadrature()
        mean = self.support.circular_mean(points, weights)[:, None]
        errors = self.support.wrap(points, mean) - mean
        errors /= np.abs(errors).max(1, keepdims=True) + 1e-300
        return correlations_of((errors * weights[..., None]).mT @ errors)

    def mode(self) -> np.ndarray:
        """Return the highest points, (rows, columns)."""
        support, d = self.support, self.support.n_columns
        if d == 1:
            table = self.tabulated()
            starts = table.knots()[..., None]
        else:
            table = self
            starts = self.draw(np.random.default_rng(0).random((1, 256, 2 * d)))
        best = starts[np.arange(len(self)), table.logpdf(starts).argmax(1)]
        gaps = np.abs(starts - best[:, None])
        step = np.where(gaps > 0, gaps, np.inf).min(1) if d == 1 else starts.std(1) / 4
        top = local_maximum(lambda Y: table.logpdf(support.fold(Y)), best, step)
        return support.fold(top)

    def level_sets(self) -> LevelSets:
        return LevelSets(self)
