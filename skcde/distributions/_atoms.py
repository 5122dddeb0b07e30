"""Values with a probability of their own: zeros, caps and other heaps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._densities import Densities, Rule
from ._gaussian_mixtures import GaussianMixtures
from ._kind import Kind
from ._level_sets import Intervals, LevelSets
from ._mixture import Mixture, choose_parts, log_total, mixed
from ._steps import Discretised, StepLevelSets, likeliest_knot
from ._transformed import Transformed, Units


class WithAtoms(Densities):
    """A mixture of the sorted `atoms` and of `rest`, with `masses` (rows, atoms + 1).

    At an atom, `logpdf` is the log of its probability.
    """

    def __init__(self, rest: Densities, atoms: np.ndarray, masses: np.ndarray) -> None:
        self.rest, self.atoms, self.masses = rest, atoms, masses
        self.support, self.steps = rest.support, rest.steps
        self._own, self._share = masses[:, :-1], masses[:, -1:]
        with np.errstate(divide="ignore"):
            self._log_share = np.log(self._share)

    @classmethod
    def with_totals(
        cls, rest: Densities, atoms: np.ndarray, totals: np.ndarray
    ) -> "WithAtoms":
        """Return the densities whose atoms have these probabilities in all.

        Where `rest` has a step on an atom, that step supplies a part of it.
        """
        overlap = rest.pmf(atoms[None])
        share = totals[:, -1:] / np.maximum(1 - overlap.sum(1, keepdims=True), 1e-12)
        masses = np.hstack([(totals[:, :-1] - share * overlap).clip(0), share])
        return cls(rest, atoms, masses / masses.sum(1, keepdims=True))

    @classmethod
    def on_steps(cls, law: Densities, atoms: np.ndarray) -> Densities:
        """Return the same law, with some of its steps counted as `atoms`."""
        k = len(atoms)
        return cls(law, atoms, np.eye(k + 1)[[k] * len(law)]) if k else law

    @classmethod
    def merged(cls, parts: Sequence[Any], weights: np.ndarray) -> "WithAtoms":
        joint = np.stack([part.masses for part in parts], -1) * weights[:, None]
        shares = joint[:, -1] / joint[:, -1].sum(1, keepdims=True)
        rest = mixed([part.rest for part in parts], shares)
        return WithAtoms(rest, parts[0].atoms, joint.sum(-1))

    def __len__(self) -> int:
        return len(self.masses)

    def tabulated(self) -> "WithAtoms":
        return type(self)(self.rest.tabulated(), self.atoms, self.masses)

    def _on_steps(self, y: np.ndarray) -> np.ndarray:
        """Return `y` with a last axis for the atoms, and rid of rounding error."""
        if self.steps is not None:
            y = np.where(self.steps.holds(y), self.steps.nearest(y), y)
        return y[..., None]

    def _total(self, counts: np.ndarray) -> np.ndarray:
        """Return the mass (rows, k) of the atoms for which `counts` is true."""
        return (counts * self._own[:, None]).sum(-1)

    def _log_total(self, counts: np.ndarray, rest: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return log_total([np.log(self._total(counts)), self._log_share + rest])

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        logs, y = self.rest.logpdf(Y), np.nan_to_num(Y, posinf=1e300, neginf=-1e300)
        if self.steps is None:
            is_at = self.support.wrap(y) == self.atoms
            return self._log_total(is_at, np.where(is_at.any(-1), -np.inf, logs))
        is_at = self.support.wrap(self.steps.nearest(y)) == self.atoms
        return self._log_total(is_at, logs + is_at.any(-1) * np.log(self.steps.size))

    def pmf(self, y: np.ndarray) -> np.ndarray:
        own = self._total(self._on_steps(y) == self.atoms)
        return own + self._share * self.rest.pmf(y)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        own = self._total(self.atoms <= self._on_steps(y))
        return own + self._share * self.rest.cdf(y)

    def logsf(self, y: np.ndarray) -> np.ndarray:
        return self._log_total(self.atoms > self._on_steps(y), self.rest.logsf(y))

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        first, last = self._on_steps(low), self._on_steps(high)
        within = (first <= self.atoms) & (self.atoms <= last)
        return self._log_total(within, self.rest.log_mass(low, high))

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        through = self.cdf(self.atoms[None])[:, None]
        is_past = levels[..., None] > through + 1e-13
        is_at = ~is_past & (levels[..., None] > through - self._own[:, None])
        others = ((levels - self._total(is_past)) / self._share).clip(1e-15, 1 - 1e-15)
        y = self.rest.quantile(np.where(is_at.any(-1), 0.5, others))
        return np.where(is_at.any(-1), self.atoms[is_at.argmax(-1)], y)

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        chosen, fresh = choose_parts(self.masses, uniforms)
        atoms = np.append(self.atoms, np.nan)[chosen][..., None]
        return np.where(np.isnan(atoms), self.rest.draw(fresh), atoms)

    def _tiled(self) -> np.ndarray:
        return np.tile(self.atoms, (len(self), 1))

    def knots(self) -> np.ndarray:
        return np.sort(np.hstack([self.rest.knots(), self._tiled()]), axis=1)

    def _with_atoms(self, points: np.ndarray, weights: np.ndarray) -> Rule:
        points = np.hstack([points, self._tiled()[..., None]])
        return points, np.hstack([self._share * weights, self._own])

    def quadrature(self) -> Rule:
        return self._with_atoms(*self.rest.quadrature())

    def quick_rule(self) -> Rule | None:
        rule = self.rest.quick_rule()
        return rule and self._with_atoms(*rule)

    def _per_step(self) -> "WithAtoms":
        return _PerStep(self.rest, self.atoms, self.masses)

    def mode(self) -> np.ndarray:
        if self.steps is None:
            return self.atoms[self._own.argmax(1), None]
        return likeliest_knot(self._per_step())

    def level_sets(self) -> LevelSets:
        if self.steps is None:
            return AtomLevelSets(self)
        return StepLevelSets(self._per_step())


def retyped(law: Densities, kind: Kind) -> Densities:
    """Return `law` with any atoms that `kind` does not have as ordinary steps."""
    if not isinstance(law, WithAtoms) or np.isin(law.atoms, kind.atoms).all():
        return law
    assert isinstance(law.rest, Discretised) and kind.steps is not None
    is_own, masses = np.isin(law.atoms, kind.atoms), law.masses
    peaks, support = masses[:, :-1][:, ~is_own] + 1e-300, kind.latent_support
    inside = GaussianMixtures(
        np.log(peaks), law.atoms[~is_own, None], np.array(kind.steps.size / 20), support
    )
    shares = np.column_stack([peaks.sum(1), masses[:, -1]])
    total = shares.sum(1, keepdims=True)
    parts = [Transformed(inside, Units.identity(1), support), law.rest.latent]
    rest = Discretised(Mixture(parts, shares / total), kind.steps, kind.support)
    if not is_own.any():
        return rest
    return WithAtoms(rest, kind.atoms, np.hstack([masses[:, :-1][:, is_own], total]))


class _PerStep(WithAtoms):
    """The same, with an atom's probability spread over its step as the others' are."""

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        assert self.steps is not None
        is_at = (self.support.wrap(self.steps.nearest(Y)) == self.atoms).any(-1)
        return super().logpdf(Y) - is_at * np.log(self.steps.size)


class AtomLevelSets(LevelSets):
    """An atom takes no length, so it ranks above all continuous values."""

    densities: WithAtoms

    def __init__(self, densities: WithAtoms) -> None:
        super().__init__(densities)
        self._rest = densities.rest.level_sets()
        own, self._share = densities.masses[:, :-1], densities.masses[:, -1]
        smaller = (own[:, None] * (own[:, None] <= own[..., None])).sum(-1)
        self._own, self._through = own, self._share[:, None] + smaller

    def _at_atoms(
        self, y: np.ndarray, own: np.ndarray, other: np.ndarray
    ) -> np.ndarray:
        is_at = self.densities.support.wrap(y[:, None]) == self.densities.atoms
        return np.where(is_at.any(1), (own * is_at).sum(1), other)

    def mass_below(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rest = self._share * self._rest.mass_below(y)[0]
        less = self._at_atoms(y, self._through - self._own, rest)
        return less, self._at_atoms(y, self._through, rest)

    def conformity(self, y: np.ndarray) -> np.ndarray:
        rest = np.log(self._share) + self._rest.conformity(y)
        return self._at_atoms(y, np.log(self._through), rest)

    def _joined(self, intervals: Intervals, chosen: np.ndarray) -> Intervals:
        """Add the `chosen` atoms (rows, atoms) that no interval holds, as points."""
        (row, ends), atoms = intervals, self.densities.atoms
        held, which = np.nonzero((ends[:, :1] <= atoms) & (atoms <= ends[:, 1:]))
        chosen[row[held], which] = False
        added, which = np.nonzero(chosen)
        row = np.append(row, added)
        ends = np.vstack([ends, atoms[which, None] * [1, 1]])
        order = np.lexsort((ends[:, 0], row))
        return Intervals(row[order], ends[order])

    def conforming(self, thresholds: np.ndarray) -> Intervals:
        rest = self._rest.conforming(np.minimum(thresholds - np.log(self._share), 1.0))
        return self._joined(rest, np.log(self._through) >= thresholds[:, None] - 1e-9)

    def highest(self, coverage: np.ndarray) -> Intervals:
        rest = self._rest.highest((1 - (1 - coverage) / self._share).clip(0))
        return self._joined(rest, self._through > 1 - coverage[:, None])
