"""Trained networks, and the ordinary conditional model they make of a context."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from scipy.special import expit

from .._data import Calendar, Dataset, FeatureEncoder, Outcome, row_labels
from .._engine import AtomModel
from .._nn import Parameter
from .._persistence import saved
from .._runtime import row_blocks
from ..base import ObservedModel
from ..distributions import Densities, Transformed, mixed
from ._atoms import TaskAtoms
from ._episodes import Episode, effective_weights
from ._marginal import MarginalTable
from ._mixed_model import MixedModel, is_tame
from ._recalibrated import Recalibrated
from ._recentring import Recentring
from ._shifts import TaskShifts

_ON_A_BOUND = 1e-6
_MAX_KEPT_ROWS = 256  # A larger context is kept as its summary.
_SUMMARY_FLOATS = 1024  # What a context row takes on its way through the networks.
_MIXTURE_FLOATS = 4000  # What a row's mixed model adds to `densities`.
_LEAST_SHARE = 2e-3  # A smaller one is not worth computing the mixed model's density.


class Learner(Protocol):
    """The networks of one method, in standardised units."""

    @property
    def floats_per_row(self) -> int:
        """The floats of memory that one row of `densities` takes."""

    def summary(self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return what the method keeps of context rows: a weighted sum over them."""

    def densities(
        self, summary: np.ndarray, n: float, X: np.ndarray, baseline: np.ndarray | None
    ) -> Densities:
        """Return the density of y for each row, given the summary of ``n`` rows."""

    def ready(self, episodes: list[Episode]) -> "Learner":
        """Return the learner to keep after training, given some typical episodes."""


class Objective(Protocol):
    """What trains a `Learner`."""

    @property
    def learner(self) -> Learner: ...

    @property
    def parameters(self) -> list[Parameter]: ...

    def __call__(
        self, episode: Episode, rng: np.random.Generator, learn: bool
    ) -> float:
        """Return the mean loss of a target row; add its gradient if ``learn``."""


def size_features(n: np.ndarray | float) -> np.ndarray:
    """Return (..., 2): 1, and the log of a context's size about that of ten rows."""
    logs = np.log1p(n) - np.log1p(10)
    return np.stack([np.ones_like(logs), logs], axis=-1)


def context_weights(data: Dataset) -> np.ndarray:
    """Return weights that add up to the number of rows that a context is worth.

    Copies of a row are one row of more weight, unless y's steps or atoms explain them.
    """
    if data.outcome.steps is not None or not len(data):
        return effective_weights(data.weights)
    own = (data.atom < len(data.outcome.atoms)) * np.arange(1, len(data) + 1)
    totals = np.bincount(row_labels(np.c_[data.X, data.Y, own]), data.weights)
    return data.weights * totals.sum() / (totals @ totals)


@saved("MetaNetworks")
@dataclass(frozen=True, eq=False, repr=False)
class TrainedNetworks:
    """A trained learner with the units and columns of its data. It never changes.

    The learner may lean on a `mixed_model`, which then also has a share of the density.
    The logit of that share is `stacking` times the `size_features` of the context, and
    `recalibration` gives the artanh of the mixture's sharpening likewise.
    """

    learner: Learner
    max_context: int
    encoder: FeatureEncoder
    target: Outcome
    feature_names: np.ndarray | None
    atoms: TaskAtoms | None = None
    marginal: MarginalTable | None = None  # if a context may be censored
    mixed_model: MixedModel | None = None
    stacking: np.ndarray | None = None
    calendar: Calendar = Calendar()  # noqa: RUF009
    recalibration: np.ndarray | None = None
    shifts: TaskShifts | None = None  # if tasks beyond the training ones are followed

    def __repr__(self) -> str:
        return "<trained networks>"

    def __sklearn_clone__(self) -> Self:
        return self

    def condition(self, data: Dataset) -> "Conditioned":
        """Return the model of the task with these context rows, which may be none."""
        X, Y, weights, atoms = data.X, data.Y, context_weights(data), None
        if self.marginal is not None and not data.is_exact:
            Y = self.marginal.points(Y, data.low, data.high, 0.5)
        if self.atoms is not None:
            atoms = self.atoms.given(X, data.atom, weights)
            rest = data.atom == len(self.target.atoms)
            X, Y, weights = X[rest], Y[rest], weights[rest]
        moves, inside = [], np.ones(len(Y), bool)
        if self.shifts is not None:  # No move takes a value off a bound.
            support = self.shifts.support
            gaps = np.minimum(Y - support.low, support.high - Y)
            inside = ((gaps > _ON_A_BOUND) | support.periodic).all(1)
            moves = self.shifts.given(X[inside], Y[inside], weights[inside])
        if not moves:
            return self._task_model(X, Y, weights, atoms)
        X, Y, weights = X[inside], Y[inside], weights[inside]
        warps, shares = zip(*moves, strict=True)
        models = [self._task_model(X, w.standardise(Y), weights, None) for w in warps]
        return ShiftedTaskModel(models, warps, np.array(shares), atoms)

    def _task_model(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray, atoms: AtomModel | None
    ) -> "TaskModel":
        rows = X, Y, weights
        context = self.summary(*rows) if len(X) > _MAX_KEPT_ROWS else rows
        return TaskModel(self, weights.sum(), context, atoms)

    def summary(self, *rows: np.ndarray) -> list[np.ndarray]:
        """Return the learner's summary of X, Y and weights, and the mixed model's."""
        if not len(rows[0]):
            rows = tuple(np.zeros((1, *part.shape[1:])) for part in rows)
        terms = [(self.learner.summary, rows)]
        if self.mixed_model is not None:
            X, Y, weights = rows
            terms.append((self.mixed_model.moments, (X, Y, weights * is_tame(Y))))
        blocks = row_blocks(len(rows[0]), rows[0].shape[1] + _SUMMARY_FLOATS)
        return [
            np.sum([function(*(part[block] for part in own)) for block in blocks], 0)
            for function, own in terms
        ]

    def parts(
        self, summary: list[np.ndarray], n_rows: float, X: np.ndarray
    ) -> list[Densities]:
        """Return the learner's densities, and the mixed model's if there is one."""
        # Past the sizes seen in training, rows sharpen the mean summary but add no
        # weight, so the networks are never asked to extrapolate.
        n = min(n_rows, self.max_context)
        total = summary[0] * (n / n_rows if n_rows else 1)
        if self.mixed_model is None:
            return [self.learner.densities(total, n, X, None)]
        prediction = self.mixed_model.predict(summary[1][None], X[None])
        return [
            self.learner.densities(total, n, X, prediction.statistics()[0]),
            self.mixed_model.densities(prediction, self.target.model_support),
        ]

    def pooled(self, parts: list[Densities], n_rows: float) -> Densities:
        """Return the final densities from the `parts`, given so many context rows."""
        features, law = size_features(min(n_rows, self.max_context)), parts[0]
        share = 0.0 if self.stacking is None else expit(self.stacking @ features)
        if share >= _LEAST_SHARE:
            law = mixed(parts, np.array([1 - share, share]))
        if self.recalibration is None:
            return law
        return Recalibrated(law, np.tanh(self.recalibration @ features))


@saved("TaskModel")
@dataclass(frozen=True, eq=False)
class TaskModel:
    """p(y | x) in one task. Its ``context`` is a tuple of rows, or their summary."""

    networks: TrainedNetworks
    n_rows: float
    context: tuple[np.ndarray, ...] | list[np.ndarray]
    atoms: AtomModel | None = None

    @property
    def floats_per_row(self) -> int:
        is_mixed = self.networks.mixed_model is not None
        return self.networks.learner.floats_per_row + _MIXTURE_FLOATS * is_mixed

    def observed(self) -> ObservedModel:
        return ObservedModel(self, self.networks.target, self.atoms)

    def densities(self, X: np.ndarray) -> Densities:
        networks, context = self.networks, self.context
        summary = networks.summary(*context) if isinstance(context, tuple) else context
        return networks.pooled(networks.parts(summary, self.n_rows, X), self.n_rows)


@saved("ShiftedTaskModel")
@dataclass(frozen=True, eq=False)
class ShiftedTaskModel:
    """p(y | x) in a far task: a mixture of `models` of y through its `warps`."""

    models: list[TaskModel]
    warps: tuple[Recentring, ...]
    shares: np.ndarray
    atoms: AtomModel | None

    @property
    def floats_per_row(self) -> int:
        return sum(model.floats_per_row for model in self.models)

    def observed(self) -> ObservedModel:
        return ObservedModel(self, self.models[0].networks.target, self.atoms)

    def densities(self, X: np.ndarray) -> Densities:
        pairs = zip(self.models, self.warps, strict=True)
        parts = [Transformed(m.densities(X), w, w.support) for m, w in pairs]
        return mixed(parts, self.shares)


Conditioned = TaskModel | ShiftedTaskModel
