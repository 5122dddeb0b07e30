"""The base measure q0: what the density looks like away from the data."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln
from sklearn.exceptions import ConvergenceWarning

from .._linalg import log_sum_exp
from .._persistence import saved
from ..base import resolution, robust_scale, row_groups
from ..distributions import Landmarks, Support

BASE_MEASURES = {"auto", "gaussian", "student", "mixture"}
_DEGREES = 4.0
_MIXTURE_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_MIXTURE_ROWS = 2000


@saved("BaseMeasure")
@dataclass(frozen=True)
class BaseMeasure:
    """A mixture of Gaussians and Student-t's."""

    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, d)
    roots: np.ndarray  # (components, d, d): shape matrices are root @ root.T
    degrees: np.ndarray  # (components,), inf for a Gaussian

    @classmethod
    def single(
        cls, mean: np.ndarray, root: np.ndarray, degrees: float
    ) -> "BaseMeasure":
        return cls(np.ones(1), mean[None], root[None], np.array([degrees]))

    def mixed(self, other: "BaseMeasure", share: float) -> "BaseMeasure":
        """Return the mixture in which `other` has the given share."""
        return BaseMeasure(
            np.append((1 - share) * self.weights, share * other.weights),
            np.vstack([self.means, other.means]),
            np.vstack([self.roots, other.roots]),
            np.append(self.degrees, other.degrees),
        )

    def folded(self, support: Support) -> "BaseMeasure":
        """Return the measure with the images of its components added."""
        if not support.is_bounded:
            return self
        # Heavy tails would need endless images, and a finite range has no tails.
        finite = np.isfinite(support.length).any()
        scales = np.linalg.norm(self.roots, axis=2)
        shrink = np.minimum(1.0, support.length / scales)
        parts = [
            (k, signs * mean + shifts, (signs * shrink[k])[:, None] * self.roots[k])
            for k, mean in enumerate(support.fold(self.means))
            for signs, shifts in zip(
                *support.images(7 * scales[k] * shrink[k]), strict=True
            )
        ]
        source, means, roots = map(np.array, zip(*parts, strict=True))
        degrees = np.where(finite, np.inf, self.degrees[source])
        return BaseMeasure(self.weights[source], means, roots, degrees)

    def landmarks(self, support: Support) -> Landmarks:
        scales = np.linalg.norm(self.roots, axis=2)
        inside = ((self.means >= support.low) & (self.means <= support.high)).all(1)
        return list(zip(self.means[inside, None], scales[inside], strict=True))

    def _component(self, k: int, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a component's weighted log density, and the gradient of that."""
        d, nu, inverse = Y.shape[1], self.degrees[k], np.linalg.inv(self.roots[k])
        white = (Y - self.means[k]) @ inverse.T
        squares = np.einsum("nd,nd->n", white, white)
        logs = np.log(self.weights[k]) + np.linalg.slogdet(inverse)[1]
        if np.isinf(nu):
            return logs - (squares + d * np.log(2 * np.pi)) / 2, white @ -inverse
        logs += gammaln((nu + d) / 2) - gammaln(nu / 2) - d / 2 * np.log(nu * np.pi)
        pull = (nu + d) / (nu + squares[:, None])
        return logs - (nu + d) / 2 * np.log1p(squares / nu), pull * (white @ -inverse)

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        logs = [self._component(k, Y)[0] for k in range(len(self.weights))]
        return log_sum_exp(np.array(logs).T)

    def gradient(self, Y: np.ndarray) -> np.ndarray:
        """Return the gradient of the log density, (rows, d)."""
        total, gradient = self._component(0, Y)
        for k in range(1, len(self.weights)):
            logs, slopes = self._component(k, Y)
            total = np.logaddexp(total, logs)
            gradient += np.exp(logs - total)[:, None] * (slopes - gradient)
        return gradient

    def sample(self, n_samples: int, rng: np.random.RandomState) -> np.ndarray:
        draws = rng.normal(size=(n_samples, self.means.shape[1]))
        chosen = rng.choice(len(self.weights), n_samples, p=self.weights)
        for k, nu in enumerate(self.degrees):
            noise = draws[chosen == k] @ self.roots[k].T
            if np.isfinite(nu):
                noise *= np.sqrt(nu / rng.chisquare(nu, (len(noise), 1)))
            draws[chosen == k] = self.means[k] + noise
        return draws


def gaussian_measure(n_columns: int) -> BaseMeasure:
    return BaseMeasure.single(np.zeros(n_columns), 2 * np.eye(n_columns), np.inf)


def student_measure(Y: np.ndarray) -> BaseMeasure:
    """Return a Student-t about the bulk of `Y`, and twice as wide."""
    some = Y[:: 1 + len(Y) // 20_000]
    root = np.diag(2 * robust_scale(some))
    return BaseMeasure.single(np.median(some, axis=0), root, _DEGREES)


def mixture_measure(
    Y: np.ndarray, rng: np.random.RandomState
) -> tuple[BaseMeasure, float]:
    """Return a Gaussian mixture of `Y`, sized by BIC, with a Student-t for the tails.

    Also return how much its own rows flatter its mean log density (Akaike's term).
    """
    from sklearn.mixture import GaussianMixture

    tails = student_measure(Y)
    Y = Y[rng.permutation(len(Y))[:_MIXTURE_ROWS]]
    Y = Y[np.unique(row_groups(Y), return_index=True)[1]]
    if len(Y) < 2:
        return tails, 0.0
    n, d = Y.shape
    unit = np.maximum(resolution(Y), 2e-3 * robust_scale(Y))  # The least deviation.
    Z, seed, fits = Y / unit, rng.randint(2**31), []
    # Quadrature meshes follow the axes, so in one or two columns components do too.
    for shape in ["diag"] if d <= 2 else ["diag", "full"]:
        scores: list[float] = []
        for size in (k for k in _MIXTURE_SIZES if k == 1 or 10 * k <= n):
            # k-means proper would start OpenMP, which can hang forked workers.
            fit = GaussianMixture(
                size,
                covariance_type=shape,
                reg_covar=1.0,
                init_params="k-means++",
                random_state=seed,
            )
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                scores.append(fit.fit(Z).bic(Z))
            fits.append((scores[-1], fit))
            if np.argmin(scores) < len(scores) - 2:
                break
    bic, fit = min(fits, key=lambda pair: pair[0])
    kept = (n * fit.weights_ >= 5) | (fit.weights_ == fit.weights_.max())
    covariances = fit.covariances_[kept]
    if fit.covariance_type == "diag":
        covariances = covariances[:, :, None] * np.eye(d)
    mixture = BaseMeasure(
        fit.weights_[kept] / fit.weights_[kept].sum(),
        fit.means_[kept] * unit,
        unit[:, None] * np.linalg.cholesky(covariances),
        np.full(kept.sum(), np.inf),
    )
    n_parameters = (bic + 2 * n * fit.score(Z)) / np.log(n)
    return mixture.mixed(tails, 0.01 + min(2 / n, 0.5)), n_parameters / n
