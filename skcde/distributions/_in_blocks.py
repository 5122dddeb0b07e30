"""Densities whose rows differ so much in size that they cannot be held together."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._quadrature import padded
from .._runtime import block_floats
from ._densities import Densities
from ._support import Support


class InBlocks(Densities):
    """Rows that are built anew for each question, a few of similar size at a time.

    ``build(rows)`` returns the densities of those row numbers, and `floats` is what
    each row takes.
    """

    def __init__(
        self,
        build: Callable[[np.ndarray], Densities],
        floats: np.ndarray,
        support: Support,
    ) -> None:
        self.build, self.floats, self.support = build, floats, support
        self._order = np.argsort(-floats, kind="stable")
        self._blocks, start = [], 0
        while start < len(floats):
            stop = start + max(block_floats() // floats[self._order[start]], 1)
            self._blocks.append(self._order[start:stop])
            start = stop

    def __len__(self) -> int:
        return len(self.floats)

    def _each(self, method: str, *arrays: np.ndarray) -> list[Any]:
        return [
            getattr(self.build(rows), method)(
                *(array if len(array) == 1 else array[rows] for array in arrays)
            )
            for rows in self._blocks
        ]

    def _joined(self, parts: Any) -> np.ndarray:
        return np.concatenate(parts)[np.argsort(self._order)]

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        return self._joined(self._each("logpdf", Y))

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        return self._joined(self._each("draw", uniforms))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._joined(self._each("cdf", y))

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        masses, heights = zip(*self._each("cdf_and_pdf", y), strict=True)
        return self._joined(masses), self._joined(heights)

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return self._joined(self._each("log_mass", low, high))

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        return self._joined(self._each("quantile", levels))

    def knots(self) -> np.ndarray:
        rows = [row for part in self._each("knots") for row in part]
        return self._joined([padded(rows)])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        means, variances = zip(*self._each("moments"), strict=True)
        return self._joined(means), self._joined(variances)

    def correlations(self) -> np.ndarray:
        return self._joined(self._each("correlations"))

    def log_box(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return self._joined(self._each("log_box", low, high))

    def conditional(self, kept: list[int], values: np.ndarray) -> "InBlocks":
        def build(rows: np.ndarray) -> Densities:
            return self.build(rows).conditional(kept, values[rows])

        return InBlocks(build, self.floats, self.support.take(kept))
