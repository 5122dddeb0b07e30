"""Densities whose probability integral transform is uniform (Kuleshov et al. 2018).

With z = ndtri(F(y)), a calibrated model gives standard normal scores z. If they follow
another law G, then G(z) is the cdf that it should have had. On the scale of z, a model
that is many times too narrow needs only a wider normal.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from .._persistence import saved
from ._atoms import WithAtoms, retyped
from ._densities import Densities
from ._distribution import Distribution
from ._gaussian_mixtures import GaussianMixtures
from ._kind import Kind
from ._normal_scores import NormalScores, log_normal
from ._rows import KNOT_FLOATS, Certain, ConditionalModel
from ._steps import Discretised
from ._support import Support

#: The scores up to which a model's own shape may be kept: its tails too, or its body.
SURE = 4.0, 1.7
_FARTHEST = 1e4  # Scores are clipped here.
_LEVELS = ndtr(np.linspace(-6, 6, 97))[None]  # The quantiles that are knots.


def _score(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Return the normal score between two log masses, by the lesser of them."""
    return np.sign(above - below) * ndtri_exp(np.minimum(below, above).clip(max=0))


class Scored:
    """The scores of a law whose atoms part its other values into *runs*."""

    def __init__(self, law: Densities, sure: float) -> None:
        self.atoms, masses = np.empty(0), np.ones((len(law), 1))
        if isinstance(law, WithAtoms):
            self.atoms, masses, law = law.atoms, law.masses, law.rest
        self.rest = NormalScores(law, sure)
        self.log_share = np.log(masses[:, -1:] + 1e-300)
        own = np.pad(masses[:, :-1] + 1e-300, [(0, 0), (1, 1)])
        with np.errstate(divide="ignore"):  # The atoms' mass on either side of a run.
            self._below = np.log(own.cumsum(1)[:, :-1])
            self._above = np.log(own[:, ::-1].cumsum(1)[:, -2::-1])

    def _beside(self, runs: np.ndarray) -> list[np.ndarray]:
        return [np.take_along_axis(a, runs, 1) for a in (self._below, self._above)]

    def in_runs(self, z: np.ndarray, runs: np.ndarray) -> np.ndarray:
        """Return the whole law's scores, given those of its continuous part."""
        if not len(self.atoms):
            return z
        below, above = self._beside(runs)
        return _score(
            np.logaddexp(below, self.log_share + log_ndtr(z)),
            np.logaddexp(above, self.log_share + log_ndtr(-z)),
        )

    def __call__(self, y: np.ndarray, side: Any = "right") -> np.ndarray:
        """Return those of the mass up to `y`, or on the "left" of it."""
        return self.in_runs(self.rest(y), np.searchsorted(self.atoms, y, side))

    def with_log_slopes(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, logs = self.rest.with_log_slopes(y)
        z = self.in_runs(own, np.searchsorted(self.atoms, y))
        return z, logs + (log_normal(own) - log_normal(z)) + self.log_share

    def values(self, z: np.ndarray, runs: np.ndarray) -> np.ndarray:
        if len(self.atoms):
            parts = zip((log_ndtr(z), log_ndtr(-z)), self._beside(runs), strict=True)
            left = (a + np.log(-np.expm1((b - a).clip(max=-1e-15))) for a, b in parts)
            z = _score(*(logs - self.log_share for logs in left))
        return self.rest.values(z)


class Recalibrated(Densities):
    """The continuous part of `inner`, once its scores have the law `scores`."""

    def __init__(self, inner: Densities, scores: GaussianMixtures, sure: float) -> None:
        self.scored = Scored(inner, sure)
        self.scores = scores
        self.support = inner.support
        atoms, far = self.scored.atoms[None], np.full((len(inner), 1), np.inf)
        self._starts, self._stops = -far, far  # The scores at the runs' ends.
        if atoms.size:
            self._starts = np.hstack([-far, self.scored(atoms)])
            self._stops = np.hstack([self.scored(atoms, "left"), far])
        self._runs = np.exp(self._log_between(self._starts, self._stops)) + 1e-300
        self._share = self._runs.sum(1, keepdims=True)

    def __len__(self) -> int:
        return len(self._share)

    def _log_between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        low, high = np.broadcast_arrays(low, high)
        a, b = (z.clip(-_FARTHEST, _FARTHEST).reshape(1, -1) for z in (low, high))
        logs = self.scores.log_mass(a, np.maximum(a, b)).reshape(low.shape)
        return np.where(high > low, logs, -np.inf)

    @cached_property
    def masses(self) -> np.ndarray:
        """Those of the atoms and of the rest, as `WithAtoms` takes them."""
        logs = self._log_between(self._stops[:, :-1], self._starts[:, 1:])
        return np.hstack([np.exp(logs) + 1e-300, self._share])

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        z, logs = self.scored.with_log_slopes(self.support.wrap(Y)[..., 0])
        heights = self.scores.logpdf(z.reshape(1, -1, 1)).reshape(z.shape)
        return logs + heights - np.log(self._share)

    def _log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return the log mass between two scores."""
        runs = zip(self._starts.T[..., None], self._stops.T[..., None], strict=True)
        each = [self._log_between(low.clip(a), high.clip(max=b)) for a, b in runs]
        return np.logaddexp.reduce(each) - np.log(self._share)

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return self._log_mass(self.scored(low), self.scored(high))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self._log_mass(np.full((1, 1), -np.inf), self.scored(y)))

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y = np.nan_to_num(y)
        return self.cdf(y), np.exp(self.logpdf(y[..., None]))

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        if not len(self.scored.atoms):
            z = self.scores.quantile(levels.reshape(1, -1)).reshape(levels.shape)
            return self.scored.rest.values(z)
        levels = levels * self._share
        is_past = levels[..., None] > self._runs.cumsum(1)[:, None, :-1]
        levels = levels + (is_past * self.masses[:, None, :-1]).sum(2)
        z = self.scores.quantile(levels.clip(1e-300, 1 - 1e-16).reshape(1, -1))
        return self.scored.values(z.reshape(levels.shape), is_past.sum(2))

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        return self.quantile(uniforms[..., 0].clip(1e-15, 1 - 1e-15))[..., None]

    @cached_property
    def _knots(self) -> np.ndarray:
        own = self.quantile(_LEVELS)
        others = self.scored.rest.law.knots().clip(own[:, :1], own[:, -1:])
        return np.sort(np.hstack([own, others]), axis=1)

    def knots(self) -> np.ndarray:
        return self._knots


def _latent(law: Densities, kind: Kind) -> Densities:
    """Return the continuous y that a law on steps rounds, its atoms included."""
    law = retyped(law, replace(kind, atoms=kind.atoms[:0]))
    assert isinstance(law, Discretised)
    return law.latent


def normal_scores(y: np.ndarray, distribution: Distribution) -> np.ndarray:
    """Return a table (rows, len(SURE), 3) for the values `y` (rows, 1).

    It has the scores of the mass below y and up to it, and if equal their log slope.
    """
    kind = distribution._kind

    def table(law: Densities, y: np.ndarray, sure: float) -> np.ndarray:
        if kind.steps is not None:
            edges = np.hstack(kind.steps.edges(y, y))
            return np.hstack([Scored(_latent(law, kind), sure)(edges), 0 * y])
        scored = Scored(law, sure)
        (z, slope), is_atom = scored.with_log_slopes(y), np.isin(y, kind.atoms)
        ends = np.hstack([scored(y, "left"), scored(y)]) if is_atom.any() else z
        return np.hstack(
            [np.where(is_atom, ends, z * [1, 1]), np.where(is_atom, 0, slope)]
        )

    return distribution._rows.collect(
        (len(SURE), 3),
        lambda law, y: np.stack([table(law, y, sure) for sure in SURE], 1),
        kind.support.wrap(kind.snapped(y)),
        floats_per_row=KNOT_FLOATS,
    )


@saved("Recalibration")
@dataclass(frozen=True)
class Recalibration:
    """The scores' law (3, components): log weights, means and scales."""

    scores: np.ndarray
    sure: float

    def __call__(self, distribution: Distribution) -> Distribution:
        kind = distribution._kind
        rows = distribution._rows.wrapped(
            lambda m: m if isinstance(m, Certain) else RecalibratedModel(m, self, kind)
        )
        return Distribution(rows, kind)

    def of(self, law: Densities) -> Recalibrated:
        logs, means, scales = self.scores[:, None]
        arrays = logs, means[..., None], scales[..., None]
        return Recalibrated(
            law, GaussianMixtures(*arrays, Support.unbounded(1)), self.sure
        )


@saved("RecalibratedModel")
@dataclass(frozen=True)
class RecalibratedModel:
    model: ConditionalModel
    recalibration: Recalibration
    kind: Kind

    @property
    def floats_per_row(self) -> int:
        return self.model.floats_per_row + KNOT_FLOATS

    def densities(self, *inputs: np.ndarray) -> Densities:
        law, kind = self.model.densities(*inputs), self.kind
        if kind.steps is None:
            rest = self.recalibration.of(law)
            return WithAtoms(rest, kind.atoms, rest.masses) if len(kind.atoms) else rest
        latent = self.recalibration.of(_latent(law, kind))
        return WithAtoms.on_steps(
            Discretised(latent, kind.steps, law.support), kind.atoms
        )
