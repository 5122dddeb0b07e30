"""The base measure q0 of an exponential family: the density away from the data."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln, i0e, softmax

from .._linalg import log_sum_exp
from .._persistence import saved
from .._quadrature import Landmarks
from .._runtime import row_blocks
from ._gaussian_mixtures import GaussianMixtures
from ._support import Support

_REACH = 8.5  # Scales from the support, beyond which an image has no mass in it.


@saved("BaseMeasure")
@dataclass(frozen=True)
class BaseMeasure:
    """A mixture of Gaussians and Student-t's, with its mass folded into `support`."""

    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, d)
    roots: np.ndarray  # (components, d, d): shape matrices are root @ root.T
    degrees: np.ndarray  # (components,), inf for a Gaussian
    support: Support | None = None
    # Where this is finite, `logpdf` is von Mises, as in the meta-learners of format 1.
    period: np.ndarray | None = None

    @classmethod
    def single(
        cls, mean: np.ndarray, root: np.ndarray, degrees: float
    ) -> "BaseMeasure":
        return cls(np.ones(1), mean[None], root[None], np.array([degrees]))

    @classmethod
    def gaussians(
        cls,
        weights: np.ndarray,
        means: np.ndarray,
        scales: np.ndarray,
        support: Support,
    ) -> "BaseMeasure":
        """Return Gaussians along the axes; `scales` broadcast to `means` (k, d)."""
        roots = np.broadcast_to(scales, means.shape)[:, None] * np.eye(means.shape[1])
        return cls(weights, means, roots, np.full(len(means), np.inf), support)

    @property
    def scales(self) -> np.ndarray:
        """Each component's scale along each column, (components, d)."""
        return np.linalg.norm(self.roots, axis=2)

    @cached_property
    def density(self) -> GaussianMixtures:
        """A measure made by `gaussians` as one row of densities, which has a cdf."""
        support = self.support or Support.unbounded(self.means.shape[1])
        logs = np.log(self.weights)[None]
        return GaussianMixtures(logs, self.means[None], self.scales[None], support)

    def mixed(self, other: "BaseMeasure", share: float) -> "BaseMeasure":
        """Return the mixture in which `other` has the given share."""
        return BaseMeasure(
            np.append((1 - share) * self.weights, share * other.weights),
            np.vstack([self.means, other.means]),
            np.vstack([self.roots, other.roots]),
            np.append(self.degrees, other.degrees),
            self.support,
        )

    def folded(self, support: Support) -> "BaseMeasure":
        return replace(self, support=support)

    @cached_property
    def _unfolded(self) -> "BaseMeasure":
        """The measure with the images of its components as further ones."""
        support = self.support
        if support is None or not support.is_bounded:
            return self
        shrink = np.minimum(1.0, support.length / self.scales)
        reach = _REACH * self.scales * shrink
        signs, shifts = support.images(reach.max(0))
        means = signs * support.fold(self.means)[:, None] + shifts
        outside = np.maximum(support.low - means, means - support.high)
        is_felt = (outside < reach[:, None]).all(2) | np.isfinite(self.degrees)[:, None]
        k, image = np.nonzero(is_felt)
        roots = (signs[image] * shrink[k])[..., None] * self.roots[k]
        # Heavy tails would need endless images, and a finite range has no tails.
        degrees = np.where(np.isfinite(support.length).any(), np.inf, self.degrees[k])
        return BaseMeasure(self.weights[k], means[k, image], roots, degrees)

    def landmarks(self, support: Support) -> Landmarks:
        means = self.means if self.support is None else support.fold(self.means)
        inside = ((means >= support.low) & (means <= support.high)).all(1)
        return list(zip(means[inside, None], self.scales[inside], strict=True))

    @cached_property
    def _constants(self) -> tuple[np.ndarray, np.ndarray]:
        """The inverse roots, and each component's log weight over its normaliser."""
        inverses, d = np.linalg.inv(self.roots), self.means.shape[1]
        nu = np.where(np.isinf(self.degrees), 1.0, self.degrees)
        student = gammaln((nu + d) / 2) - gammaln(nu / 2) - d / 2 * np.log(nu * np.pi)
        logs = np.where(np.isinf(self.degrees), -d / 2 * np.log(2 * np.pi), student)
        logs += np.log(self.weights) + np.linalg.slogdet(inverses)[1]
        if self.period is not None:
            circular = np.isfinite(self.period)
            radii = self.period[circular] / (2 * np.pi * self.scales[:, circular])
            logs -= np.log(np.sqrt(2 * np.pi) * radii * i0e(radii**2)).sum(1)
        return inverses, logs

    def _components(self, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return whitened offsets (k, rows, d), their squares and the log densities."""
        (inverses, constants), d = self._constants, Y.shape[1]
        offsets = Y - self.means[:, None]
        if self.period is not None:
            circular = np.isfinite(self.period)
            diameter = self.period[circular] / np.pi
            half_angles = offsets[..., circular] / diameter
            offsets[..., circular] = diameter * np.sin(half_angles)
        white = offsets * inverses if d == 1 else offsets @ inverses.mT
        squares = np.einsum("knd,knd->kn", white, white)
        logs, heavy = -squares / 2, np.isfinite(self.degrees)
        nu = self.degrees[heavy, None]
        logs[heavy] = -(nu + d) / 2 * np.log1p(squares[heavy] / nu)
        return white, squares, logs + constants[:, None]

    def _blocks(self, Y: np.ndarray) -> list[np.ndarray]:
        return [Y[block] for block in row_blocks(len(Y), 32 * self.means.size)] or [Y]

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        """Return the log density (rows,) at `Y` (rows, d)."""
        whole = self._unfolded
        Y = Y if self.support is None else self.support.wrap(Y)
        return np.hstack(
            [log_sum_exp(whole._components(y)[2].T) for y in whole._blocks(Y)]
        )

    __call__ = logpdf

    def gradient(self, Y: np.ndarray) -> np.ndarray:
        """Return the gradient of the log density, (rows, d)."""
        whole, d, parts = self._unfolded, Y.shape[1], []
        nu = whole.degrees[:, None]
        for y in whole._blocks(Y):
            white, squares, logs = whole._components(y)
            precisions = softmax(logs, axis=0) * (1 + d / nu) / (1 + squares / nu)
            parts.append(-(precisions[..., None] * white @ whole._constants[0]).sum(0))
        return np.vstack(parts)

    def sample(
        self, n_samples: int, rng: np.random.RandomState | np.random.Generator
    ) -> np.ndarray:
        draws = rng.normal(size=(n_samples, self.means.shape[1]))
        chosen = rng.choice(len(self.weights), n_samples, p=self.weights)
        for k, nu in enumerate(self.degrees):
            noise = draws[chosen == k] @ self.roots[k].T
            if np.isfinite(nu):
                noise *= np.sqrt(nu / rng.chisquare(nu, (len(noise), 1)))
            draws[chosen == k] = self.means[k] + noise
        return draws if self.support is None else self.support.fold(draws)
