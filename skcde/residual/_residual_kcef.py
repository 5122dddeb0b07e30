"""A kernel conditional exponential family around a regressor."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from .._compat import HasMethods
from .._engine import Chain, Exposed, Factor, Recipe, fit_chain
from .._members import AROUND_A_REGRESSOR, QUICK
from .._persistence import FORMAT_VERSION, saved
from ..base import Dataset, Needs, Preset, seeded_clone
from ._regressor import as_rates, at_unit_exposure, checked_predictions, cross_fit


@saved("ResidualKCEF")
class ResidualKCEF(Preset):
    """A kernel conditional exponential family, located and scaled by a regressor.

    With z = (y - m(x)) / s(x), the density is q0(z) exp f(x, z) / (s(x) Z(x)). The
    location m and the scale s are regressions, q0 is a mixture fitted to their held-out
    residuals, and the kernel tilt f, which gives skew and modes that change with x, is
    fitted by penalised maximum likelihood. The result is mixed with the same family
    on y itself and with plain models, by weights chosen on held-out rows. There is
    nothing to tune.

    Several columns of y are modelled in order, each given x and those before it.

    Parameters
    ----------
    estimator : regressor or pipeline, default=None
        The location m. It is cloned, cross-fitted on `cv` or five folds so that the
        rest of the model sees out-of-fold residuals, and fitted again on all rows. It
        gets X as you pass it, and one column of y at a time in your units. None stacks
        a line, kernel ridge regression and extremely randomised trees.
    support : (low, high) or list of such pairs, default=None
        The range of y, or of each of its columns. A bound may be infinite.
    periodic : bool or list of bool, default=False
        Whether y, or each of its columns, is an angle. The period is `support`, or
        2 pi without one.
    resolution : float, "auto", None or list of them, default=None
        The step in which y is recorded: 1 for counts. See :doc:`/targets`.
    atoms : list of float, "auto", None or list of them, default=None
        Values of y with a probability of their own, such as exact zeros.
    cv : int, splitter or list of splits, default=None
        Which rows predict which while the errors are learned. `TimeSeriesSplit` says
        that predictions are for later rows. The location is fitted once more per split.
        None leaves out one row, or some of `groups`, at a time.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the trees, and `estimator` where it has no seed of its own.
    verbose : bool, default=False
        Whether to show progress.
    exposure : str or int, default=None
        The name or position of a column of X, such as the years that a policy ran. The
        mean of y is in proportion to it, and at 0, y is 0. See :doc:`/exposure`.

    Attributes
    ----------
    estimators_ : list of regressors
        The fitted clones of `estimator`, one per column of y; empty if it is None.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (features,)
        Only if X has string column names.

    See Also
    --------
    KCEF : The same family fitted by score matching, with no regressor.
    DensityChain : A joint density made of these.

    Examples
    --------
    A linear model becomes a density whose two modes have weights 0.8 and 0.2:

    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from skcde import ResidualKCEF
    >>> rng = np.random.default_rng(0)
    >>> X = np.linspace(-2, 2, 500)[:, None]
    >>> y = rng.normal(3 + 2 * X[:, 0] + 4 * (np.arange(500) % 5 == 0), 0.3)
    >>> model = ResidualKCEF(LinearRegression(), random_state=0).fit(X, y)
    >>> dist = model.predict_distribution([[0.0]])
    >>> dist.hdr(0.95)[0].mean(axis=1).round()
    array([3., 7.])
    >>> dist.cdf(5.0).round(1)
    array([0.8])
    """

    _parameter_constraints = {
        "estimator": [HasMethods(["fit", "predict"]), RegressorMixin, None]
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        support: Any = None,
        periodic: Any = False,
        random_state: Any = None,
        verbose: bool = False,
        resolution: float | str | None = None,
        atoms: Any = None,
        cv: Any = None,
        exposure: int | str | None = None,
    ) -> None:
        self.estimator = estimator
        self.support = support
        self.periodic = periodic
        self.resolution = resolution
        self.atoms = atoms
        self.cv = cv
        self.random_state = random_state
        self.verbose = verbose
        self.exposure = exposure

    def _needs(self) -> Needs:
        # A regressor predicts y unwarped, and is checked against the encoded features.
        is_own = self.estimator is None
        needs = replace(super()._needs(), unskewed_features=False)
        return replace(
            needs, warped_target=is_own, warps_steps=is_own, encoded_features=not is_own
        )

    def _fit(self, data: Dataset) -> Chain | Exposed:
        rng, offsets = self._rng(), None
        self.estimators_: list[Any] = []
        if self.estimator is not None:
            folds, offsets = data.partition(rng), np.empty(data.Y.shape)
            rows = data if self.exposure is None else as_rates(data, self.exposure)
            for j in range(data.Y.shape[1]):
                regressor = seeded_clone(self.estimator, rng)
                regressor, offsets[:, j] = cross_fit(regressor, rows, j, folds)
                self.estimators_.append(regressor)
        if self.exposure is not None:
            return self._exposed(data, offsets)

        def recipe_of(column: int) -> Recipe:
            # The regressor never sees earlier columns of y, so ours refine a later one.
            stages = QUICK if offsets is None or column else AROUND_A_REGRESSOR
            return Recipe(stages, warps=offsets is None, verbose=self.verbose)

        return fit_chain(data, recipe_of, rng, offsets)

    def _holding(self, factor: Factor) -> Self:
        """Return it as if its own fit had made `factor`, as a `DensityChain` does."""
        outcome, d = factor.outcome, factor.encoder.n_features
        labels = {
            j: np.array([str(k) for k in range(n)], object)
            for j, n in factor.sizes.items()
        }
        self.model_ = Chain([factor], [list(range(d))], [0], labels, outcome.kind)
        self.estimators_, self.kept_features_ = [], None
        self.n_features_in_, self.format_version_ = max(d, 1), FORMAT_VERSION
        self._keep(outcome)
        steps = self.resolution_
        ends = outcome.support.low[0], outcome.support.high[0]
        support = ends if outcome.support.is_bounded else None
        return self.set_params(
            support=support, resolution=steps, atoms=self.atoms_.tolist() or None
        )

    def _offsets(self, X: ArrayLike) -> np.ndarray | None:
        if self.estimators_ and isinstance(self.model_, Exposed):
            X = at_unit_exposure(X, self.model_.column)
        each = [checked_predictions(model, deepcopy(X)) for model in self.estimators_]
        return np.column_stack(each) if each else None
