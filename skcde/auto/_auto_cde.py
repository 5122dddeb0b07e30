"""The estimator that chooses and blends the others."""

from typing import Any

from .._engine import Chain, Exposed, Recipe, fit_chain
from .._members import FEW_ROWS, SEVERAL_COLUMNS, SOME_ROWS, THOROUGH
from .._persistence import saved
from .._runtime import spread_over
from ..base import POSITIVE, Dataset, Preset


@saved("AutoCDE")
class AutoCDE(Preset):
    """The most accurate p(y | x) that skcde can fit, with nothing to tune.

    It takes a raw table and any kind of y. Gaussian processes with learned kernels and
    small mixture networks predict y, on a warped scale if that suits it. The model of
    :class:`ResidualKCEF` is built round their out-of-fold predictions. All are then
    mixed on the same held-out rows with plain models, so that the result is not much
    worse than the best of those. See :doc:`/auto`.

    Several columns of y are modelled in order, each given x and those before it; see
    :doc:`/joint`.

    Parameters
    ----------
    support : (low, high) or list of such pairs, default=None
        The range of y, or of each of its columns. A bound may be infinite.
    periodic : bool or list of bool, default=False
        Whether y, or each of its columns, is an angle. The period is `support`, or
        2 pi without one.
    resolution : float, "auto", None or list of them, default="auto"
        The step in which y is recorded: 1 for counts. None takes y as continuous.
    atoms : list of float, "auto", None or list of them, default="auto"
        Values of y with a probability of their own, such as exact zeros.
    cv : int or splitter, default=None
        The inner folds, on which errors are measured. Give ``TimeSeriesSplit`` if
        predictions are for later rows and X has no column of dates.
    effort : float, default=1.0
        About a factor on the time of a fit. Above 1 there are more learners, trained
        for longer, and answers are slower too. Below 1 the fit is rougher.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the learners.
    verbose : bool, default=False
        Whether to show progress.
    n_jobs : int, default=None
        How many columns, members or folds are fitted at once, on joblib's current
        backend, which may be Dask. None uses this process's threads. The result is the
        same for any value.
    exposure : str or int, default=None
        The name or position of a column of X, such as the years that a policy ran. The
        mean of y is in proportion to it, and at 0, y is 0. See :doc:`/exposure`.

    Attributes
    ----------
    weights_ : dict, or list of dicts if y has several columns
        The weight of each member that was kept, largest first. The members are
        ``"residual"`` (``"warped_residual"`` if y was warped), ``"gaussian_process"``,
        ``"networks"``, ``"classifier"``, ``"marginal"``, ``"cells"``, ``"ridge"``,
        ``"forest"`` and, between two bounds, ``"uniform"``. Several columns also have
        ``"gaussian_mixture"``, and they and few rows ``"sparse_line"``. With an
        `exposure` there is only ``"counts"`` or ``"amounts"``.
    resolution_ : float or None
        The step that was given or found.
    atoms_ : ndarray of shape (atoms,)
        The atoms that were given or found. If any of several columns has steps or
        atoms, this and `resolution_` are lists with an entry for each.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (features,)
        Only if X has string column names.

    See Also
    --------
    ResidualKCEF : Several times quicker, and can be built round your own regressor.

    Examples
    --------
    It finds that these are counts, whose mean at x = 1 is e = 2.7:

    >>> import numpy as np
    >>> from skcde import AutoCDE
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 2, (300, 1))
    >>> y = rng.poisson(np.exp(X[:, 0]))
    >>> model = AutoCDE(support=(0, np.inf), random_state=0).fit(X, y)
    >>> model.resolution_
    1.0
    >>> model.predict([[1.0]]).round()
    array([3.])
    """

    _parameter_constraints = {"effort": [POSITIVE]}

    def __init__(
        self,
        *,
        support: Any = None,
        periodic: Any = False,
        resolution: float | str | None = "auto",
        atoms: Any = "auto",
        cv: Any = None,
        effort: float = 1.0,
        random_state: Any = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        exposure: int | str | None = None,
    ) -> None:
        self.support = support
        self.periodic = periodic
        self.resolution = resolution
        self.atoms = atoms
        self.cv = cv
        self.effort = effort
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.exposure = exposure

    def _fit(self, data: Dataset) -> Chain | Exposed:
        if self.exposure is not None:
            with spread_over(self.n_jobs):
                model = self._exposed(data)
            self.weights_: Any = {"counts" if model.law.are_counts else "amounts": 1.0}
            return model
        whole = Recipe(THOROUGH, self.effort, verbose=self.verbose)

        def recipe_of(column: int) -> Recipe:
            if len(data) < SOME_ROWS:
                return whole._replace(stages=FEW_ROWS)
            if data.Y.shape[1] == 1:
                return whole
            is_light = column > 0 and not data.support.periodic[column]
            return whole._replace(stages=SEVERAL_COLUMNS, is_light=is_light)

        with spread_over(self.n_jobs):
            chain = fit_chain(data, recipe_of, self._rng())
        each = [factor.weights for factor in chain.factors]
        self.weights_ = each[0] if len(each) == 1 else each
        return chain
