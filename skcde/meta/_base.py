"""What the meta-learners share: tasks, the training loop, `adapt` and `score`."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._data import rounded
from .._nn import train
from .._runtime import check_memory
from .._tables import as_table, column_names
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
from ..distributions import Distribution, Support
from ._adapted import AdaptedEstimator
from ._encoding import Encoding, fit_encoding
from ._episodes import Curriculum, rank_in_task, rows_of_tasks
from ._labels import check_task_sizes, task_labels, task_position
from ._networks import Networks, Objective, TaskModel

_MAX_X_BUMPS, _BUMPS_A_Y_COLUMN, _MAX_Y_BUMPS = 16, 32, 128


class MetaLearner(ConditionalDensityEstimator):
    """Base of the meta-learners. A subclass writes `_objective`."""

    _parameter_constraints: dict[str, Any] = {
        "task_column": [Integral, str, None],
        "n_context": [COUNT],
        "hidden_layer_sizes": ["array-like"],
        "n_components": [COUNT],
        "learning_rate": [POSITIVE],
        "max_iter": [AUTO, COUNT],
    }
    # An untrained energy model is the pooled marginal of y. Training must beat it by
    # the nats, over all held-out rows, that the best of many checks gains by luck.
    _chance_gain = 3.0

    def __init__(
        self,
        task_column: int | str | None = None,
        *,
        n_context: int = 20,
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
    def _objective(
        self,
        encode_x: Encoding,
        encode_y: Encoding,
        Y: np.ndarray,
        support: Support,
        rng: np.random.Generator,
    ) -> Objective:
        """Return untrained networks, with their loss, for all tasks' standardised y."""

    def _task_position(self, table: Any) -> int | None:
        if self.task_column is None:
            return None
        if table.shape[1] == 1:
            raise ValueError("X has 1 feature(s), the task column; it needs one more.")
        names = column_names(table) or None
        return task_position(names, table.shape[1], self.task_column)

    def _task_labels(self, table: Any) -> tuple[list[Hashable], np.ndarray]:
        return task_labels(table, self._task_position(table), self.task_column)

    def _task_codes(self, table: Any) -> np.ndarray:
        labels, codes = self._task_labels(table)
        check_task_sizes(codes, self.task_column)
        return np.argsort(np.argsort([str(label) for label in labels]))[codes]

    def _fit(self, data: Dataset) -> Networks:
        assert data.tasks is not None
        self._check_sizes()
        self.tasks_, own = self._task_labels(data.user_X)
        Y, task = data.points(), np.unique(data.tasks, return_inverse=True)[1]
        self.networks_ = self._train(data.X, Y, task, data.support)
        self.tasks_ = [self.tasks_[code] for code in np.unique(own[data.rows])]
        self.models_ = [
            self.networks_.condition(data.X[rows], Y[rows])
            for rows in rows_of_tasks(np.unique(own[data.rows], return_inverse=True)[1])
        ]
        return self.networks_

    def adapt(self, X_context: ArrayLike, y_context: ArrayLike) -> AdaptedEstimator:
        """Return an ordinary conditional estimator for the task with these rows.

        Nothing is trained, and this estimator is left as it is. The result's ``fit``
        only conditions again, so it can be cloned and cross-validated.

        Parameters
        ----------
        X_context : array-like of shape (rows, features)
            The features, without the task column. One row is enough.
        y_context : array-like of shape (rows,) or (rows, columns)

        Returns
        -------
        estimator
            Fitted, with ``log_density``, ``score``, ``predict`` and
            ``predict_distribution``.
        """
        check_is_fitted(self)
        n_columns = self.n_features_in_
        if self.task_column is not None and as_table(X_context).shape[1] == n_columns:
            raise ValueError(
                f"X_context has all {n_columns} columns of X. Leave out the task "
                f"column, {self.task_column!r}: a context is the rows of one task."
            )
        return AdaptedEstimator(self.networks_).fit(X_context, y_context)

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
        only its other rows, if it has any, are scored.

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
        Y = validated_targets(self, y, len(features)).exact(
            "A context", "Use ResidualKCEF."
        )
        check_consistent_length(Y, sample_weight)
        is_new = np.array([model is None for model in models])[task]
        rank = rank_in_task(task, np.random.default_rng(0))
        is_context = is_new & (rank < self.n_context)
        if is_context.all():
            raise ValueError(
                f"No row is left to score: every task is new and has at most "
                f"n_context={self.n_context} rows. Lower n_context."
            )
        standard = self.target_.to_model(Y)
        contexts = (rows[is_context[rows]] for rows in rows_of_tasks(task))
        conditioned = [
            model
            or self.networks_.condition(np.nan_to_num(features[rows]), standard[rows])
            for model, rows in zip(models, contexts, strict=True)
        ]
        scored = np.flatnonzero(~is_context)
        every = self._distribution(conditioned, task, features)
        weights = None if sample_weight is None else np.asarray(sample_weight)[scored]
        return mean_score(every[scored].logpdf(Y[scored]), weights)

    def _distribution(
        self, models: list[TaskModel], task: np.ndarray, X: np.ndarray
    ) -> Distribution:
        observed = [self._observed(model) for model in models]
        return distribution_of(observed, task, (X,), self.encoder_.donors)

    def _check_sizes(self) -> None:
        hidden = layer_sizes(self.hidden_layer_sizes)
        sizes = np.array([*hidden, 4 * self.n_components], dtype=float)
        check_memory(
            20 * sizes[1:] @ sizes[:-1] + 10 * sizes[-1] ** 2 + 5000 * sizes.sum(),
            "Training these networks",
            "Lower n_components or hidden_layer_sizes; a few hundred at most is usual.",
        )

    def _tasks(
        self, X: ArrayLike
    ) -> tuple[np.ndarray, list[Hashable], np.ndarray, list[TaskModel | None]]:
        """Return the encoded X, the labels, each row's place, and their models."""
        check_is_fitted(self)
        (features,), (labels, task) = self._inputs(X), self._task_labels(as_table(X))
        seen = dict(zip(self.tasks_, self.models_, strict=True))
        models = [seen.get(label) for label in labels]
        return features, labels, task, models

    def _train(
        self, X: np.ndarray, Y: np.ndarray, task: np.ndarray, support: Support
    ) -> Networks:
        rng = np.random.default_rng(
            check_random_state(self.random_state).randint(2**31)
        )
        X, Y = rounded(X), rounded(Y)
        curriculum = Curriculum(
            X.astype(np.float32), Y.astype(np.float32), task, self.n_context, rng
        )
        x_bumps = min(np.sqrt(len(X)) / 4, _MAX_X_BUMPS)
        y_bumps = min(np.sqrt(len(X)), _BUMPS_A_Y_COLUMN * Y.shape[1], _MAX_Y_BUMPS)
        period = np.where(support.periodic, support.length, np.inf)
        encode_x = fit_encoding(X, np.full(X.shape[1], np.inf), x_bumps, rng)
        encode_y = fit_encoding(Y, period, y_bumps, rng)
        objective = self._objective(encode_x, encode_y, Y, support, rng)
        n_steps = (
            default_steps(len(X)) if is_auto(self.max_iter) else int(self.max_iter)
        )
        history = train(
            objective.parameters,
            lambda: objective(curriculum.draw(), rng, True),
            partial(held_out_loss, objective, curriculum)
            if curriculum.held_out
            else None,
            max_iter=n_steps,
            learning_rate=self.learning_rate,
            check_every=max(n_steps // 40, 10),
            margin=self._chance_gain / max(curriculum.n_held_out, 1),
            weight_decay=weight_decay(len(X)),
            verbose=self.verbose,
        )
        self.loss_curve_, self.validation_curve_, self.n_iter_ = history
        names = getattr(self, "feature_names_in_", None)
        if names is not None and self.task_column is not None:
            names = np.delete(names, task_position(names, len(names), self.task_column))
        return Networks(
            objective.learner.ready([curriculum.draw() for _ in range(3)]),
            curriculum.max_context,
            self.encoder_,
            self.target_,
            names,
            self.atom_model_,
        )


def default_steps(n_rows: int) -> int:
    """Return the steps of ``max_iter="auto"``."""
    return int(min(2 * n_rows, 30 * np.sqrt(n_rows), 5000))


def weight_decay(n_rows: int) -> float:
    """Return Adam's weight decay, which like a prior matters less with more rows."""
    return min(3.0, 0.02 + 600 / n_rows)


def held_out_loss(objective: Objective, curriculum: Curriculum) -> float:
    """Return the mean loss on the held-out episodes, with the same noise each time."""
    rng = np.random.default_rng(0)
    return float(np.mean([objective(each, rng, False) for each in curriculum.held_out]))
