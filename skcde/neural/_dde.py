"""A conditional kernel exponential family, fitted by the doubly dual embedding."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .. import distributions  # Format 1 has its own `BaseMeasure` in this module.
from .._data import bulk_units, row_labels
from .._kernels import Kernel
from .._nn import cosine_decay
from .._persistence import saved
from .._runtime import check_memory, progress
from ..base import (
    AUTO,
    BANDWIDTH,
    FIRST_BANDWIDTH,
    POSITIVE,
    ConditionalDensityEstimator,
    Dataset,
    Needs,
    SearchRange,
    best_bandwidths,
    column_bandwidths,
    feature_bandwidths,
    feature_range,
    is_auto,
    layer_sizes,
    robust_mean,
    target_range,
)
from ..distributions import Densities, Support, TiltedFamily, Units
from ._saddle import BATCH_SIZE, N_POINTS, Adversary, RadialBasis, saddle_coefficients
from ._training import CONSTRAINTS, squashed

# A kernel in the exponent makes peaks much narrower than itself, so the smoother's
# bandwidths of x and of y are multiplied by these. Tuned on mcycle and faithful.
_WIDENING = 6.0, 4.0

_TUNING_ROWS, _BASE_DRAWS = 600, 16384
_ALPHA_TIMES_ROWS = 0.005  # Tuned on mcycle and faithful.
_BASE_SHARES = 0.93, 0.06, 0.01  # of the kernel estimate, and of its two tails
_NEAR_TAIL, _FAR_TAIL = 1.5, 4.0  # their scales: in y's bulk, and in its deviations


def _folded_kernel(
    Y: np.ndarray, bandwidths: np.ndarray, support: Support
) -> np.ndarray:
    """Return the Gram matrix with images; without, an edge calls for narrow kernels."""
    gram = np.ones((len(Y), len(Y)))
    for j in range(Y.shape[1]):
        kernel, y = Kernel("gaussian", bandwidths[[j]]), Y[:, [j]]
        images = zip(*support.column(j).column_images(), strict=True)
        gram *= sum(kernel(sign * y + shift, y) for sign, shift in images)
    return gram


def exponent_bandwidths(
    X: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    support: Support,
    given: list[np.ndarray | None],
) -> list[np.ndarray]:
    """Return the bandwidths of x and y, with those not `given` from a kernel smoother.

    The smoother's maximise the likelihood of each row given the other groups' rows.
    """
    if len(Y) == 1:
        X, Y, weights = (part.repeat(2, axis=0) for part in (X, Y, weights))
    if groups is None or not np.ptp(groups):
        groups = np.arange(len(Y))
    p, others = X.shape[1], weights * (groups[:, None] != groups)

    def score(bandwidths: np.ndarray) -> float:
        near = (Kernel("gaussian", bandwidths[:p])(X, X) + 1e-12) * others
        alike = _folded_kernel(Y, bandwidths[p:], support) + 1e-100
        logs = np.log(np.einsum("ij,ij->i", near, alike) / near.sum(1))
        return float(robust_mean(logs, weights) - np.log(bandwidths[p:]).sum())

    ranges = [feature_range(X, FIRST_BANDWIDTH), target_range(Y, FIRST_BANDWIDTH)]
    for i, value in enumerate(given):
        if value is not None:
            ranges[i] = SearchRange.fixed(value / _WIDENING[i])
    # y goes first, or a narrow y would drag x along into a poor local optimum.
    first = best_bandwidths(score, [SearchRange.fixed(ranges[0].start), ranges[1]])
    ranges[1] = replace(ranges[1], start=first[p:])
    chosen = np.split(best_bandwidths(score, ranges), [p])
    return [_WIDENING[i] * chosen[i] if v is None else v for i, v in enumerate(given)]


def base_measure(
    centres: np.ndarray,
    weights: np.ndarray,
    bandwidth: np.ndarray,
    bulk: Units,
    support: Support,
) -> distributions.BaseMeasure:
    """Return q0: mostly a smooth kernel estimate of p(y), and two Gaussian tails.

    Under one Gaussian, f would have to empty the gaps between far modes, where it
    has no kernels.
    """
    scales = [bandwidth, _NEAR_TAIL * bulk.scale, np.full(len(bandwidth), _FAR_TAIL)]
    return distributions.BaseMeasure.gaussians(
        np.r_[_BASE_SHARES[0] * weights / weights.sum(), _BASE_SHARES[1:]],
        np.vstack([centres, bulk.mean, bulk.mean]),
        np.repeat(scales, [len(centres), 1, 1], axis=0),
        support,
    )


@saved("DDEModel")
@dataclass(frozen=True)
class DDEModel:
    x_basis: RadialBasis
    coefficients: np.ndarray
    family: TiltedFamily

    @property
    def floats_per_row(self) -> int:
        return self.family.floats_per_row

    def densities(self, X: np.ndarray) -> Densities:
        return self.family.members(self.x_basis(X) * self.coefficients)


def _bandwidths(
    data: Dataset, X: np.ndarray, Y: np.ndarray, rows: np.ndarray, given: list[Any]
) -> list[np.ndarray]:
    if all(value is not None for value in given):
        return given
    rows = rows[:_TUNING_ROWS]
    groups = None if data.groups is None else data.groups[rows]
    return exponent_bandwidths(
        X[rows], Y[rows], data.weights[rows], groups, data.support, given
    )


@saved("DDE")
class DDE(ConditionalDensityEstimator):
    """A kernel exponential family by the doubly dual embedding (Dai et al. 2019).

    p(y | x) is proportional to q0(y) exp f(x, y), where f is a sum of products of
    Gaussian kernels on training rows, and q0 is a smooth estimate of the density of y
    alone. The penalised likelihood is raised as a saddle point: a neural
    sampler stands in for the normaliser, and a second network, the dual, for the
    sampler's divergence from q0. The sampler's draws are reweighted through the dual
    for how far it lags behind f. The fitted density is normalised as `KCEF`'s is.

    Parameters
    ----------
    bandwidth_x, bandwidth_y : float, array-like or "auto", default="auto"
        The kernels' sigma on standardised columns. "auto" is 6 and 4 times that of
        the conditional kernel density estimate with the best likelihood when each row,
        or each group, is left out in turn.
    alpha : float or "auto", default="auto"
        The penalty is ``alpha |f|^2 / 2``. "auto" is 0.005 / rows.
    n_components : int, default=200
        The most training rows that carry a kernel.
    hidden_layer_sizes : tuple of int, default=(32, 32)
        The widths of the hidden layers of the sampler and of the dual.
    learning_rate : float, default=0.003
        Adam's first step size for the dual; the sampler's is a tenth of it.
    max_iter : int, default=40
        The steps of f. Each takes 5 steps of the sampler and 15 of the dual.
    support : (low, high), a list of such pairs, or None, default=None
        The bounds of y; either may be infinite.
    periodic : bool or list of bool, default=False
        Whether y is an angle. The period is `support`, or else (-pi, pi).
    resolution : float, "auto", None or list of them, default=None
        The step in which y is recorded: 1 for counts. See :doc:`/targets`.
    atoms : list of float, "auto", None or list of them, default=None
        Values of y with a probability of their own, such as exact zeros.
    random_state : int, RandomState or None, default=None
        Draws the kernels' rows, the first weights, the batches and the noise.
    verbose : bool, default=False
        Whether to show the progress of training.

    Attributes
    ----------
    bandwidth_x_ : ndarray of shape (features,)
    bandwidth_y_ : ndarray of shape (columns,)
    alpha_ : float
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from skcde import DDE
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (100, 1))
    >>> y = X[:, 0] ** 2 + rng.normal(0, 0.3, 100)
    >>> DDE(random_state=0).fit(X, y).predict([[1.0], [-1.7]]).round()
    array([1., 3.])
    """

    _parameter_constraints = CONSTRAINTS | {
        "bandwidth_x": BANDWIDTH,
        "bandwidth_y": BANDWIDTH,
        "alpha": [AUTO, POSITIVE],
    }

    def __init__(
        self,
        *,
        bandwidth_x: Any = "auto",
        bandwidth_y: Any = "auto",
        alpha: float | str = "auto",
        n_components: int = 200,
        hidden_layer_sizes: Any = (32, 32),
        learning_rate: float = 0.003,
        max_iter: int = 40,
        support: Any = None,
        periodic: Any = False,
        random_state: Any = None,
        verbose: bool = False,
        resolution: float | str | None = None,
        atoms: Any = None,
    ) -> None:
        self.bandwidth_x = bandwidth_x
        self.bandwidth_y = bandwidth_y
        self.alpha = alpha
        self.n_components = n_components
        self.hidden_layer_sizes = hidden_layer_sizes
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.support = support
        self.periodic = periodic
        self.resolution = resolution
        self.atoms = atoms
        self.random_state = random_state
        self.verbose = verbose

    def _needs(self) -> Needs:
        return Needs(
            unskewed_features=is_auto(self.bandwidth_x),
            warped_target=is_auto(self.bandwidth_y),
        )

    def _fit(self, data: Dataset) -> DDEModel:
        X, Y, support = data.X, data.points(), data.support
        sizes = layer_sizes(self.hidden_layer_sizes)
        rng = np.random.default_rng(
            check_random_state(self.random_state).randint(2**31)
        )
        distinct = np.unique(row_labels(np.hstack([X, Y])), return_index=True)[1]
        distinct = rng.permutation(distinct)
        centres = distinct[: self.n_components]
        check_memory(
            len(centres) * (8 * len(centres) + 4 * BATCH_SIZE * N_POINTS),
            f"DDE with {len(centres):,} kernels",
            "Set n_components=1000 or fewer.",
        )
        given = [
            feature_bandwidths(self.bandwidth_x, "bandwidth_x", data),
            column_bandwidths(self.bandwidth_y, "bandwidth_y", Y.shape[1]),
        ]
        self.bandwidth_x_, self.bandwidth_y_ = _bandwidths(data, X, Y, distinct, given)
        is_given = not is_auto(self.alpha)
        self.alpha_ = float(self.alpha) if is_given else _ALPHA_TIMES_ROWS / len(X)
        self.n_iter_ = self.max_iter

        bulk, no_features = bulk_units(Y, data.weights), np.zeros((len(Y), 1))
        marginal = _bandwidths(data, no_features, Y, centres, [np.ones(1), None])[1]
        smoothing = np.minimum(marginal, 0.7 * bulk.scale)
        smoothing = np.clip(0.3 * self.bandwidth_y_, smoothing, 2 * bulk.scale)
        base = base_measure(Y[centres], data.weights[centres], smoothing, bulk, support)
        noise = base.density.draw(rng.random((1, _BASE_DRAWS, 2 * Y.shape[1])))[0]
        x_basis = RadialBasis(
            X[centres], self.bandwidth_x_, Support.unbounded(X.shape[1])
        )
        y_basis = RadialBasis(Y[centres], self.bandwidth_y_, support)
        steps = progress(range(self.max_iter), "Training", self.verbose)
        coefficients = saddle_coefficients(
            X,
            squashed(bulk_units(X).standardise(X)),
            Y,
            data.weights,
            x_basis,
            y_basis,
            Adversary(X.shape[1], noise, smoothing, support, sizes, rng),
            alpha=self.alpha_,
            learning_rate=self.learning_rate,
            decays=(cosine_decay(step / self.max_iter) for step in steps),
        )
        landmarks = [(Y[centres], np.minimum(self.bandwidth_y_, bulk.scale))]
        landmarks += [(Y[centres], 2 * smoothing)]
        landmarks += [(bulk.mean[None], 2 * scale) for scale in base.scales[-2:]]
        family = TiltedFamily(y_basis, base, len(centres), landmarks, support)
        return DDEModel(x_basis, coefficients, family)
