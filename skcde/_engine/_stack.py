"""The density of one column: a mixture of members and tilts.

Besides the members' own densities there are two tilts. The *located* one models
z = (y - m(x)) / s(x), and suits a sharp dependence on x. The *direct* one models y
itself, and suits modes, edges and gaps that stay in place, which an error in m would
blur. Only the located one follows a trend, so the others fade as it moves away. Rows
that are unlike the training rows give some of their weight to the `Far` model.
"""

from dataclasses import dataclass
from math import log

import numpy as np

from .._data import differences
from .._learners import Mixtures
from .._linalg import log_sum_exp
from .._members import densities_of
from .._persistence import saved
from ..distributions import Blend, Densities, Located, Support
from ._ensemble import Ensemble, Summary
from ._far import Far
from ._scale import Scale
from ._tilt import Tilt


def standardised_trees(
    summary: Summary, location: np.ndarray, scale: np.ndarray, support: Support
) -> np.ndarray:
    residuals = differences(summary.per_tree, location[:, None, None], support)
    return residuals / scale[:, None, None]


def disagreement(summary: Summary, location: np.ndarray) -> np.ndarray:
    """Return how far the location is from the forest's, which cannot go wild."""
    return np.abs(location - summary.candidates[:, 1])


def _joined(parts: list[Mixtures], shares: np.ndarray) -> Mixtures:
    """Return several mixtures as one, given their `shares` (rows, parts)."""
    logs, means, log_scales = zip(*parts, strict=True)
    scaled = [
        own + (np.log(share + 1e-200) - log_sum_exp(own))[:, None]
        for own, share in zip(logs, shares.T, strict=True)
    ]
    return Mixtures(*map(np.hstack, (scaled, means, log_scales)))


@saved("Stack")
@dataclass(frozen=True)
class Stack:
    """`weights` are by name: of `tilts`, and of members of the `ensemble`.

    A location whose `disagreement` is well over `tolerance` is not trusted. `spread`
    is a factor on the scale, and on those of the members' Gaussians.
    """

    ensemble: Ensemble
    scale: Scale | None
    tilts: dict[str, Tilt]
    weights: dict[str, float]
    far: Far | None = None
    tolerance: float = np.inf
    spread: float = 1.0

    @property
    def floats_per_row(self) -> int:
        """The floats that a row takes: the tilts' cells, trees and features."""
        cells = sum(tilt.basis.family.floats_per_row for tilt in self.tilts.values())
        members = len(self.ensemble.members)
        columns = len(self.ensemble.compression.gain)
        return cells + 400 * members + columns

    def densities(
        self, X: np.ndarray, raw: np.ndarray, offset: np.ndarray
    ) -> Densities:
        features, predictions, summary = self.ensemble(X, raw, offset)
        support, U, far = self.ensemble.support, features.U, None
        laws: list[Densities] = []
        shares, fading, per_tree = [], np.ones(len(X)), np.empty((len(X), 0, 1))
        if summary is not None and self.scale is not None:
            location = summary.candidates @ self.ensemble.weights
            scale, per_tree = self.scale(U, location, summary), summary.per_tree
            trees = standardised_trees(summary, location, scale, support)
            standard = self.tilts["located"].densities(U, trees)
            laws.append(
                Located(
                    standard, location + summary.shift, self.spread * scale, support
                )
            )
            shares.append(np.full(len(X), self.weights["located"]))
            fading = np.exp(summary.log_stretch) * summary.shift / scale
            fading = np.exp(-np.square(fading))
            if self.far is not None:
                excess = np.maximum(
                    disagreement(summary, location) / self.tolerance - 1, 0
                )
                far = self.far(X, raw, U, location, np.exp(-np.square(excess)))
        if "direct" in self.tilts:
            laws.append(self.tilts["direct"].densities(U, per_tree))
            shares.append(self.weights["direct"] * fading)
        others = []
        for name, (*_, mixtures, gate) in predictions.items():
            if name in self.weights and mixtures is not None:
                wider = mixtures.log_scales + log(self.spread)
                others.append(mixtures._replace(log_scales=wider))
                shares.append(
                    self.weights[name] * fading * (1 if gate is None else gate)
                )
        weights = np.column_stack(shares) / np.sum(shares, axis=0)[:, None]
        if far is not None and summary is not None:
            share, mixtures = far
            others.append(
                mixtures._replace(means=mixtures.means + summary.shift[:, None])
            )
            weights = np.column_stack([weights * share[:, None], 1 - share])
        if others:
            weights, own = np.hsplit(weights, [len(laws)])
            laws.append(densities_of(_joined(others, own), support))
            weights = np.column_stack([weights, own.sum(1)])
        return Blend(laws, weights)
