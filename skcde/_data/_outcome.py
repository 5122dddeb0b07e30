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
    constant_columns,
)
from ._scaling import FARTHEST, bulk_units, quantiles, standard_units

# A bound this many deviations away is never met, and folding at it would cost digits.
_OUT_OF_REACH = 1e6
# Nats per row by which a normal law must fit log y better than y, for y to be warped.
# A log-normal law reaches it at sigma = 0.6, and a half-normal one never does.
_GAIN_OF_A_WARP = 0.25
_HIDDEN_TAIL = 0.2  # The share of censored rows from which y is warped regardless.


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


def _log_warp(
    y: np.ndarray,
    weights: np.ndarray,
    latent: Support,
    steps: Steps | None,
    open_share: float,
) -> LogWarp | None:
    """Return a warp from y's one finite bound, if log y is much the more normal.

    If a large `open_share` of the rows is censored, the tail that would tell is hidden,
    and the log is taken as usual for times.
    """
    low, high = latent.low[0], latent.high[0]
    if np.isfinite(low) == np.isfinite(high) or np.abs(y).max() > 1e100:
        return None
    sign, bound = (1.0, low) if np.isfinite(low) else (-1.0, high)
    sizes = sign * (y - bound)
    inside = sizes > 0
    if inside.sum() < 8 or inside.mean() < 0.1:
        return None
    levels = np.arange(0.01, 1, 0.02).tolist()
    typical = quantiles(sizes[inside], levels, weights[inside])
    logs = np.log(typical / typical[-1])
    spread = logs.std()
    if spread < 0.01 or typical[-1] < 1e-100:
        return None
    gain = np.log(np.exp(logs).std() / spread) - logs.mean()
    if gain < _GAIN_OF_A_WARP and open_share < _HIDDEN_TAIL:
        return None
    if steps is not None:
        start = steps.size / 2
    elif inside.all():
        start = max(sizes.min(), typical[0] * np.exp(-2 * spread)) / np.exp(spread)
    else:
        start = typical[2]
    # Mass beyond the data must not be exponentiated, or the mean would be all tail.
    stop = min(sizes.max(), typical[-1] * np.exp(3 * spread))
    stop = max(stop * np.exp(0.6 * min(spread, 20)), start)
    return LogWarp(sign, bound, start, stop, Units.identity(1))


def fit_outcome(
    low: np.ndarray,
    high: np.ndarray,
    weights: np.ndarray,
    kind: tuple[Support, Steps | None, np.ndarray],
    names: list[str] | None,
    *,
    warp: bool,
    bulk: bool,
) -> Outcome:
    """Return the outcome whose units suit the rows that are at no atom.

    With `warp`, a y that spans decades is seen on a log scale. With `bulk`, the unit is
    the spread of the middle of y where that is below its standard deviation.
    """
    support, steps, atoms = kind
    Y, levels = typical_points(low, high, support), np.empty(0)
    if steps is None and len(atoms) > 1 and np.isin([low, high], atoms).all():
        levels, atoms = atoms, levels
    if len(atoms):
        wrapped = support.wrap(low)[:, 0], support.wrap(high)[:, 0]
        rows = atom_positions(*wrapped, atoms, steps) == len(atoms)
        Y, weights = Y[rows], weights[rows]
        if len(np.unique(Y)) < 2:
            raise ValueError(
                f"y is constant apart from atoms={atoms.tolist()}, so the rest has no "
                "density. Declare its resolution instead, or use a classifier."
            )
    if support.periodic.any():
        Y = support.wrap(Y, support.circular_mean(Y, weights / weights.sum()))
    latent = latent_support(support, steps, atoms)
    units_of = bulk_units if bulk else standard_units
    is_warpable = warp and Y.shape[1] == 1 and not constant_columns(Y)[0]
    is_open = np.isinf(np.minimum(high, support.high) - np.maximum(low, support.low))
    log = None
    if is_warpable:
        log = _log_warp(Y[:, 0], weights, latent, steps, is_open.mean())
    transform = (
        units_of(Y, weights)
        if log is None
        else log.with_units(units_of(log.standardise(Y), weights))
    )
    return Outcome(support, transform, names, steps, atoms, levels, 1 / (len(Y) + 1))
