"""A mixture of conditional estimators, weighted by out-of-fold likelihood."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Bunch, Tags, get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .._compat import BaseComposition
from .._data import without_tie_warnings
from .._engine import Scores, fit_weights
from .._persistence import saved
from .._wrappers import final_estimator, log_density, predict_distribution
from ..base import (
    ConditionalDensityEstimator,
    Dataset,
    Needs,
    effective_rows,
    fit_rows,
    innermost,
    time_ordered_clone,
    validated_table,
)
from ..distributions import Distribution, kind_of, mixture_of

_PRIOR_ROWS = 2.0  # Each member starts with the credit of this many rows.
_KIND = "resolution", "atoms"


def _fitted(name: str, member: Any, data: Dataset) -> Any:
    try:
        return fit_rows(clone(member), data)
    except Exception as error:
        error.add_note(f"This is the member {name!r} of StackedCDE.")
        raise


def _held_out_logs(name: str, member: Any, train: Dataset, test: Dataset) -> np.ndarray:
    with without_tie_warnings():
        return log_density(_fitted(name, member, train), test.raw_X(), test.given_y())


def _declares(member: Any) -> bool:
    return any(getattr(innermost(member), name, None) is not None for name in _KIND)


def _listed(atoms: Any) -> list[Any]:
    """Return those of one column, or of each of several, as plain lists."""
    return [each.tolist() for each in atoms]


def _pinned(member: Any, source: Any) -> Any:
    """Return a clone with the steps and atoms of a fitted `source`."""
    copy = clone(member)
    inner, atoms = innermost(copy), _listed(source.atoms_) or None
    if set(_KIND) <= set(inner.get_params(deep=False)):
        inner.set_params(resolution=source.resolution_, atoms=atoms)
    return copy


@saved("StackedCDE")
class StackedCDE(ConditionalDensityEstimator, BaseComposition):
    """A mixture of conditional estimators, weighted by out-of-fold likelihood.

    Each member is fitted on every fold and then on all rows. On few rows the weights
    are drawn towards equal ones. Members say what kind of y it is; one that declares
    neither `resolution` nor `atoms` takes those of the others.

    Parameters
    ----------
    estimators : list of (str, estimator)
        Conditional estimators, bare or in pipelines and searches. They get X as you
        give it. ``set_params(name__parameter=...)`` reaches into one, and "drop"
        leaves one out.
    cv : int, splitter or iterable of (train, test), default=None
        The folds. None is five random ones that keep groups whole. A
        ``TimeSeriesSplit`` is also handed to each member whose own `cv` is None.
    n_jobs : int, default=None
        How many fits run at once, on joblib's current backend.

    Attributes
    ----------
    weights_ : ndarray of shape (members,)
    estimators_ : list of estimators
    named_estimators_ : Bunch
        The same, by name.

    Examples
    --------
    >>> import numpy as np
    >>> from skcde import EpsilonKDE, StackedCDE
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 300, 1))
    >>> members = [("near", EpsilonKDE()), ("ignores_x", EpsilonKDE(epsilon=99))]
    >>> StackedCDE(members).fit(X, (5 * X + noise).ravel()).weights_.round(1)
    array([1., 0.])
    """

    _parameter_constraints = {"estimators": [list]}

    def __init__(
        self, estimators: Any, *, cv: Any = None, n_jobs: int | None = None
    ) -> None:
        self.estimators = estimators
        self.cv = cv
        self.n_jobs = n_jobs

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; with `deep`, the members and theirs as well."""
        return self._get_params("estimators", deep=deep)

    def set_params(self, **params: Any) -> "StackedCDE":
        """Set parameters, members by their names, or ``name__parameter``."""
        return self._set_params("estimators", **params)

    def _needs(self) -> Needs:
        return Needs(takes_censoring=True, delegates=True)

    def _members(self) -> dict[str, Any]:
        pairs = self.estimators
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise ValueError("estimators must be a list of (name, estimator) pairs.")
        self._validate_names([name for name, _ in pairs])
        members = {name: member for name, member in pairs if member != "drop"}
        if not members:
            raise ValueError("estimators must hold at least one that is not dropped.")
        return {name: time_ordered_clone(m, self.cv) for name, m in members.items()}

    def _fit_members(self, members: dict[str, Any], data: Dataset) -> dict[str, Any]:
        fitted: dict[str, Any] = {}
        first = [name for name, member in members.items() if _declares(member)]
        for names in first, [name for name in members if name not in first]:
            own = {name: members[name] for name in names}
            if fitted:
                source = final_estimator(fitted[first[0]])
                own = {name: _pinned(member, source) for name, member in own.items()}
            jobs = (delayed(_fitted)(name, own[name], data) for name in names)
            fitted.update(zip(names, Parallel(self.n_jobs)(jobs), strict=True))
        return {name: fitted[name] for name in members}

    def _fit(self, data: Dataset) -> None:
        members = self._members()
        fitted = self._fit_members(members, data)
        self.estimators_ = list(fitted.values())
        self.named_estimators_ = Bunch(**fitted)
        self.weights_ = np.full(len(members), 1 / len(members))
        kind = kind_of(self._mixture(data[:1].raw_X()))
        outcome = replace(data.outcome, support=kind.support, each=kind.each)
        self._keep(replace(outcome, steps=kind.steps, atoms=kind.atoms))

        folds = data.partition(np.random.RandomState(0))
        folds = [(a, b) for a, b in folds if np.ptp(data.raw_y[a], axis=0).all()]
        if len(members) == 1 or not folds:
            return
        # A fold that found other atoms would score on another scale.
        members = {
            n: _pinned(m, final_estimator(fitted[n])) for n, m in members.items()
        }
        logs = Parallel(self.n_jobs)(
            delayed(_held_out_logs)(name, member, data[train], data[test])
            for name, member in members.items()
            for train, test in folds
        )
        held_out = np.hstack([test for _, test in folds])
        table = np.hstack(logs).reshape(len(members), -1).T
        weights = data.weights[held_out]
        weights = weights * effective_rows(weights) / weights.sum()
        self.weights_ = fit_weights(
            Scores(table), weights, np.full(len(members), _PRIOR_ROWS)
        )

    def _mixture(self, X: Any) -> Distribution:
        parts = [predict_distribution(member, X) for member in self.estimators_]
        kinds = {
            name: (
                part.resolution,
                _listed(part.atoms),
                part.support[part.periodic].tolist(),
            )
            for name, part in zip(self.named_estimators_, parts, strict=True)
        }
        if len(set(map(repr, kinds.values()))) > 1:
            raise ValueError(
                "The members must agree on y's resolution, atoms and period, or their "
                f"likelihoods do not compare; they have {kinds}."
            )
        return mixture_of(parts, self.weights_)

    def predict_distribution(self, X: ArrayLike) -> Distribution:
        """Return the mixture of the members' distributions of y, for each row.

        Parameters
        ----------
        X : table of shape (rows, features)

        Returns
        -------
        Distribution
        """
        check_is_fitted(self)
        return self._mixture(validated_table(self, X, reset=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = [get_tags(m).input_tags for _, m in self.estimators if m != "drop"]
        tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
        tags.input_tags.sparse = all(each.sparse for each in inputs)
        return tags
