"""What a member of the stack is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._data import Folds, Logarithms, Responses, n_out_of_fold, partition
from .._learners import Mixtures
from ..distributions import GaussianMixtures, Support


class Features(NamedTuple):
    """Some rows of x, in the forms that members read."""

    X: np.ndarray  # (rows, encoded columns), standardised
    U: np.ndarray  # The same, unskewed and with far values drawn in.
    raw: np.ndarray  # (rows, columns): the user's numbers, and categories' codes.
    offset: np.ndarray  # (rows,): the user's regressor's prediction of y, or zero.

    def take(self, rows: np.ndarray | slice) -> "Features":
        return Features(*(part[rows] for part in self))


@dataclass(frozen=True)
class Sample:
    """Training rows in random order, with a standardised y in one column."""

    features: Features
    rows: Responses
    support: Support
    splits: Folds | None = None  # Those of the user's cv.
    effort: float = 1.0
    seed: int = 0
    far_tails: float = 1.0  # A factor on the mass kept for errors not yet seen.
    is_light: bool = False  # It is asked for every joint draw, so members are smaller.
    derived: tuple[int, ...] = ()  # Encoded columns that are functions of the others.
    logarithms: Logarithms | None = None  # Of the encoded columns that are positive.

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray | slice) -> "Sample":
        features, responses = self.features.take(rows), self.rows[rows].regrouped()
        return replace(self, features=features, rows=responses, splits=None)

    @property
    def first(self) -> slice:
        """The rows that get out-of-fold predictions."""
        return slice(n_out_of_fold(len(self)))

    @property
    def has_features(self) -> bool:
        return bool(np.ptp(self.features.U, axis=0).any())

    def rng(self) -> np.random.RandomState:
        return np.random.RandomState(self.seed)

    def steps(self, usual: float) -> int:
        """Return the training steps that the effort allows.

        Much longer training overfits, so most of a high effort goes to `repeats`.
        """
        return max(round(min(self.effort, self.effort**0.4) * usual), 4)

    @property
    def repeats(self) -> int:
        """How many times over the costly members are fitted, on other folds."""
        return max(round(self.effort**0.6), 1)

    def folds(self, n_folds: int, n_repeats: int = 1) -> Folds:
        """Return about this many folds: the user's, or random ones of whole groups."""
        n_repeats *= self.repeats
        if self.splits is not None:
            return self.splits * max(n_folds * n_repeats // len(self.splits), 1)
        rng, groups = self.rng(), self.rows.groups
        repeats = (partition(len(self), groups, n_folds, rng) for _ in range(n_repeats))
        return [fold for folds in repeats for fold in folds]


class Prediction(NamedTuple):
    """Whatever a member has to say of some rows, which are on the first axis.

    Out of fold, NaN marks a row that was never held out, and all but the `locations`
    may stop after the sample's first rows.
    """

    locations: np.ndarray | None = None  # (rows, k): averaged into the location.
    log_scales: np.ndarray | None = None  # (rows, k): features of the scale.
    variance: np.ndarray | None = None  # (rows,): the location's, over the noise's.
    draws: np.ndarray | None = None  # (rows, k): features of the tilts.
    mixtures: Mixtures | None = None  # A density of its own, which joins the stack.
    gate: np.ndarray | None = None  # (rows,): a factor on that density's weight.

    @property
    def location(self) -> np.ndarray:
        """The first of the `locations`, (rows,)."""
        assert self.locations is not None
        return self.locations[:, 0]

    def take(self, rows: np.ndarray | slice) -> "Prediction":
        def taken(part: Any) -> Any:
            if isinstance(part, Mixtures):
                return Mixtures(*map(taken, part))
            return None if part is None else part[rows]

        return Prediction(*map(taken, self))


class Fit(NamedTuple):
    """A model, and its predictions of training rows that it did not see.

    The model takes `Features`, and the predictions of those before it by name.
    Unless it `follows_splits` by itself, it is fitted again on each of the user's.
    """

    model: Any
    held_out: Prediction
    follows_splits: bool = False


#: Fits a sample, given the fits of the members before it. None sits the sample out.
Member = Callable[[Sample, dict[str, Fit]], Fit | None]


def densities_of(mixtures: Mixtures, support: Support) -> GaussianMixtures:
    log_weights, means, log_scales = mixtures
    scales = np.exp(log_scales)[..., None]
    return GaussianMixtures(log_weights, means[..., None], scales, support)


def as_mixtures(n_rows: int, *parts: np.ndarray) -> Mixtures:
    """Return log weights, means and log scales that rows may share as `Mixtures`."""
    table = np.empty((3, n_rows, max(part.shape[-1] for part in parts)))
    table[0], table[1], table[2] = parts
    return Mixtures(*table)
