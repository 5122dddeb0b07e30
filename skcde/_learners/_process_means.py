"""The means and the noise of several Gaussian processes, in one compiled pass each."""

import numpy as np

from .._runtime import run_over_rows
from ._learned_kernel import CONSTANT, LearnedKernel
from ._loops import add_radial_sums


def _single(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)


class ProcessMeans:
    """A process is a kernel, its rows' terms, its dual weights (rows, outputs), and the
    share of its variance given the nearest row that all the rows leave unexplained.
    """

    def __init__(
        self, processes: list[tuple[LearnedKernel, np.ndarray, np.ndarray, float]]
    ) -> None:
        kernels = [kernel for kernel, *_ in processes]
        d, rank = kernels[0].projection.shape
        width = -(-(d + rank) // 4) * 4
        self.blends = np.stack([kernel.blend for kernel in kernels], 2).astype(float)
        self.maps = np.zeros((len(kernels), d, width))
        self.maps[..., : d + rank] = [np.c_[np.eye(d), k.projection] for k in kernels]
        self.radial, lines, self.level = [], [], np.zeros(1)
        for (kernel, terms, dual, _), to_points in zip(
            processes, self.maps, strict=True
        ):
            terms, squares = terms.astype(float), np.zeros((2, width))
            squares[0], squares[:, :d] = 1, np.exp(2 * kernel.log_stretches[:2])
            points = kernel.embed(terms).Z @ to_points
            arrays = points.T, squares, np.exp(kernel.log_variances), dual.T
            self.radial.append([_single(array) for array in arrays])
            lines.append(kernel.linear_weights(terms, dual))
            self.level = self.level + CONSTANT * dual.sum(0, float)
        self.lines = np.sum(lines, axis=0)
        self.noise_slopes = np.array([k.noise_slopes[:, None] for k in kernels])
        self.log_noises = np.array([[[k.log_variances[2]]] for k in kernels])
        self.priors = np.array([[np.exp(k.log_variances[:2]).sum()] for k in kernels])
        self.unexplained = np.array([share for *_, share in processes], float)

    def __call__(self, terms: np.ndarray, own: np.ndarray | None = None) -> np.ndarray:
        """Return the average's columns of means, its noise, and the variance of f.

        For training rows, `own` gives their places, and only the variance is of use.
        """
        Z = np.ascontiguousarray((terms @ self.blends).T)
        means = (terms @ self.lines).sum(0) + self.level
        own = np.full(len(means), -1) if own is None else own
        nearest = np.zeros(Z.shape[:2], np.int32)
        for points, arrays, top in zip(
            _single(Z @ self.maps), self.radial, nearest, strict=True
        ):
            work = arrays[0].size // 4
            run_over_rows(
                add_radial_sums, len(means), work, points, *arrays, own, top, means
            )
        noises = np.exp((self.log_noises + Z @ self.noise_slopes).clip(-14, 5))[..., 0]
        explained = np.square(nearest.view(np.float32)) / (self.priors + noises)
        variance = self.unexplained @ np.maximum(self.priors - explained, 0)
        return np.column_stack([means, noises.sum(0), variance]) / len(Z)
