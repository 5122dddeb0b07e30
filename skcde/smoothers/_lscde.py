"""Least-squares conditional density estimation."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._persistence import saved
from .._runtime import check_memory
from ..base import (
    AUTO,
    BANDWIDTH,
    COUNT,
    FIRST_BANDWIDTH,
    POSITIVE,
    Background,
    ConditionalDensityEstimator,
    Dataset,
    Needs,
    SearchRange,
    best_choice,
    column_bandwidths,
    feature_range,
    fitted_points,
    is_auto,
    target_range,
)
from ._density_ratio import Basis, RatioModel, RatioPath, RatioValidation, ratio_weights

_ALPHAS = np.logspace(-7, 1, 17)
_TRAINING_ROWS, _HELD_OUT_ROWS = 4000, 1500  # The most that the search uses.


@saved("LSCDE")
class LSCDE(ConditionalDensityEstimator):
    """Least-squares conditional density estimation (Sugiyama et al. 2010).

    The ratio p(x, y) / p(x) is fitted by ridge regression on Gaussian kernels at
    training rows. Negative weights are set to zero and the result is normalised in
    closed form. Over seven bandwidths from every centre, they all count alike, and the
    density no longer depends on x.

    If anything is left at "auto", a broad density takes a small share, so that a y far
    from every centre is unlikely and not all but impossible. With `bandwidth` and
    `alpha` given, the fit is the paper's.

    Parameters
    ----------
    bandwidth : float, array-like of shape (features + columns,) or "auto"
        The kernel's sigma on standardised columns: one number, or one for each column
        of X and then of y. "auto" chooses one per column by held-out likelihood.
    alpha : float or "auto", default="auto"
        The ridge penalty, the paper's lambda.
    n_components : int, default=500
        The most kernel centres, drawn from the training rows.
    support : (low, high), a list of such pairs, or None, default=None
        The bounds of y; either may be infinite.
    periodic : bool or list of bool, default=False
        Whether y is an angle. The period is `support`, or else (-pi, pi).
    resolution : float, "auto" or None, default=None
        The step in which y is recorded: 1 for counts. See :doc:`/targets`.
    atoms : list of float, "auto" or None, default=None
        Values of y with a probability of their own, such as exact zeros.
    random_state : int, RandomState or None, default=None
        Draws the centres and the held-out rows.
    verbose : bool, default=False
        Whether to show the progress of tuning.

    Attributes
    ----------
    bandwidth_ : ndarray of shape (features + columns,)
    alpha_ : float

    Examples
    --------
    >>> import numpy as np
    >>> from skcde import LSCDE
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (200, 1))
    >>> y = X[:, 0] ** 2 + rng.normal(0, 0.3, 200)
    >>> LSCDE(random_state=0).fit(X, y).predict([[1.0], [-1.7]]).round()
    array([1., 3.])
    """

    _parameter_constraints = {
        "bandwidth": BANDWIDTH,
        "alpha": [AUTO, POSITIVE],
        "n_components": [COUNT],
    }

    def __init__(
        self,
        *,
        bandwidth: Any = "auto",
        alpha: float | str = "auto",
        n_components: int = 500,
        support: Any = None,
        periodic: Any = False,
        random_state: Any = None,
        verbose: bool = False,
        resolution: float | str | None = None,
        atoms: Any = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.alpha = alpha
        self.n_components = n_components
        self.support = support
        self.periodic = periodic
        self.resolution = resolution
        self.atoms = atoms
        self.random_state = random_state
        self.verbose = verbose

    def _needs(self) -> Needs:
        return Needs(
            unskewed_features=is_auto(self.bandwidth),
            warped_target=is_auto(self.bandwidth),
        )

    def _bandwidths(self, data: Dataset) -> np.ndarray | None:
        """Return those of X's encoded columns and then y's, or None for "auto"."""
        value, d = self.bandwidth, data.Y.shape[1]
        if np.ndim(value) == 1 and len(value) == data.n_features + d:
            value = np.append(np.asarray(value)[data.sources], value[-d:])
        return column_bandwidths(value, "bandwidth", data.X.shape[1] + d)

    def _fit(self, data: Dataset) -> RatioModel:
        rng = check_random_state(self.random_state)
        m = min(self.n_components, len(data))
        check_memory(6 * m**2, f"LSCDE with {m} centres", "Use n_components=2000.")
        data, bandwidth = data[rng.permutation(len(data))], self._bandwidths(data)
        X, weights, support, p = data.X, data.weights, data.support, data.X.shape[1]
        Y = fitted_points(data, is_searching=bandwidth is None)
        alpha, background = self.alpha, None
        if bandwidth is None or is_auto(alpha):
            ranges = [
                feature_range(X, FIRST_BANDWIDTH),
                target_range(Y, FIRST_BANDWIDTH, support),
            ]
            if bandwidth is not None:
                ranges = [SearchRange.fixed(bandwidth)]
            alphas = _ALPHAS if is_auto(alpha) else np.array([alpha], float)
            folds = data.folds(rng, max(_TRAINING_ROWS, m), _HELD_OUT_ROWS)
            background = Background.of(Y, weights, support)
            validation = RatioValidation(X, Y, weights, folds, m, background)
            path_at = partial(RatioPath, validation)
            choice = best_choice(path_at, ranges, alphas, self.verbose)
            bandwidth, alpha = choice.bandwidths, alphas[choice.at]
            background = path_at(bandwidth).background(alpha)
        self.bandwidth_, self.alpha_ = bandwidth, float(alpha)
        widths = bandwidth[:p], np.minimum(bandwidth[p:], support.length)
        H, h = Basis(X[:m], Y[:m], *widths, support).sums(X, Y, weights)
        fitted = ratio_weights(H / weights.sum(), h / weights.sum(), self.alpha_)
        used = np.flatnonzero(fitted)
        basis = Basis(X[used], Y[used], *widths, support)
        return RatioModel(basis, fitted[used], background)
