"""What the score-matching estimators share."""

from abc import abstractmethod
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._compat import Interval, StrOptions
from .._kernels import KERNELS
from ..base import (
    AUTO,
    BANDWIDTH,
    POSITIVE,
    Dataset,
    DensityEstimator,
    SearchRange,
    column_bandwidths,
    is_auto,
    target_range,
)
from ..distributions import Support
from ._base_measure import BASE_MEASURES
from ._fitting import Fit, Fitter, candidates
from ._models import JointFamily
from ._plan import Plan


class ScoreMatchingMixin:
    """The parameters of every kernel exponential family, and its fit."""

    _parameter_constraints: dict[str, Any] = {
        "alpha": [AUTO, POSITIVE],
        "kernel": [StrOptions(set(KERNELS))],
        "base_measure": [StrOptions(BASE_MEASURES)],
    }
    alpha: Any
    kernel: str
    base_measure: str
    random_state: Any
    verbose: bool

    def _match_scores(
        self,
        X: np.ndarray,
        Y: np.ndarray,
        support: Support,
        ranges: list[SearchRange],
        plan: Plan,
        likelihood_weight: Any = 0.0,
    ) -> Fit:
        rng = check_random_state(self.random_state)
        weight = None if is_auto(likelihood_weight) else likelihood_weight
        order = rng.permutation(len(Y))
        fit = Fitter(
            X[order],
            Y[order],
            support,
            self.kernel,
            candidates(self.base_measure, weight, ranges[-1].is_free, Y, rng),
            ranges,
            None if is_auto(self.alpha) else self.alpha,
            plan.grown(len(Y)),
            rng,
            self.verbose,
        ).fit()
        self.alpha_, self.base_measure_ = fit.alpha, fit.base_name
        return fit


class JointScoreMatching(ScoreMatchingMixin, DensityEstimator):
    """Base of the kernel exponential families for p(x)."""

    _parameter_constraints = ScoreMatchingMixin._parameter_constraints | {
        "bandwidth": BANDWIDTH,
        "likelihood_weight": [AUTO, Interval(Real, 0, None, closed="left")],
    }
    bandwidth: Any
    likelihood_weight: Any
    model_: JointFamily

    @abstractmethod
    def _plan(self, n_rows: int, n_columns: int) -> Plan:
        """Return how to solve a problem of this size, or refuse it."""

    def _fit(self, data: Dataset) -> JointFamily:
        X = data.points() if is_auto(self.bandwidth) else data.Y
        n, d = X.shape
        plan = self._plan(n, d)
        given = column_bandwidths(self.bandwidth, "bandwidth", d)
        support = Support.unbounded(d)
        axis = (
            target_range(X, 0.3 * np.sqrt(d))
            if given is None
            else SearchRange.fixed(given)
        )
        fit = self._match_scores(
            X[:, :0], X, support, [axis], plan, self.likelihood_weight
        )
        self.likelihood_weight_ = fit.likelihood_weight
        self.bandwidth_ = fit.f.kernel.bandwidth
        seed = check_random_state(self.random_state).randint(2**31)
        return JointFamily(fit.f, fit.centres.base, seed)

    def grad_log_density(self, X: ArrayLike) -> np.ndarray:
        """Return the gradient of log p(x), which needs no normaliser.

        Parameters
        ----------
        X : array-like of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, columns)
        """
        inputs = self._inputs(X)
        return self.model_.gradient(inputs) / self.x_units_.scale

    def log_normalizer(self) -> tuple[float, float]:
        """Return log Z, on standardised columns, and its standard error.

        It is computed on first use: by quadrature for one or two columns, where the
        error is 0, and otherwise by seeded annealed importance sampling. Every log
        density shares that error, and a warning is given if it exceeds 0.1.

        Returns
        -------
        estimate : float
        standard_error : float
        """
        check_is_fitted(self)
        return self.model_.log_normaliser
