"""The kernel conditional exponential family."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._engine import best_warp
from .._persistence import saved
from .._runtime import check_memory
from ..base import (
    AUTO,
    BANDWIDTH,
    COUNT,
    Background,
    ConditionalDensityEstimator,
    Dataset,
    Needs,
    SearchRange,
    column_bandwidths,
    effective_rows,
    feature_bandwidths,
    feature_range,
    fitted_points,
    is_auto,
    target_range,
)
from ._estimator import FEW_ROWS, ScoreMatchingMixin
from ._mode_weights import feature_metric
from ._models import ConditionalFamily
from ._paths import Plan, exact_plan, nystrom_plan
from ._solvers import exact_floats

_LARGEST_EXACT = 300
_NYSTROM_UNKNOWNS = 1000
# Many rows want narrower kernels than the search's few centres can carry.
_POLISH_FROM, _POLISH_ROWS = 2500, 7000
# The first bandwidths, in typical distances. Tuned on the manual's tables.
_X_START, _Y_START = 0.7, 1.0
_WARP_WORK = 400, 6  # The rows and the training steps that choose the warp of y.


def _by_relevance(limits: SearchRange, stretches: np.ndarray) -> SearchRange:
    """Return the range, starting from these inverse bandwidths or narrower ones."""
    factor = max(np.linalg.norm(1 / limits.start) / np.linalg.norm(stretches), 1)
    start = np.clip(1 / (factor * stretches), limits.low, limits.high)
    return replace(limits, start=start)


@saved("KCEF")
class KCEF(ScoreMatchingMixin, ConditionalDensityEstimator):
    """The kernel conditional exponential family (Arbel and Gretton 2018).

    p(y | x) = q0(y) exp f(x, y) / Z(x), where f lies in the space of a product of
    kernels on x and y and is fitted by score matching in y. Z(x) comes from adaptive
    quadrature, or from importance sampling if y has over two columns. Far from all
    training rows the density is q0. What is left at "auto" is chosen by held-out
    likelihood; on up to 60 rows, a broad density then takes a small share.

    Score matching cannot see the weights of separate modes. Beside an "auto"
    `bandwidth_y`, a coarse second term of f is therefore fitted by likelihood, and a
    skewed y is warped. With both bandwidths given, this is the paper's method.

    Parameters
    ----------
    bandwidth_x : float, array-like of shape (features,) or "auto", default="auto"
        The kernel's sigma on standardised features. "auto" learns one for each, and so
        can ignore a useless feature.
    bandwidth_y : float, array-like of shape (columns,) or "auto", default="auto"
        The same for y. It is capped at the length of the support.
    alpha : float or "auto", default="auto"
        The penalty on the kernel norm of f, the paper's lambda.
    kernel : {"gaussian", "rational_quadratic"}, default="gaussian"
        exp(-s) or (1 + s / 2)^-2, where s = ``|u|^2 / (2 sigma^2)``.
    base_measure : {"auto", "gaussian", "student", "mixture"}, default="auto"
        q0: N(0, 2^2) on each standardised column; a broad Student-t; or a fitted
        Gaussian mixture with Student-t tails, which carries the weights of separate
        modes. "auto" tries the last two beside an "auto" bandwidth, and is "student"
        beside a given one.
    n_components : int, None or "auto", default="auto"
        The most Nystrom centres; None is the exact solution. "auto" is exact up to
        300 values of y, and above that takes 1,000 / columns centres.
    support : (low, high), a list of such pairs, or None, default=None
        The bounds of y; either may be infinite. With any bound, the kernel of y is
        the Gaussian one.
    periodic : bool or list of bool, default=False
        Whether y is an angle. The period is `support`, or else (-pi, pi).
    resolution : float, "auto", None or list of them, default=None
        The step in which y is recorded: 1 for counts. See :doc:`/targets`.
    atoms : list of float, "auto", None or list of them, default=None
        Values of y with a probability of their own, such as exact zeros.
    n_jobs : int or None, default=None
        The joblib workers that share the blocks of rows in a Nystrom fit.
    random_state : int, RandomState or None, default=None
        Draws the centres and the held-out rows.
    verbose : bool, default=False
        Whether to show progress.

    Attributes
    ----------
    bandwidth_x_ : ndarray of shape (features,)
    bandwidth_y_ : ndarray of shape (columns,)
    alpha_ : float
    base_measure_ : str
    n_components_ : int or None
    kernel_gain_ : float or None
        The nats per held-out row by which f raised the likelihood of q0 alone. None if
        all hyperparameters were given.

    Examples
    --------
    >>> import numpy as np
    >>> from skcde import KCEF
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (150, 1))
    >>> y = X[:, 0] ** 2 + rng.normal(0, 0.3, 150)
    >>> KCEF(random_state=0).fit(X, y).predict([[0.4], [1.0]]).round()
    array([0., 1.])
    """

    _parameter_constraints = ScoreMatchingMixin._parameter_constraints | {
        "bandwidth_x": BANDWIDTH,
        "bandwidth_y": BANDWIDTH,
        "n_components": [AUTO, COUNT, None],
    }

    def __init__(
        self,
        *,
        bandwidth_x: Any = "auto",
        bandwidth_y: Any = "auto",
        alpha: float | str = "auto",
        kernel: str = "gaussian",
        base_measure: str = "auto",
        n_components: Any = "auto",
        support: Any = None,
        periodic: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
        resolution: float | str | None = None,
        atoms: Any = None,
    ) -> None:
        self.bandwidth_x = bandwidth_x
        self.bandwidth_y = bandwidth_y
        self.alpha = alpha
        self.kernel = kernel
        self.base_measure = base_measure
        self.n_components = n_components
        self.support = support
        self.periodic = periodic
        self.resolution = resolution
        self.atoms = atoms
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _plan(self, n: int, d: int) -> Plan:
        m = self.n_components
        if is_auto(m):
            m = None if n * d <= _LARGEST_EXACT else max(_NYSTROM_UNKNOWNS // d, 1)
        self.n_components_ = m and min(m, n)
        if m is not None:
            plan = nystrom_plan(min(m, n), d, False, self.n_jobs, self.verbose)
            is_polished = n > _POLISH_FROM and m * d <= _NYSTROM_UNKNOWNS
            return replace(plan, polish_rows=_POLISH_ROWS // d) if is_polished else plan
        check_memory(
            exact_floats(n, d, "dense") + n**2,
            f"The exact fit to {n:,} rows",
            "Use n_components='auto', or a number of centres such as 1000.",
        )
        return exact_plan(n, d)

    def _needs(self) -> Needs:
        return Needs(
            unskewed_features=is_auto(self.bandwidth_x),
            warped_target=is_auto(self.bandwidth_y),
        )

    def _dataset(self, *arguments: Any) -> Dataset:
        """Return the rows, on the scale of y that held-out rows find likeliest."""
        data = super()._dataset(*arguments)
        rest = data[is_rest := data.atom == len(data.outcome.atoms)]
        is_plain = data.Y.shape[1] == 1 and not data.support.periodic[0]
        is_free = is_auto(self.bandwidth_y) and effective_rows(rest.weights) > FEW_ROWS
        if not (is_plain and is_free):
            return data
        y = data.raw_y.copy()
        if data.outcome.steps is None:  # Undeclared ties are spread before the warp.
            y[is_rest] = data.outcome.support.fold(
                data.outcome.transform.restore(rest.points())
            )
        outcome = best_warp(
            data.outcome, rest.X, y[is_rest, 0], rest.weights, _WARP_WORK
        )
        Y, low, high = outcome.bounds(y, y)
        return replace(data, Y=Y, low=low, high=high, outcome=outcome)

    def _fit(self, data: Dataset) -> ConditionalFamily:
        X, support, is_searching = data.X, data.support, is_auto(self.bandwidth_y)
        Y = fitted_points(data, is_searching)
        plan = self._plan(*Y.shape)
        of_x = feature_bandwidths(self.bandwidth_x, "bandwidth_x", data)
        of_y = column_bandwidths(self.bandwidth_y, "bandwidth_y", Y.shape[1])
        ranges = [
            feature_range(X, _X_START) if of_x is None else SearchRange.fixed(of_x),
            target_range(Y, _Y_START, support)
            if of_y is None
            else SearchRange.fixed(of_y),
        ]
        metric = None
        if is_searching and X.any() and effective_rows(data.weights) > FEW_ROWS:
            metric = feature_metric(data, Y)
            if of_x is None:
                ranges[0] = _by_relevance(ranges[0], metric.stretches)
        fit = self._match_scores(
            data, Y, ranges, plan, support, metric=metric and metric.A
        )
        self.alpha_, self.base_measure_ = fit.alpha, fit.base_name
        centres, background, self.kernel_gain_ = fit.centres, None, fit.gain
        self.bandwidth_x_ = centres.x_kernel.bandwidth
        self.bandwidth_y_ = centres.y_kernel.bandwidth
        if is_searching and effective_rows(data.weights) <= FEW_ROWS:
            background = Background.of(Y, data.weights, support)
        return ConditionalFamily(
            fit.f,
            centres.base,
            centres.x_kernel,
            centres.X,
            background,
            fit.mode_weights,
        )
