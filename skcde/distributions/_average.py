"""Weighted averages of densities of one column."""

from collections.abc import Sequence

import numpy as np

from .._linalg import log_sum_exp
from ._densities import Densities


class Average(Densities):
    """The average of `parts`, which have the same rows, under positive `weights`."""

    def __init__(self, parts: Sequence[Densities], weights: np.ndarray) -> None:
        self.parts, self.weights, self.support = parts, weights, parts[0].support

    def __len__(self) -> int:
        return len(self.parts[0])

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        logs = np.stack([part.logpdf(Y) for part in self.parts], axis=-1)
        return log_sum_exp(logs + np.log(self.weights))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return np.stack([part.cdf(y) for part in self.parts], axis=-1) @ self.weights

    def bracket(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        each = np.stack([part.quantile(levels) for part in self.parts], axis=-1)
        return each.min(-1), each.max(-1), each @ self.weights

    def knots(self) -> np.ndarray:
        return np.sort(np.hstack([part.knots() for part in self.parts]), axis=1)

    def rule(self) -> tuple[np.ndarray, np.ndarray]:
        points, masses = zip(*(part.rule() for part in self.parts), strict=True)
        shares = [w * mass for w, mass in zip(self.weights, masses, strict=True)]
        return np.hstack(points), np.hstack(shares)

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """Choose a part with the first uniform, and stretch what is left of it."""
        starts = np.cumsum(self.weights) - self.weights
        chosen = np.searchsorted(starts, uniforms[..., :1], side="right") - 1
        rest = (uniforms[..., :1] - starts[chosen]) / self.weights[chosen]
        fresh = np.concatenate([rest.clip(1e-15, 1 - 1e-15), uniforms[..., 1:]], -1)
        return np.choose(chosen, [part.draw(fresh) for part in self.parts])
