"""Monotone functions of each column, from which a learner blends its own warp."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from .._persistence import saved

N_RAMPS = 10
_MAX_KNOTS = 33


def _knots(column: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return values of `column` and their mid-ranks in (0, 1), shape (2, knots)."""
    values, which = np.unique(column, return_inverse=True)
    shares = np.bincount(which, weights) / weights.sum()
    knots = np.array([values, np.cumsum(shares) - shares / 2])
    if len(values) > _MAX_KNOTS:
        at = np.searchsorted(
            knots[1], np.sin(np.linspace(0, np.pi / 2, _MAX_KNOTS)) ** 2
        )
        knots = knots[:, np.unique(at.clip(max=len(values) - 1))]
    knots[1] = knots[1].clip(1e-4, 1 - 1e-4)
    return knots


@saved("RankBasis")
@dataclass(frozen=True)
class RankBasis:
    """A column's value, its normal score, and ramps that each climb a run of ranks.

    A column with two values spans 2 whatever their shares, so that a rare category
    is not taken for a distant point. If `is_tapered`, the runs are shorter in the
    tails, where a few rows often follow a law of their own.
    """

    knots: tuple[np.ndarray, ...]
    centers: np.ndarray  # (columns, 1, 2 + ramps)
    gains: np.ndarray  # (columns, 1, 2 + ramps)
    is_tapered: bool = False

    @classmethod
    def of(cls, X: np.ndarray, weights: np.ndarray) -> "RankBasis":
        """Return the basis that is centred and standardised on `X`."""
        knots = tuple(_knots(column, weights) for column in X.T)
        shape = (X.shape[1], 1, 2 + N_RAMPS)
        raw = cls(knots, np.zeros(shape), np.ones(shape), True)
        terms, shares = raw(X), weights / weights.sum()
        centers = (shares @ terms)[:, None]
        terms -= centers
        terms[..., 2:] = terms[..., 2:].mean(2, keepdims=True)
        spreads = np.sqrt(shares @ np.square(terms))
        spreads[raw.is_binary] = np.ptp(terms[raw.is_binary], axis=1) / 2
        gains = np.divide(1, spreads, np.zeros_like(spreads), where=spreads > 1e-9)
        return replace(raw, centers=centers, gains=gains[:, None])

    @cached_property
    def is_binary(self) -> np.ndarray:
        """Whether each column has at most two values."""
        return np.array([knots.shape[1] <= 2 for knots in self.knots], bool)

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.array([values[[0, -1]] for values, _ in self.knots]).T[..., None]

    @cached_property
    def _tables(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The values, and their scores and ranks as one complex number to look up."""
        values, ranks = zip(*self.knots, strict=True)
        runs = [np.arcsin(r**0.5) * 2 / np.pi if self.is_tapered else r for r in ranks]
        return list(values), [
            ndtri(r) + 1j * run for r, run in zip(ranks, runs, strict=True)
        ]

    def __call__(self, X: np.ndarray, n_terms: int | None = None) -> np.ndarray:
        """Return the first `n_terms` terms, or all, shape (columns, rows, terms)."""
        n_ramps = self.gains.shape[2] - 2
        n_terms = n_terms or 2 + n_ramps
        terms, (low, high), X = np.empty((X.shape[1], len(X), n_terms)), self._ends, X.T
        # Beyond the training range a column goes on, but ever more slowly.
        terms[..., 0] = inside = X.clip(low, high)
        if (is_beyond := inside != X).any():
            terms[is_beyond, 0] += np.arcsinh((X - inside)[is_beyond])
        both = np.array([*map(np.interp, X, *self._tables)]).reshape(X.shape)
        terms[..., 1] = both.real
        steps = n_ramps * both.imag[..., None]
        terms[..., 2:] = (steps - np.arange(n_terms - 2)).clip(0, 1)
        terms -= self.centers[..., :n_terms]
        terms *= self.gains[..., :n_terms]
        return terms
