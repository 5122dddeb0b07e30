"""Densities of three or more columns, normalised by importance sampling."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from scipy.stats import chi2
from sklearn.exceptions import ConvergenceWarning

from .._linalg import log_sum_exp
from .._quadrature import Landmarks, chosen_indices, effective_size, sobol
from ._base_measure import BaseMeasure
from ._densities import Densities
from ._gaussian_mixtures import GaussianMixtures
from ._support import Support

_N_SHARED, _N_OWN = 8192, 2048
_ENOUGH = 1000  # The effective sample size at which a row needs no points of its own.
_TOO_FEW = 100
_DEGREES = 6.0  # Of the Student-t from which a row draws its own points.
_METROPOLIS_STEPS = 12
# A marginal's kernel spans this mass, which in a Gaussian's middle is 0.2 deviations,
# or a few times what a smaller mass spans, which sees a small mode.
_KERNEL_MASSES = {0.08: 1.0, 0.01: 16.0}
_NARROWEST = 1e-6  # Of the widest kernel.


@dataclass(frozen=True)
class Proposal:
    """A mixture that covers every row's density, and fixed draws from it."""

    mixture: GaussianMixtures
    nodes: np.ndarray
    logs: np.ndarray

    @classmethod
    def around(cls, landmarks: Landmarks, support: Support) -> "Proposal":
        d = support.n_columns
        groups = [(np.zeros((1, d)), np.full(d, 4.0), 0.1)] + [
            (centres[:: 1 + len(centres) // 256], np.minimum(scale, 1.0), share)
            for (centres, scale), share in zip(
                landmarks, [0.6] + [0.3 / len(landmarks)] * len(landmarks), strict=False
            )
        ]
        mixture = GaussianMixtures(
            np.hstack([np.full((1, len(c)), np.log(w / len(c))) for c, _, w in groups]),
            np.vstack([centres for centres, _, _ in groups]),
            np.vstack([np.tile(scale, (len(c), 1)) for c, scale, _ in groups]),
            support,
        )
        nodes = mixture.draw(sobol(_N_SHARED, 2 * d)[None])
        return cls(mixture, nodes[0], mixture.logpdf(nodes)[0])


def normalised(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs - log_sum_exp(logs)[..., None])


def _fitted_student(points: np.ndarray, logs: np.ndarray) -> BaseMeasure:
    """Return a Student-t like the weighted points, flattening too few weights."""
    d, weights = points.shape[1], normalised(logs)
    for _ in range(60):
        if effective_size(weights) >= 4 * d:
            break
        logs = logs * 0.7
        weights = normalised(logs)
    mean = weights @ points
    covariance = (points - mean).T * weights @ (points - mean)
    root = np.linalg.cholesky(covariance + 1e-12 * np.eye(d))
    return BaseMeasure.single(mean, root, _DEGREES)


def local_widths(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a kernel width for each weighted point, which reaches over no gap."""
    order = np.argsort(y)
    y, levels = y[order], np.cumsum(weights[order]) - weights[order] / 2
    widths = np.full(len(y), np.inf)
    for mass, factor in _KERNEL_MASSES.items():
        for side in -mass, mass:
            ends = np.interp(levels + side, levels, y, left=np.inf, right=np.inf)
            widths[order] = np.minimum(widths[order], factor * np.abs(ends - y))
    return widths


class Particles(Densities):
    """Weighted points for each row's unnormalised log density.

    `logs` (rows, nodes) holds it at the proposal's nodes, and ``row_logs(row, Y)``
    gives it anywhere. A row that is too narrow for the shared nodes adds points from
    a Student-t fitted to it, and weighs both sets against the two proposals' mixture.
    """

    def __init__(
        self,
        proposal: Proposal,
        logs: np.ndarray,
        row_logs: Callable[[int, np.ndarray], np.ndarray],
    ) -> None:
        self.support, self._row_logs = proposal.mixture.support, row_logs
        spare = ((0, _N_OWN), (0, 0))
        self.points = np.tile(np.pad(proposal.nodes, spare, "edge"), (len(logs), 1, 1))
        ratios = np.full(self.points.shape[:2], -np.inf)
        ratios[:, :_N_SHARED] = logs - proposal.logs - np.log(_N_SHARED)
        is_narrow = effective_size(normalised(ratios)) < _ENOUGH
        for row in np.flatnonzero(is_narrow).tolist():
            for _ in range(3):
                ratios[row] = self._adapt(row, proposal, logs[row], ratios[row])
                if effective_size(normalised(ratios[row])) >= _ENOUGH:
                    break
        self.log_integrals = log_sum_exp(ratios)
        self.weights = normalised(ratios)
        size = effective_size(self.weights).min()
        if size < _TOO_FEW:
            warnings.warn(
                "Importance sampling left a standard error of over "
                f"{_TOO_FEW**-0.5:.1f} nats in some log densities. For a target of "
                "many columns, ResidualKCEF is normalised exactly.",
                ConvergenceWarning,
                stacklevel=2,
            )

    def _inside_logs(self, row: int, points: np.ndarray) -> np.ndarray:
        support = self.support
        inside = ((points >= support.low) & (points <= support.high)).all(1)
        return np.where(inside, self._row_logs(row, points), -np.inf)

    def _adapt(
        self, row: int, proposal: Proposal, logs: np.ndarray, ratios: np.ndarray
    ) -> np.ndarray:
        """Draw a row's own points anew, and return all its log weights."""
        points = self.points[row]
        student, u = _fitted_student(points, ratios), sobol(_N_OWN, points.shape[1] + 1)
        radii = np.sqrt(_DEGREES / chi2.ppf(u[:, :1], _DEGREES))
        own = student.means + radii * ndtri(u[:, 1:]) @ student.roots[0].T
        points[_N_SHARED:] = self.support.fold(own)
        shared = proposal.mixture.logpdf(points[None, _N_SHARED:])[0]
        return np.append(logs, self._inside_logs(row, own)) - np.logaddexp(
            np.log(_N_SHARED) + np.append(proposal.logs, shared),
            np.log(_N_OWN) + student.logpdf(points),
        )

    def __len__(self) -> int:
        return len(self.weights)

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        rows = enumerate(np.broadcast_to(Y, (len(self), *Y.shape[1:])))
        logs = np.array([self._row_logs(row, points) for row, points in rows])
        return logs - self.log_integrals[:, None]

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        return self.points, self.weights

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """Resample the points, then part the copies by Metropolis steps."""
        chosen = chosen_indices(self.weights, uniforms[..., 0])
        seeds = np.broadcast_to(uniforms[:, 0, 1] * 2**53, len(self))
        steps = 1.5 * np.sqrt(self.moments()[1] / self.support.n_columns)
        samples = self.points[np.arange(len(self))[:, None], chosen]
        for row, Y in enumerate(samples):
            rng = np.random.default_rng(int(seeds[row]))
            logs = self._row_logs(row, Y)
            for step in np.geomspace(1, 0.05, _METROPOLIS_STEPS):
                moves = step * steps[row] * rng.normal(size=Y.shape)
                trial = self.support.fold(Y + moves)
                trial_logs = self._row_logs(row, trial)
                accepted = trial_logs - logs > -rng.exponential(size=len(Y))
                Y[accepted], logs[accepted] = trial[accepted], trial_logs[accepted]
        return samples

    def marginal(self, column: int) -> Densities:
        """Return a kernel estimate from the weighted points, as narrow as each mode."""
        spread = np.sqrt(self.moments()[1][:, column])
        widest = 0.5 * spread * effective_size(self.weights) ** -0.2
        local = list(map(local_widths, self.points[..., column], self.weights))
        scales = np.clip(local, _NARROWEST * widest[:, None], widest[:, None])
        return GaussianMixtures(
            np.log(self.weights + 1e-300),
            self.points[..., [column]],
            scales[..., None],
            self.support.column(column),
        )
