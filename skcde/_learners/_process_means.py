"""The means and the noise of several Gaussian processes, in one compiled pass each."""

import numpy as np

from .._runtime import run_over_rows
from ._learned_kernel import CONSTANT, LearnedKernel
from ._loops import add_radial_sums


def _single(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)


class ProcessMeans:
    """A process is a kernel, its rows' terms and its dual weights (rows, outputs)."""

    def __init__(
        self, processes: list[tuple[LearnedKernel, np.ndarray, np.ndarray]]
    ) -> None:
        kernels = [kernel for kernel, *_ in processes]
        d, rank = kernels[0].projection.shape
        width = -(-(d + rank) // 4) * 4
        self.blends = np.stack([kernel.blend for kernel in kernels], 2).astype(float)
        self.maps = np.zeros((len(kernels), d, width))
        self.maps[..., : d + rank] = [np.c_[np.eye(d), k.projection] for k in kernels]
        self.radial, lines, self.level = [], [], np.zeros(1)
        for (kernel, terms, dual), to_points in zip(processes, self.maps, strict=True):
            Z, squares = kernel.embed(terms.astype(float)).Z, np.zeros((3, width))
            squares[0], squares[:, :d] = 1, np.exp(2 * kernel.log_stretches)
            arrays = (Z @ to_points).T, squares, np.exp(kernel.log_variances), dual.T
            self.radial.append([_single(array) for array in arrays])
            lines.append(squares[2, :d, None] * (Z.T @ dual))
            self.level = self.level + CONSTANT * dual.sum(0, float)
        self.lines = np.array(lines)
        self.noise_slopes = np.array([k.noise_slopes[:, None] for k in kernels])
        self.log_noises = np.array([[[k.log_variances[2]]] for k in kernels])

    def __call__(self, terms: np.ndarray) -> np.ndarray:
        """Return the average's columns of means, its noise, and a column of zeros."""
        Z = np.ascontiguousarray((terms @ self.blends).T)
        means = (Z @ self.lines).sum(0) + self.level
        for points, arrays in zip(_single(Z @ self.maps), self.radial, strict=True):
            work = arrays[0].size // 4
            run_over_rows(add_radial_sums, len(means), work, points, *arrays, means)
        noise = np.exp((self.log_noises + Z @ self.noise_slopes).clip(-14, 5)).mean(0)
        return np.hstack([means / len(Z), noise, 0 * noise])
