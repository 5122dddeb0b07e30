"""What the meta-learners share: tasks, fitting, `adapt` and `score`."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._data import factorized, places_among, validated_weights
from .._nn import check_network_memory
from .._tables import (
    as_named_rows,
    as_rows,
    as_table,
    column_names,
    column_of,
    take_rows,
)
from ..base import (
    AUTO,
    COUNT,
    POSITIVE,
    ConditionalDensityEstimator,
    Dataset,
    distribution_of,
    is_auto,
    layer_sizes,
    mean_score,
    validated_targets,
)
from ..distributions import Distribution, Support, is_censored
from ._adapted import AdaptedEstimator, context_rows
from ._atoms import TaskAtoms
from ._episodes import CHANCE_GAIN, Rows, rank_in_task, rows_of_tasks
from ._networks import Conditioned, Objective, TrainedNetworks
from ._task_column import check_labels, check_task_sizes, task_position
from ._training import Spaces, default_steps, train_on_tasks, training_rows

_MAX_AUTO_CONTEXT = 20


def auto_context(task: np.ndarray) -> int:
    """Return what ``n_context="auto"`` means: half the median task, within limits."""
    sizes = np.unique(task, return_counts=True)[1]
    return int(np.clip(np.median(sizes) // 2, 1, _MAX_AUTO_CONTEXT))


class MetaLearner(ConditionalDensityEstimator):
    """Base of the meta-learners. A subclass writes `_objective`."""

    _parameter_constraints: dict[str, Any] = {
        "task_column": [Integral, str, None],
        "n_context": [AUTO, COUNT],
        "hidden_layer_sizes": ["array-like"],
        "n_components": [COUNT],
        "learning_rate": [POSITIVE],
        "max_iter": [AUTO, COUNT],
    }
    # An untrained energy model is the pooled marginal of y. Training must beat it by
    # more than the best of many checks would by chance.
    _chance_gain = CHANCE_GAIN
    n_context_: int = _MAX_AUTO_CONTEXT  # Formats 1 and 2 have none.

    def __init__(
        self,
        task_column: int | str | None = None,
        *,
        n_context: int | str = "auto",
        hidden_layer_sizes: Sequence[int] = (64, 64),
        n_components: int = 32,
        learning_rate: float = 4e-3,
        max_iter: int | str = "auto",
        support: Any = None,
        periodic: Any = False,
        random_state: Any = None,
        verbose: bool = False,
        resolution: float | str | None = None,
        atoms: Any = None,
    ) -> None:
        self.task_column = task_column
        self.n_context = n_context
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.support = support
        self.periodic = periodic
        self.resolution = resolution
        self.atoms = atoms
        self.random_state = random_state
        self.verbose = verbose

    @abstractmethod
    def _objective(self, spaces: Spaces, rng: np.random.Generator) -> Objective:
        """Return untrained networks, with their loss."""

    def _rows(self, data: Dataset) -> Rows:
        return training_rows(data)

    def _uses_mixed_model(self, support: Support) -> bool:
        return False

    def _follows_shifts(self) -> bool:
        return True

    def _fullest_columns(self, table: Any, sample_weight: Any) -> None:
        """Keep all, since `task_column` and a context count the columns as given."""

    def _task_position(self, table: Any) -> int | None:
        if self.task_column is None:
            return None
        if table.shape[1] == 1:
            raise ValueError("X has 1 feature(s), the task column; it needs one more.")
        names = column_names(table) or None
        return task_position(names, table.shape[1], self.task_column)

    def _task_labels(self, table: Any) -> tuple[list[Hashable], np.ndarray]:
        """Return the distinct labels, as they first appear, and each row's place."""
        if (position := self._task_position(table)) is None:
            return [None], np.zeros(table.shape[0], dtype=int)
        labels, codes = factorized(column_of(table, position))
        check_labels(labels, f"task_column={self.task_column!r}")
        return labels, codes

    def _task_codes(self, table: Any) -> np.ndarray:
        labels, codes = self._task_labels(table)
        check_task_sizes(codes, self.task_column)
        return np.argsort(np.argsort([str(label) for label in labels]))[codes]

    def _fit(self, data: Dataset) -> TrainedNetworks:
        hidden, width = layer_sizes(self.hidden_layer_sizes), 4 * self.n_components
        check_network_memory([*hidden, width, width], n_copies=2)
        seed = check_random_state(self.random_state).randint(2**31)
        max_iter = default_steps(len(data)) if is_auto(self.max_iter) else self.max_iter
        networks, history = train_on_tasks(
            data,
            self._rows(data),
            self._objective,
            self.encoder_,
            np.random.default_rng(seed),
            n_context=self.n_context_,
            max_iter=int(max_iter),
            chance_gain=self._chance_gain,
            takes_censoring=self._needs().takes_censoring,
            uses_mixed_model=self._uses_mixed_model(data.support),
            follows_shifts=self._follows_shifts(),
            learning_rate=self.learning_rate,
            verbose=self.verbose,
        )
        self.loss_curve_, self.validation_curve_, self.n_iter_ = history
        return networks

    def _fit_with_atoms(self, data: Dataset) -> None:
        """Train on the rows at no atom, then condition on all the rows of each task."""
        assert data.tasks is not None
        if data.outcome.each:
            raise ValueError(
                f"{type(self).__name__} takes steps and atoms in a y of one column. "
                "Set resolution=None and atoms=None, or fit a model per column."
            )
        given = self.n_context
        self.n_context_ = auto_context(data.tasks) if is_auto(given) else int(given)
        atoms = TaskAtoms.of(data) if len(self.atoms_) else None
        networks = self._fit(data[data.atom == len(self.atoms_)])
        names = getattr(self, "feature_names_in_", None)
        if names is not None and self.task_column is not None:
            names = np.delete(names, task_position(names, len(names), self.task_column))
        self.networks_ = replace(
            networks, atoms=atoms, feature_names=names, calendar=self.calendar_
        )
        labels, codes = self._task_labels(data.user_X)
        used, task = np.unique(codes[data.rows], return_inverse=True)
        self.tasks_ = [labels[code] for code in used]
        self.models_ = [
            self.networks_.condition(data[rows]) for rows in rows_of_tasks(task)
        ]

    def adapt(
        self,
        X_context: ArrayLike,
        y_context: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> AdaptedEstimator:
        """Return an ordinary conditional estimator for the task with these rows.

        Nothing is trained, and this estimator is left as it is. The result's ``fit``
        only conditions again, so it can be cloned and cross-validated.

        Parameters
        ----------
        X_context : array-like of shape (rows, features)
            The features, without the task column. With no rows, the result is the
            density of all tasks pooled. :func:`skcde.adapt` takes a pipeline's columns.
        y_context : array-like of shape (rows,) or (rows, columns)
        sample_weight : array-like of shape (rows,), optional
            Only their proportions matter. Uneven weights are worth fewer rows.

        Returns
        -------
        estimator
            Fitted, with ``log_density``, ``score``, ``predict`` and
            ``predict_distribution``.
        """
        check_is_fitted(self)
        n_columns = self.n_features_in_
        X_context = as_named_rows(X_context, self.networks_.feature_names)
        if self.task_column is not None and as_table(X_context).shape[1] == n_columns:
            raise ValueError(
                f"X_context has all {n_columns} columns of X. Leave out the task "
                f"column, {self.task_column!r}: a context is the rows of one task. "
                "For many tasks at once, call skcde.adapt(model, X, y)."
            )
        return AdaptedEstimator(self.networks_).fit(X_context, y_context, sample_weight)

    def predict_distribution(self, X: ArrayLike) -> Distribution:
        """Return the distribution of y for each row, given its task's training rows.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            Rows of tasks seen in `fit`. For a new task, use `adapt`.

        Returns
        -------
        Distribution
        """
        features, labels, task, models = self._tasks(X)
        known = [model for model in models if model is not None]
        if len(known) < len(models):
            new = [label for label, m in zip(labels, models, strict=True) if m is None]
            raise ValueError(
                f"{len(new)} task(s) were not seen in fit, such as {new[:5]}. Call "
                "adapt(X_context, y_context) with some rows of a new task, and use "
                "the estimator that it returns."
            )
        return self._distribution(known, task, features)

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean log density of the scored rows; higher is better.

        A task seen in `fit` is conditioned on its training rows. A new task is
        conditioned on ``n_context`` of its rows here, a fixed random choice, and
        only its other rows, if it has any, are scored. With "auto", at least half
        the rows of every task are scored.

        Parameters
        ----------
        X : array-like of shape (rows, features)
        y : array-like of shape (rows,) or (rows, columns)
        sample_weight : array-like of shape (rows,), optional

        Returns
        -------
        float
        """
        features, _, task, models = self._tasks(X)
        observed = validated_targets(self, y, len(features))
        weights = validated_weights(sample_weight, len(features))
        is_used, rank = weights > 0, np.zeros(len(task), int)
        rank[is_used] = rank_in_task(task[is_used], np.random.default_rng(0))
        is_new = np.array([model is None for model in models])[task]
        is_context = is_new & is_used & (rank < self._context_sizes(task, is_used))
        scored = np.flatnonzero(is_used & ~is_context)
        if not len(scored):
            raise ValueError(
                f"No row is left to score: every task is new and has at most "
                f"n_context={self.n_context} rows. Lower n_context, or make it 'auto'."
            )
        conditioned = [model for model in models if model is not None]
        if is_new.any():
            data = context_rows(self.networks_, features, observed, weights)
            conditioned = [
                model or self.networks_.condition(data[rows[is_context[rows]]])
                for model, rows in zip(models, rows_of_tasks(task), strict=True)
            ]
        distribution = self._distribution(conditioned, task, features)[scored]
        values = take_rows(y, scored) if is_censored(y) else observed.low[scored]
        return mean_score(distribution.logpdf(values), weights[scored])

    def _has_new_tasks(self, X: ArrayLike) -> bool:
        return any(model is None for model in self._tasks(X)[3])

    def _context_sizes(self, task: np.ndarray, is_used: np.ndarray) -> np.ndarray:
        """Return, for each row, how many rows of its task `score` may condition on."""
        if is_auto(self.n_context):
            return np.minimum(np.bincount(task, is_used) // 2, self.n_context_)[task]
        return np.full(len(task), self.n_context)

    def _distribution(
        self, models: list[Conditioned], task: np.ndarray, X: np.ndarray
    ) -> Distribution:
        observed = [model.observed() for model in models]
        return distribution_of(observed, task, (X,), self.encoder_)

    def _tasks(
        self, X: ArrayLike
    ) -> tuple[np.ndarray, list[Hashable], np.ndarray, list[Conditioned | None]]:
        """Return the encoded X, the labels, each row's place, and their models."""
        check_is_fitted(self)
        X = as_rows(X, self)
        (features,), (labels, task) = self._inputs(X), self._task_labels(as_table(X))
        places = places_among(labels, self.tasks_, self.task_column)
        models = [None if k is None else self.models_[k] for k in places]
        return features, labels, task, models
