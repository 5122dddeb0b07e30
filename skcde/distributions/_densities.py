"""What a family of densities must provide, and what follows from that."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.polynomial.legendre import leggauss

from ._search import highest_density_regions, increasing_root, local_maximum
from ._support import Support


class Densities(ABC):
    """One normalised density a row, for a block of rows, in standardised units.

    The first axis of an argument is the rows, or has length 1 when they share it.
    Points that are passed in lie inside `support`. A row's results never depend on
    the other rows. `cdf`, `quantile`, `knots` and `hdr` are for one column only.
    """

    support: Support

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
        raise NotImplementedError

    def cdf(self, y: np.ndarray) -> np.ndarray:
        """Return the mass (rows, k) below `y` (rows, k)."""
        raise NotImplementedError

    def knots(self) -> np.ndarray:
        """Return sorted points (rows, m) that span the mass and resolve each peak."""
        raise NotImplementedError

    def bracket(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a lower bound, an upper bound and a guess for the quantiles."""
        knots = self.knots()
        low, high = knots[:, :1], knots[:, -1:]
        return low, high, low + levels * (high - low)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        """Return the quantiles (rows, k) at `levels` (rows, k), inside (0, 1)."""
        size = np.maximum(
            np.minimum(levels, 1 - levels), np.where(levels > 0.5, 1e-4, 0)
        )

        def error(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            slope = np.exp(self.logpdf(y[..., None]))
            return (self.cdf(y) - levels) / size, slope / size

        return increasing_root(error, *self.bracket(levels))

    def rule(self) -> tuple[np.ndarray, np.ndarray]:
        """Return points (rows, m, columns) and weights (rows, m) for expectations."""
        knots = self.knots()
        nodes, weights = leggauss(3)
        half = np.diff(knots)[..., None] / 2
        points = (knots[:, :-1, None] + half * (1 + nodes)).reshape(len(knots), -1, 1)
        mass = (half * weights).reshape(len(knots), -1) * np.exp(self.logpdf(points))
        return points, mass / mass.sum(1, keepdims=True)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and variances, each (rows, columns)."""
        points, weights = self.rule()
        mean = self.support.circular_mean(points, weights)
        deviations = self.support.wrap(points, mean[:, None]) - mean[:, None]
        return mean, np.einsum("nm,nmd->nd", weights, np.square(deviations))

    def mode(self) -> np.ndarray:
        """Return the highest points, (rows, columns)."""
        support, d = self.support, self.support.n_columns
        if d == 1:
            starts = self.knots()[..., None]
        else:
            starts = self.draw(np.random.default_rng(0).random((1, 256, 2 * d)))
        best = starts[np.arange(len(self)), self.logpdf(starts).argmax(1)]
        gaps = np.abs(starts - best[:, None])
        step = np.where(gaps > 0, gaps, np.inf).min(1) if d == 1 else starts.std(1) / 4
        top = local_maximum(lambda Y: self.logpdf(support.fold(Y)), best, step)
        return support.fold(top)

    def hdr(self, coverage: float) -> list[np.ndarray]:
        """Return each row's highest-density region as intervals (k, 2)."""
        knots = self.knots()
        return highest_density_regions(knots, self.logpdf(knots[..., None]), coverage)


def padded(rows: list[np.ndarray]) -> np.ndarray:
    """Return vectors of several lengths as a matrix, repeating their last entries."""
    matrix = np.empty((len(rows), max(map(len, rows))))
    for out, row in zip(matrix, rows, strict=True):
        out[: len(row)], out[len(row) :] = row, row[-1]
    return matrix
