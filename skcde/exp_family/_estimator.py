"""What the score-matching estimators share."""

from abc import abstractmethod
from functools import partial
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
    FIRST_BANDWIDTH,
    POSITIVE,
    Dataset,
    DensityEstimator,
    SearchRange,
    column_bandwidths,
    effective_rows,
    fitted_points,
    is_auto,
    least_share,
    target_range,
)
from ._base_measure import BASE_MEASURES
from ._fitting import Fit, Fitter, candidates
from ._models import Decorrelated, JointFamily, decorrelation
from ._paths import Plan

# Up to this many rows, a tuned fit keeps a share for modes that the rows have missed.
FEW_ROWS = 60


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
        data: Dataset,
        Y: np.ndarray,
        ranges: list[SearchRange],
        plan: Plan,
        likelihood_weight: Any = 0.0,
    ) -> Fit:
        """Fit the rows of `data`, whose y is `Y`."""
        rng = check_random_state(self.random_state)
        weight = None if is_auto(likelihood_weight) else likelihood_weight
        order, is_searching = rng.permutation(len(Y)), ranges[-1].is_free
        data, Y = data[order], Y[order]
        fit = Fitter(
            data.X,
            Y,
            data.weights,
            partial(data.folds, rng),
            data.support,
            self.kernel,
            candidates(self.base_measure, weight, is_searching, Y, data.weights, rng),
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
    model_: JointFamily | Decorrelated

    @abstractmethod
    def _plan(self, n_rows: int, n_columns: int) -> Plan:
        """Return how to solve a problem of this size, or refuse it."""

    def _fit(self, data: Dataset) -> JointFamily | Decorrelated:
        n, d = data.Y.shape
        plan = self._plan(n, d)
        given = column_bandwidths(self.bandwidth, "bandwidth", d)
        Y, matrix, share = fitted_points(data, given is None), np.eye(d), 0.0
        if given is None:
            Y, matrix, shift = decorrelation(Y, data.weights)
            limits = target_range(Y, FIRST_BANDWIDTH * np.sqrt(d))
            n_rows = effective_rows(data.weights)
            share = least_share(n_rows) if n_rows <= FEW_ROWS else 0.0
        else:
            limits = SearchRange.fixed(given)
        fit = self._match_scores(data, Y, [limits], plan, self.likelihood_weight)
        self.likelihood_weight_ = fit.likelihood_weight
        self.bandwidth_ = fit.f.kernel.bandwidth
        seed = check_random_state(self.random_state).randint(2**31)
        model = JointFamily(fit.f, fit.centres.base, seed, share)
        return (
            model if (matrix == np.eye(d)).all() else Decorrelated(model, matrix, shift)
        )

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
        return self.model_.score(inputs) / self.x_units_.scale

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
