"""Mixtures of runs of rows, such as the imputations of a row with a gap."""

import numpy as np
from scipy.special import logsumexp

from ._densities import Densities, Rule
from ._mixture import choose_parts


class Pooled(Densities):
    """Row i mixes the next m rows of the continuous `inner`, by `weights` (rows, m)."""

    def __init__(self, inner: Densities, weights: np.ndarray) -> None:
        self.inner, self.weights, self.support = inner, weights, inner.support

    def __len__(self) -> int:
        return len(self.weights)

    def _repeated(self, array: np.ndarray) -> np.ndarray:
        return array if len(array) == 1 else array.repeat(self.weights.shape[1], 0)

    def _runs(self, values: np.ndarray) -> np.ndarray:
        values = np.broadcast_to(values, (self.weights.size, values.shape[1]))
        return values.reshape(*self.weights.shape, -1)

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("nm,nmk->nk", self.weights, self._runs(values))

    def _log_sum(self, logs: np.ndarray) -> np.ndarray:
        return logsumexp(self._runs(logs), 1, self.weights[..., None])

    def _joined(self, rule: Rule) -> Rule:
        weights = self._runs(rule[1]) * self.weights[..., None]
        return rule[0].reshape(len(self), -1, 1), weights.reshape(len(self), -1)

    def tabulated(self) -> "Pooled":
        return Pooled(self.inner.tabulated(), self.weights)

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        return self._log_sum(self.inner.logpdf(self._repeated(Y)))

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        ends = map(self._repeated, (low, high))
        return self._log_sum(self.inner.log_mass(*ends))

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mass, height = self.inner.cdf_and_pdf(self._repeated(y))
        return self._sum(mass), self._sum(height)

    def bracket(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        low, high, guess = self.inner.bounds(self._repeated(levels))
        return self._runs(low).min(1), self._runs(high).max(1), self._sum(guess)

    def knots(self) -> np.ndarray:
        return np.sort(self.inner.knots().reshape(len(self), -1), axis=1)

    def quadrature(self) -> Rule:
        return self._joined(self.inner.quadrature())

    def quick_rule(self) -> Rule | None:
        rule = self.inner.quick_rule()
        return rule and self._joined(rule)

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        chosen, fresh = choose_parts(self.weights, uniforms)
        draws = self._runs(self.inner.draw(self._repeated(fresh))[..., 0])
        return np.take_along_axis(draws, chosen[:, None], 1).swapaxes(1, 2)
