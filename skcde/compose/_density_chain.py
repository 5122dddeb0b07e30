"""A joint density as a product of conditional ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .._compat import HasMethods, StrOptions
from .._data import Declaration, parsed_support, without_tie_warnings
from .._persistence import saved
from .._runtime import progress
from ..base import (
    Dataset,
    DensityEstimator,
    Needs,
    fit_weighted,
    seeded_clone,
    validated_X,
)
from ..distributions import Units, constant_columns
from ..residual import ResidualKCEF
from ._parents import ancestral_order, parent_positions


def _context(X: np.ndarray, parents: list[int]) -> np.ndarray:
    """Return a factor's inputs; without parents, a constant column."""
    return X[:, parents] if parents else np.zeros((len(X), 1))


def _fitted(factor: Any, X: np.ndarray, y: np.ndarray, label: Any, *rows: Any) -> Any:
    try:
        with without_tie_warnings():  # There has been one for all columns.
            return fit_weighted(factor, X, y, *rows)
    except ValueError as error:
        error.add_note(f"This is the factor for column {label!r} of X, as its y.")
        raise


@saved("ChainFactors")
@dataclass(frozen=True)
class Factors:
    """The fitted conditional estimators, one a column, in the user's units."""

    estimators: list[Any]
    parents: list[list[int]]
    order: list[int]

    def shares(self, X: np.ndarray) -> np.ndarray:
        links = zip(self.estimators, self.parents, X.T, strict=True)
        return np.column_stack([e.log_density(_context(X, p), y) for e, p, y in links])

    def logpdf(self, X: np.ndarray) -> np.ndarray:
        return self.shares(X).sum(1)

    def sample(self, n_samples: int, rng: np.random.RandomState) -> np.ndarray:
        X = np.empty((n_samples, len(self.order)))
        for j in self.order:
            context = _context(X, self.parents[j])
            X[:, j] = (
                self.estimators[j].predict_distribution(context).sample(1, rng)[:, 0]
            )
        return X


@saved("DensityChain")
class DensityChain(DensityEstimator):
    """A joint density p(x) = prod_j p(x_j | parents of j).

    Every factor is a density of one column, so the product is normalised in any
    dimension, is sampled column by column, and shows which column makes a row unlikely.

    Parameters
    ----------
    estimator : conditional density estimator, default=None
        Any of skcde's, cloned for each column; None means ``ResidualKCEF()``. Its
        `support` and `periodic` apply to every column.
    parents : {"full", "markov"} or mapping, default="full"
        What a column is conditioned on: all columns before it, the one before it, or
        those that the mapping lists for it, by name or position. A column that the
        mapping omits has no parents.
    n_jobs : int, default=None
        How many factors joblib fits at once.
    random_state : int, RandomState or None, default=None
        Seeds the factors, unless `estimator` has a seed of its own.
    verbose : bool, default=False
        Whether to show progress.

    Attributes
    ----------
    estimators_ : list of estimators
        Each column's fitted factor.
    parents_ : list of list of int
        The positions of each column's parents.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (columns,)
        Only if X has string column names.

    Examples
    --------
    Each value of the row (1, -1) is common, but the second is odd given the first:

    >>> import numpy as np
    >>> from skcde import DensityChain
    >>> rng = np.random.default_rng(0)
    >>> X = rng.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], 300)
    >>> chain = DensityChain(random_state=0).fit(X)
    >>> chain.log_density_by_column([[1, 1], [1, -1]]) < -4
    array([[False, False],
           [False,  True]])
    >>> chain.sample(5, random_state=0).shape
    (5, 2)
    """

    _parameter_constraints = {
        "estimator": [HasMethods(["fit", "log_density", "predict_distribution"]), None],
        "parents": [StrOptions({"full", "markov"}), Mapping],
    }
    model_: Factors

    def __init__(
        self,
        estimator: Any = None,
        parents: Any = "full",
        *,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.parents = parents
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _needs(self) -> Needs:
        return Needs(delegates=True)

    def _spread(self, X: np.ndarray) -> np.ndarray:
        """Return `X` with its constant columns, which no factor would take, spread."""
        declared, X = Declaration.of(self.estimator), X.copy()
        for j in np.flatnonzero(constant_columns(X)):
            support = parsed_support(declared.support, declared.periodic, X[:, [j]])
            width = max(1.0, 1e-9 * abs(X[0, j]))
            X[:, [j]] = support.fold(
                X[:, [j]] + width * np.linspace([-0.5], [0.5], len(X))
            )
        return X

    def _inputs(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validated_X(self, X, reset=False)

    def _fit(self, data: Dataset) -> Factors:
        self.x_units_ = Units.identity(data.Y.shape[1])  # The factors have their own.
        X, rows = self._spread(data.raw_y), (data.weights, data.groups)
        labels = list(getattr(self, "feature_names_in_", range(X.shape[1])))
        self.parents_ = parent_positions(self.parents, labels)
        order = ancestral_order(self.parents_, labels)
        estimator = ResidualKCEF() if self.estimator is None else self.estimator
        rng = check_random_state(self.random_state)
        factors = [seeded_clone(estimator, rng) for _ in labels]
        tasks = (
            delayed(_fitted)(
                factors[j], _context(X, self.parents_[j]), X[:, j], label, *rows
            )
            for j, label in enumerate(progress(labels, "Factors", self.verbose))
        )
        self.estimators_ = Parallel(n_jobs=self.n_jobs)(tasks)
        return Factors(self.estimators_, self.parents_, order)

    def log_density_by_column(self, X: ArrayLike) -> np.ndarray:
        """Return log p(x_j | parents of j) for each column: the terms of `log_density`.

        A term far below what is usual for its column marks the value that makes a row
        anomalous, given that value's parents.

        Parameters
        ----------
        X : array-like of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, columns)
        """
        inputs = self._inputs(X)
        return self.model_.shares(inputs)
