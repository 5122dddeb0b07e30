"""Condition a meta-learner on new tasks, through pipelines and searches."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils.validation import check_is_fitted

from ._persistence import saved
from ._tables import as_frame, as_named_rows, as_table, column_names, column_of
from ._wrappers import fitted_steps, without_columns
from .meta import AdaptedEstimator, MetaLearner, task_position


def _with_label(table: Any, position: int, name: Any, label: Any) -> Any:
    """Return `table` with one more column, which holds `label`."""
    frame = as_frame(table)
    if frame is not None:
        names = [*frame.columns[:position], name, *frame.columns[position:]]
        return frame.with_columns(nw.lit(label).alias(name))[:, names].to_native()
    table = table.toarray() if issparse(table) else table
    kind = object if isinstance(label, str) else np.result_type(table, float)
    return np.insert(table.astype(kind), position, label, axis=1)


def _names_of(step: Any) -> list[Any]:
    return list(getattr(step, "feature_names_in_", []))


def _source_column(
    transformers: list[Any], position: int, n_columns: int
) -> int | None:
    """Return the raw column that reaches the meta-learner at `position`, if one does.

    A step that does not name its outputs is taken to leave the columns in place.
    """
    for step in reversed(transformers):
        n_before = getattr(step, "n_features_in_", n_columns)
        before = _names_of(step) or [f"x{j}" for j in range(n_before)]
        try:
            name = step.get_feature_names_out()[position]
        except AttributeError:
            if n_before != n_columns:
                return None
            continue
        # A ColumnTransformer writes "transformer__column".
        found = [own for own in before if f"__{name}".endswith(f"__{own}")]
        if not found:
            return None
        position, n_columns = before.index(max(found, key=len)), n_before
    return position


def _encoded_labels(step: Any, name: str) -> Iterator[Any]:
    """Yield a value of the column `name` that an `OrdinalEncoder` in `step` knows."""
    if isinstance(step, OrdinalEncoder) and name in _names_of(step):
        yield step.categories_[_names_of(step).index(name)].tolist()[0]
    elif isinstance(step, Pipeline | ColumnTransformer):
        for _, inner, *_ in (
            step.steps if isinstance(step, Pipeline) else step.transformers_
        ):
            yield from _encoded_labels(inner, name)


@saved("TaskPreprocessing")
@dataclass(frozen=True, eq=False, repr=False)
class TaskPreprocessing:
    """The way from raw rows, with or without the task column, to a task's features.

    The `transformers` were fitted with that column, so rows that lack it are given a
    stand-in `label`. So are all rows if an encoder would refuse a new label.
    """

    transformers: list[Any]
    names: list[Any]  # of the raw columns, if they had any
    n_columns: int
    raw_position: int | None  # of the task column, if it is known
    position: int | None  # of the task column after the transformers, if there is one
    label: Any
    replaces_labels: bool

    def __repr__(self) -> str:
        return f"<{len(self.transformers)} fitted step(s)>"

    def __sklearn_clone__(self) -> Self:
        return self

    def __call__(self, X: Any) -> tuple[Any, Any]:
        """Return the features and the task column. What `X` lacks is None."""
        table, at = as_table(X), self.raw_position
        has_labels = self._has_labels(table)
        if not table.shape[0]:
            return None, None
        labels = column_of(table, at) if at is not None and has_labels else None
        if at is not None and has_labels and self.replaces_labels:
            table, has_labels = without_columns(table, [at]), False
        if at is not None and not has_labels:
            name = self.names[at] if self.names else "task"
            table = _with_label(table, at, name, self.label)
        table = deepcopy(table)  # A step with copy=False would change the caller's.
        for transformer in self.transformers:
            table = transformer.transform(table)
        table = as_table(table)
        if self.position is None:
            return table, None
        if at is None:
            labels = column_of(table, self.position)
        return without_columns(table, [self.position]), labels

    def _has_labels(self, table: Any) -> bool:
        """Return whether `table` has all the raw columns, or refuse wrong ones."""
        names, at = column_names(table), self.raw_position
        features = [name for j, name in enumerate(self.names) if j != at]
        if names and self.names:
            if names in (self.names, features):
                return names == self.names
            missing = [name for name in features if name not in names]
            unknown = [name for name in names if name not in self.names]
            faults = [f"lacks {missing}"] * bool(missing)
            faults += [f"has the unknown {unknown}"] * bool(unknown)
            fault = " and ".join(faults) or "has its columns in another order"
        elif self.n_columns - table.shape[1] in (0, at is not None):
            return table.shape[1] == self.n_columns
        else:
            fault = f"has {table.shape[1]} column(s)"
        remedy = "" if self.position is None else ", with or without the task column"
        if at is None and self.position is not None:
            remedy = ", with the task column: it cannot be traced through the pipeline"
        expected = self.names or self.n_columns
        raise ValueError(f"X {fault}. Give the columns of fit ({expected}){remedy}.")


def _preprocessing(transformers: list[Any], meta: MetaLearner) -> TaskPreprocessing:
    first = next(s for s in [*transformers, meta] if hasattr(s, "n_features_in_"))
    names, position, raw_position = _names_of(first), None, None
    labels: list[Any] = []
    if meta.task_column is not None:
        n_columns = meta.n_features_in_
        position = task_position(_names_of(meta) or None, n_columns, meta.task_column)
        raw_position = _source_column(transformers, position, n_columns)
    if names and raw_position is not None:
        name = names[raw_position]
        labels = [v for step in transformers for v in _encoded_labels(step, name)]
    return TaskPreprocessing(
        deepcopy(transformers),
        names,
        first.n_features_in_,
        raw_position,
        position,
        label=(labels or meta.tasks_)[0],
        replaces_labels=bool(labels),
    )


def adapt(
    model: Any,
    X_context: ArrayLike,
    y_context: ArrayLike,
    sample_weight: ArrayLike | None = None,
) -> AdaptedEstimator:
    """Return an estimator for new tasks, from a meta-learner or what wraps one.

    Nothing is trained, and `model` is left as it is.

    Parameters
    ----------
    model : fitted estimator
        A meta-learner such as `MetaCDE`, inside any nesting of ``Pipeline``, searches
        such as ``GridSearchCV``, ``FrozenEstimator`` and `ConformalRegion`. A region's
        calibration is of the training tasks, so the result has none. To calibrate it,
        fit ``ConformalRegion(FrozenEstimator(result))`` on other rows of the new task.
    X_context : table of shape (rows, features)
        The raw columns that `model` was fitted on. The rows of one task may lack the
        task column; those of several may come in any order. With no rows, the result
        is the density of all tasks pooled.
    y_context : array-like of shape (rows,) or (rows, columns)
    sample_weight : array-like of shape (rows,), optional
        Only their proportions within a task matter. Uneven weights are worth fewer
        rows.

    Returns
    -------
    AdaptedEstimator
        Its methods take the raw columns too. After a context of one task, they ignore
        the task column. After several, they need it: each row gets its own task's
        context, or the pooled density if that task had none.

    Examples
    --------
    >>> import skcde
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> X, y, _ = skcde.datasets.make_cosine_tasks(6, n_samples=30, random_state=0)
    >>> meta = skcde.MetaCDE(task_column=0, max_iter=20, random_state=0)
    >>> model = make_pipeline(StandardScaler(), meta).fit(X[:150], y[:150])
    >>> task = skcde.adapt(model, X[150:160, 1:], y[150:160])
    >>> task.log_density(X[160:, 1:], y[160:]).shape
    (20,)

    Two new tasks in one call, with ten rows of each:

    >>> X, y, _ = skcde.datasets.make_cosine_tasks(2, n_samples=30, random_state=1)
    >>> both = skcde.adapt(model, X[::3], y[::3])
    >>> both.predict(X[1::3]).shape
    (20,)
    """
    *transformers, meta = fitted_steps(model, into_regions=True)
    if not isinstance(meta, MetaLearner):
        raise TypeError(
            f"{type(meta).__name__} is not a meta-learner, so it cannot adapt. Fit "
            "MetaCDE(task_column=...), alone or as the last step of a pipeline. For a "
            "y that spans decades, give it support=(0, inf) instead of transforming y."
        )
    check_is_fitted(meta)
    preprocessing = _preprocessing(transformers, meta)
    estimator = AdaptedEstimator(meta.networks_, preprocessing=preprocessing)
    names = getattr((transformers or [meta])[0], "feature_names_in_", None)
    return estimator.fit(
        as_named_rows(X_context, names, True), y_context, sample_weight
    )
