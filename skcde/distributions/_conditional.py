"""Some columns of a joint density given others, where there is no closed form."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._quadrature import Likelihood, Posterior, more_uniforms, padded, posterior
from ._column_estimate import column_estimate
from ._copula import Copula
from ._densities import Densities, box_around
from ._kind import Kind

# Points in a round of importance sampling: for a probability, and for a distribution.
_N_FOR_A_BOX, _N_POINTS = 512, 1024


class Sampled(Densities):
    """Joint densities whose questions are answered by importance sampling."""

    @property
    def kinds(self) -> Sequence[Kind]:
        """Those of the columns, one by one."""
        return [Kind(self.support.column(j)) for j in range(self.support.n_columns)]

    @abstractmethod
    def likelihood(self, row: int, low: np.ndarray, high: np.ndarray) -> Likelihood:
        """Return the map from standard normal vectors to weighted points in a box.

        A vector has an entry for each column that the box does not fix. The weights'
        mean is the box's probability.
        """

    def in_box(
        self, low: np.ndarray, high: np.ndarray, n_points: int = _N_POINTS
    ) -> list[Posterior]:
        """Return each row's weighted points in its box, (rows, columns)."""
        return [
            posterior(self.likelihood(row, a, b), int((a < b).sum()), n_points)
            for row, (a, b) in enumerate(zip(low, high, strict=True))
        ]

    def log_box(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        if np.array_equal(low, high):
            return self.logpdf(low[:, None])[:, 0]
        n_points = _N_POINTS if (low == high).any() else _N_FOR_A_BOX
        return np.array([p.log_evidence for p in self.in_box(low, high, n_points)])

    def conditional(self, kept: list[int], values: np.ndarray) -> Densities:
        law = Conditional(self, kept, values)
        return law.estimated(0) if len(kept) == 1 else law


class Conditional(Densities):
    """The `kept` columns of `joint`, given the `values` (rows, columns) but NaN."""

    def __init__(self, joint: Sampled, kept: list[int], values: np.ndarray) -> None:
        self.joint, self.kept, self.values = joint, kept, values
        self.support = joint.support.take(kept)
        self._n_free = int(np.isnan(values[0]).sum())
        self._is_marginal = self._n_free == joint.support.n_columns

    def __len__(self) -> int:
        return len(self.joint)

    def _among(self, others: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Return `own` (rows, ..., kept) in its places among the `others` columns."""
        whole = np.empty((len(self), *own.shape[1:-1], others.shape[-1]))
        whole[:], whole[..., self.kept] = others, own
        return whole

    @cached_property
    def _posteriors(self) -> list[Posterior]:
        return self.joint.in_box(*box_around(self.values))

    @cached_property
    def _log_evidence(self) -> np.ndarray:
        if self._is_marginal:
            return np.zeros(len(self))
        # It is -inf in a part of a mixture that has no weight for these values.
        return np.array([max(p.log_evidence, -1e300) for p in self._posteriors])

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        if self._is_marginal:
            points, weights = self.joint.quadrature()
            return points[..., self.kept], weights
        index = padded([np.arange(len(p.weights)) for p in self._posteriors])
        pairs = list(zip(self._posteriors, index.astype(int), strict=True))
        points = np.array([p.points[at][:, self.kept] for p, at in pairs])
        weights = np.array([p.weights[at] for p, at in pairs])
        return points, weights * (np.diff(index, prepend=-1) > 0)

    def estimated(self, column: int) -> Densities:
        """Return one column's densities, from the weighted points."""
        (points, weights), kind = self.quadrature(), self.joint.kinds[self.kept[column]]
        smoothing = 1 if self._n_free == 1 else 3
        return column_estimate(points[..., column], weights, kind, smoothing)

    @cached_property
    def _copula(self) -> Copula:
        marginal = self.marginal if self._is_marginal else self.estimated
        return Copula(list(map(marginal, range(len(self.kept)))), *self.quadrature())

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        if len(self.kept) == self._n_free:
            whole = self._among(self.values[:, None], Y)
            return self.joint.logpdf(whole) - self._log_evidence[:, None]
        inside = self.support.wrap(np.nan_to_num(Y, posinf=1e150, neginf=-1e150))
        logs = self._copula.logpdf(inside.clip(self.support.low, self.support.high))
        is_possible = self.support.contains(Y) & np.isfinite(Y).all(-1)
        return np.where(is_possible, logs, -np.inf)

    def log_box(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        if self._is_marginal or (low == high).any():
            ends = map(self._among, box_around(self.values), (low, high))
            return self.joint.log_box(*ends) - self._log_evidence
        points, weights = self.quadrature()
        return log_share(points, weights, low, high)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        if not self._is_marginal:
            return super().moments()
        mean, variance = self.joint.moments()
        return mean[:, self.kept], variance[:, self.kept]

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        if self._is_marginal:
            uniforms = more_uniforms(uniforms, 2 * self._n_free)
            return self.joint.draw(uniforms)[..., self.kept]
        uniforms = more_uniforms(uniforms, 1 + 3 * (self._n_free + 2))
        each = [
            own.draw(uniforms[row % len(uniforms)])
            for row, own in enumerate(self._posteriors)
        ]
        return np.array(each)[..., self.kept]

    def conditional(self, kept: list[int], values: np.ndarray) -> Densities:
        columns = [self.kept[j] for j in kept]
        return self.joint.conditional(columns, self._among(self.values, values))


def log_share(
    points: np.ndarray, weights: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Return the log weight of each row's `points` (rows, m, columns) in its box."""
    is_inside = ((low[:, None] < points) & (points <= high[:, None])).all(2)
    with np.errstate(divide="ignore"):
        return np.log((weights * is_inside).sum(1))
