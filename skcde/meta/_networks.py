"""Trained networks, and the ordinary conditional model they make of a context."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from .._data import FeatureEncoder, Target
from .._nn import Parameter
from .._persistence import saved
from .._runtime import row_blocks
from ..base import AtomModel
from ..distributions import Densities
from ._episodes import Episode

_MAX_KEPT_ROWS = 256  # A larger context is kept as its summary.
_SUMMARY_FLOATS = 1024  # What a context row takes on its way through the networks.


class Learner(Protocol):
    """The networks of one method, in standardised units."""

    @property
    def floats_per_row(self) -> int:
        """The floats of memory that one row of `densities` takes."""

    def summary(self, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """Return what the method keeps of context rows: a sum over them."""

    def densities(self, summary: np.ndarray, n: int, X: np.ndarray) -> Densities:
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


@saved("MetaNetworks")
@dataclass(frozen=True, eq=False, repr=False)
class Networks:
    """A trained learner with the units and columns of its data. It never changes."""

    learner: Learner
    max_context: int
    encoder: FeatureEncoder
    target: Target
    feature_names: np.ndarray | None
    atom_model: AtomModel | None = None

    def __repr__(self) -> str:
        return "<trained networks>"

    def __sklearn_clone__(self) -> Self:
        return self

    def condition(self, X: np.ndarray, Y: np.ndarray) -> "TaskModel":
        """Return the model of the task with these standardised context rows."""
        if len(X) > _MAX_KEPT_ROWS:
            return TaskModel(self, len(X), self.summary(X, Y))
        return TaskModel(self, len(X), (X, Y))

    def summary(self, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """Return the learner's summary of any number of rows."""
        first, *others = row_blocks(len(X), X.shape[1] + _SUMMARY_FLOATS)
        parts = (self.learner.summary(X[rows], Y[rows]) for rows in others)
        return sum(parts, self.learner.summary(X[first], Y[first]))


@saved("TaskModel")
@dataclass(frozen=True, eq=False)
class TaskModel:
    """p(y | x) in one task, whose ``context`` is its rows or their summary."""

    networks: Networks
    n_rows: int
    context: tuple[np.ndarray, np.ndarray] | np.ndarray

    @property
    def floats_per_row(self) -> int:
        return self.networks.learner.floats_per_row

    def densities(self, X: np.ndarray) -> Densities:
        networks, context = self.networks, self.context
        summary = networks.summary(*context) if isinstance(context, tuple) else context
        # Past the sizes seen in training, rows sharpen the mean summary but add no
        # weight, so the networks are never asked to extrapolate.
        n = min(self.n_rows, networks.max_context)
        return networks.learner.densities(summary * (n / self.n_rows), n, X)
