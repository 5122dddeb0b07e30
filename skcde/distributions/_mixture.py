"""Mixtures of any densities."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
from scipy.special import softmax

from ._densities import Densities, box_around, correlations_of
from ._support import Support


def log_total(terms: Iterable[np.ndarray]) -> np.ndarray:
    """Return the log of the sum of the exponentials of `terms`, which may be -inf."""
    first, *others = terms
    if not others:
        return first
    top = np.maximum(reduce(np.maximum, others, first), -1e300)
    parts = (np.exp(np.maximum(term - top, -700.0)) for term in (first, *others))
    return np.where(top > -1e300, top + np.log(reduce(np.add, parts)), -np.inf)


def mixed(parts: Sequence[Densities], weights: np.ndarray) -> Densities:
    """Return the mixture of `parts`, which have the same steps and atoms, if any."""
    weights = np.array(weights, ndmin=2)
    merged = parts[0].merged(parts, weights)
    return Mixture(parts, weights) if merged is None else merged


def choose_parts(weights: np.ndarray, uniforms: np.ndarray) -> tuple[np.ndarray, ...]:
    """Choose by `weights` (rows, parts) with the first uniform, and stretch its rest.

    Returns the choices (rows, k), and the uniforms that are left for the chosen part.
    """
    n, ends = max(len(weights), len(uniforms)), np.cumsum(weights, axis=1)
    first = uniforms[..., 0] * ends[:, -1:]
    chosen = (first[..., None] >= ends[:, None, :-1]).sum(2)
    share, end = (np.take_along_axis(a, chosen, 1) for a in (weights, ends))
    fresh = np.broadcast_to(uniforms, (n, *uniforms.shape[1:])).copy()
    rest = 1 - (end - first) / np.maximum(share, 1e-300)
    fresh[..., 0] = rest.clip(1e-15, 1 - 1e-15)
    return chosen, fresh


class Mixture(Densities):
    """Continuous `parts` of the same rows, under `weights` (parts,) or (rows, parts).

    The weights sum to 1, and may be 0.
    """

    def __init__(self, parts: Sequence[Densities], weights: np.ndarray) -> None:
        self.parts, self.weights = parts, np.array(weights, ndmin=2)
        self._shares = list(self.weights.T[..., None])
        self.support = Support.around(part.support for part in parts)

    def __len__(self) -> int:
        return len(self.parts[0])

    def _sum(self, terms: Iterable[np.ndarray]) -> np.ndarray:
        return reduce(np.add, map(np.multiply, self._shares, terms))

    def _log_sum(self, terms: Iterable[np.ndarray]) -> np.ndarray:
        with np.errstate(divide="ignore"):
            pairs = zip(np.log(self.weights.T[..., None]), terms, strict=True)
        return log_total(log_weight + term for log_weight, term in pairs)

    def tabulated(self) -> "Mixture":
        return Mixture([part.tabulated() for part in self.parts], self.weights)

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        return self._log_sum(part.logpdf(Y) for part in self.parts)

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return self._log_sum(part.log_mass(low, high) for part in self.parts)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._sum(part.cdf(y) for part in self.parts)

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        masses, heights = zip(*(p.cdf_and_pdf(y) for p in self.parts), strict=True)
        return self._sum(masses), self._sum(heights)

    def bracket(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first guess is the heaviest part's."""
        lows, highs, guesses = zip(*(p.bounds(levels) for p in self.parts), strict=True)
        guess, heaviest = guesses[0], self.weights.argmax(1)[:, None]
        for index, own in enumerate(guesses[1:], 1):
            guess = np.where(heaviest == index, own, guess)
        return reduce(np.minimum, lows), reduce(np.maximum, highs), guess

    bounds = bracket

    def knots(self) -> np.ndarray:
        return np.sort(np.hstack([part.knots() for part in self.parts]), axis=1)

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        points, masses = zip(*(part.quadrature() for part in self.parts), strict=True)
        pairs = zip(self.weights.T[..., None], masses, strict=True)
        return np.hstack(points), np.hstack([weight * mass for weight, mass in pairs])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        if self.support.periodic.any():
            return super().moments()
        each = [part.moments() for part in self.parts]
        mean = self._sum(own for own, _ in each)
        return mean, self._sum(var + np.square(own - mean) for own, var in each)

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        chosen, fresh = choose_parts(self.weights, uniforms)
        draws = self.parts[0].draw(fresh)
        for index, part in enumerate(self.parts[1:], 1):
            if (chosen == index).any():
                draws = np.where(chosen[..., None] == index, part.draw(fresh), draws)
        return draws

    def correlations(self) -> np.ndarray:
        if self.support.periodic.any():
            return super().correlations()
        each, total = [part.moments() for part in self.parts], np.zeros(1)
        mean = self._sum(own for own, _ in each)
        for part, weight, (own, variance) in zip(
            self.parts, self.weights.T, each, strict=True
        ):
            roots, gaps = np.sqrt(variance)[:, None], (own - mean)[:, None]
            squares = part.correlations() * roots * roots.mT + gaps * gaps.mT
            total = total + weight[:, None, None] * squares
        return correlations_of(total)

    def log_box(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        terms = (part.log_box(low, high)[:, None] for part in self.parts)
        return self._log_sum(terms)[:, 0]

    def conditional(self, kept: list[int], values: np.ndarray) -> Densities:
        weights = self.weights
        if not np.isnan(values).all():
            logs = [part.log_box(*box_around(values)) for part in self.parts]
            with np.errstate(divide="ignore"):
                weights = softmax(np.log(weights) + np.transpose(logs), axis=1)
        return mixed([part.conditional(kept, values) for part in self.parts], weights)
