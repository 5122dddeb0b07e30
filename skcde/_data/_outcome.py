"""What kind of thing y is: the map into a model's units, and the way back out."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._persistence import saved
from ..distributions import (
    Densities,
    Discretised,
    Kind,
    LogWarp,
    ScoreWarp,
    Steps,
    Support,
    Transformed,
    Units,
    WithAtoms,
)
from ._scaling import FARTHEST

# A bound this many deviations away is never met, and folding at it would cost digits.
_OUT_OF_REACH = 1e6


@saved("Target")
@dataclass(frozen=True)
class Outcome:
    """y's declared `support`, `steps` and `atoms`, all in the user's units.

    A model sees a continuous *latent* y, through `transform`. A recorded value is the
    step that the latent one falls in, unless the row is at an atom. If y takes
    only some uneven `levels`, it is the nearest of those, or with the chance `unseen`
    the latent value itself. To the user, levels are atoms, and so are the steps that
    are `heaps`. Several columns have their steps and atoms in `each`, and are modelled
    one at a time.
    """

    support: Support
    transform: Units | LogWarp | ScoreWarp
    names: list[str] | None = None
    steps: Steps | None = None
    atoms: np.ndarray = field(default_factory=lambda: np.empty(0))
    levels: Any = ()
    unseen: float = 0.0
    each: tuple[tuple[Steps | None, np.ndarray], ...] = ()
    heaps: Any = ()

    @property
    def kind(self) -> Kind:
        """What a `Distribution` is told of y."""
        atoms = np.r_[self.atoms, self.levels, self.heaps]
        return Kind(self.support, self.names, self.steps, atoms, self.each)

    @cached_property
    def latent_support(self) -> Support:
        return latent_support(self.support, self.steps, self.atoms)

    @cached_property
    def model_support(self) -> Support:
        """The support in a model's units."""
        latent = self.latent_support
        ends = np.array([latent.low, latent.high])
        inner = self.transform.standardise(ends)
        is_far = (np.abs(inner) > _OUT_OF_REACH) & ~latent.periodic
        low, high = np.where(is_far, [[-np.inf], [np.inf]], inner)
        return Support(low, high, latent.periodic)

    @cached_property
    def _level_edges(self) -> np.ndarray:
        middles = self.levels[1:] / 2 + self.levels[:-1] / 2
        return np.r_[
            2 * self.levels[0] - middles[0], middles, 2 * self.levels[-1] - middles[-1]
        ]

    def to_model(self, Y: np.ndarray) -> np.ndarray:
        """Return values (rows, columns) in a model's units, and inside its support.

        Angles come within half a turn of their mean, so a cluster on the seam is in
        one piece and may reach beyond the support.
        """
        latent = self.latent_support
        if latent.periodic.any():
            Y = latent.wrap(Y, self.transform.restore(np.zeros(Y.shape[1])))
        Y = np.where(latent.periodic, Y, np.clip(Y, latent.low, latent.high))
        return self.transform.standardise(Y).clip(-FARTHEST, FARTHEST)

    def unwarped(self, z: np.ndarray) -> np.ndarray:
        """Return one column's values in a model's units on y's own, linear scale."""
        if isinstance(self.transform, Units):
            return z
        low, middle, high = self.transform.restore(np.array([[-1.0], [0], [1]]))
        y = self.transform.restore(z[..., None])[..., 0]
        return (y - middle) / (high - low)

    def bounds(
        self, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a point of each recorded value, and its bounds, in a model's units."""
        point = self.to_model(typical_points(low, high, self.support))
        if len(self.levels):
            edges = self._level_edges
            at = np.searchsorted(edges[1:-1], low)
            return point, self.to_model(edges[at]), self.to_model(edges[at + 1])
        if self.steps is None and low is high:
            return point, point, point
        if self.support.periodic.any() and self.steps is not None:
            half = self.steps.size / 2 / np.ptp(self.transform.restore(np.eye(2, 1)))
            return point, point - half, point + half
        if self.steps is not None:
            low, high = self.steps.edges(low, high)
        inner = self.model_support
        low, high = (
            np.where(np.isinf(bound), end, self.to_model(np.nan_to_num(bound)))
            for bound, end in ((low, inner.low), (high, inner.high))
        )
        return point, low, high

    def encoding_targets(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return what categories are encoded by: y, and whether it is at an atom."""
        Y = self.to_model(typical_points(low, high, self.support))
        if not len(self.atoms):
            return Y
        return np.column_stack([Y, self.atom_of(low, high) < len(self.atoms)])

    def atom_of(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return each row's position in `atoms`, or their number if it is at none."""
        low, high = (self.support.wrap(end)[:, 0] for end in (low, high))
        return atom_positions(low, high, self.atoms, self.steps)

    def wrap(self, densities: Densities, masses: np.ndarray | None = None) -> Densities:
        """Return a model's densities as those of y as it is recorded.

        `masses` (rows, atoms + 1) are the probabilities of the atoms, and of none.
        """
        law: Densities = Transformed(densities, self.transform, self.latent_support)
        if len(self.levels):
            below = law.cdf(self._level_edges[None, 1:-1])
            masses = np.diff(below, prepend=0, append=1).clip(1e-300)
            rest = np.full((len(masses), 1), self.unseen)
            return WithAtoms(law, self.levels, np.hstack([masses * (1 - rest), rest]))
        if self.steps is not None:
            law = Discretised(law, self.steps, self.support)
            law = WithAtoms.on_steps(law, self.heaps)
        return law if masses is None else WithAtoms.with_totals(law, self.atoms, masses)


def atom_positions(
    low: np.ndarray, high: np.ndarray, atoms: np.ndarray, steps: Steps | None
) -> np.ndarray:
    y = low if steps is None else steps.nearest(low)
    is_at = (y[:, None] == atoms) & (low == high)[:, None]
    return np.column_stack([is_at, np.ones(len(y), bool)]).argmax(1)


def typical_points(low: np.ndarray, high: np.ndarray, support: Support) -> np.ndarray:
    """Return exact values as they are, an interval's middle, or its one finite end."""
    if low is high:
        return low
    is_exact = low == high
    first, last = np.maximum(low, support.low), np.minimum(high, support.high)
    first = np.nan_to_num(np.where(np.isinf(first), last, first))
    middle = first / 2 + np.where(np.isinf(last), first, last) / 2
    return np.where(is_exact | (np.isinf(high) & np.isfinite(low)), low, middle)


def latent_support(support: Support, steps: Steps | None, atoms: np.ndarray) -> Support:
    """Return the range of the steps in `support`, less those at its ends with atoms."""
    latent = Kind(support, steps=steps).latent_support
    if steps is None or support.periodic[0]:
        return latent
    low, high = latent.low, latent.high
    while np.isin(steps.nearest(low + steps.size / 2), atoms):
        low = low + steps.size
    while np.isin(steps.nearest(high - steps.size / 2), atoms):
        high = high - steps.size
    return Support(low, high, support.periodic)
