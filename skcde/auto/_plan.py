"""Which learners a table gets, and how much work each does.

The figures were chosen on the tuning tables that doc/auto.rst describes, cut to 37,
750 and 3,750 rows. Those for larger tables were set by judgement.
"""

from dataclasses import dataclass

import numpy as np

from .._data import Folds, partition
from .._learners import (
    MixtureHead,
    NetworkEnsemble,
    ProcessEnsemble,
    fit_networks,
    fit_processes,
)
from ..residual import Responses

MIN_ROWS = 15  # For any learner.
_MIN_NETWORK_ROWS = 120  # Also for a projection in the kernel.
_MANY_ROWS = 1500  # From here a projection no longer overfits.
_VERY_MANY_ROWS = 50_000  # From here the networks are fewer and wider.
_MAX_PROCESS_ROWS = 20_000
_MAX_COLUMNS = 600
_RANK = 8
_MIN_WARP_EFFORT = 0.2  # With less, the kernel that judges warps is hardly trained.


@dataclass(frozen=True)
class Plan:
    """The training rows of the learners, and the folds of the user's cv if any."""

    X: np.ndarray
    rows: Responses
    splits: Folds | None
    effort: float

    @property
    def _has_learners(self) -> bool:
        n, d = self.X.shape
        return (
            n >= MIN_ROWS and d <= _MAX_COLUMNS and bool(np.ptp(self.X, axis=0).any())
        )

    @property
    def ranks(self) -> tuple[int, ...]:
        """The rank of each Gaussian process's projection."""
        n, rows = len(self.X), self.rows
        is_open = np.isinf(rows.high - rows.low).any()
        if not self._has_learners or is_open or n > _MAX_PROCESS_ROWS:
            return ()
        if n < _MIN_NETWORK_ROWS or self.X.shape[1] == 1:
            return (0,)
        return (_RANK, 0) if n < _MANY_ROWS else (_RANK,)

    @property
    def has_networks(self) -> bool:
        return self._has_learners and len(self.X) >= _MIN_NETWORK_ROWS

    @property
    def may_warp(self) -> bool:
        is_closed = np.isfinite(self.rows.high - self.rows.low).all()
        return self._has_learners and is_closed and self.effort >= _MIN_WARP_EFFORT

    def steps(self, usual: float) -> int:
        return max(round(self.effort * usual), 4)

    def _folds(self, n_folds: int, n_repeats: int, seed: int) -> Folds:
        if self.splits is not None:
            return self.splits * max(n_folds * n_repeats // len(self.splits), 1)
        rng, n, groups = np.random.RandomState(seed), len(self.X), self.rows.groups
        repeats = (partition(n, groups, n_folds, rng) for _ in range(n_repeats))
        return [fold for folds in repeats for fold in folds]

    def processes(
        self, Y: np.ndarray, rank: int, seed: int
    ) -> tuple[ProcessEnsemble, np.ndarray]:
        """Return Gaussian processes for `Y`, and their out-of-fold predictions."""
        n, groups = len(Y), self.rows.groups
        n_folds = 8 if n < _MIN_NETWORK_ROWS and self.effort >= 1 else 4
        return fit_processes(
            self.X,
            Y,
            self.rows.weights,
            groups,
            self.splits or self._folds(n_folds, 1, seed),
            independent=self.splits is None and groups is None,
            rank=rank,
            n_steps=self.steps(70 if rank else 45),
            seed=seed,
        )

    def networks(
        self, low: np.ndarray, high: np.ndarray, head: MixtureHead, seed: int
    ) -> tuple[NetworkEnsemble, Folds]:
        """Return networks for a standardised y, and the fold that each left out."""
        n = len(low)
        growth = max(n / 750, 0.25)
        shape = (6, 2) if n < _MANY_ROWS else (8, 1) if n < _VERY_MANY_ROWS else (4, 1)
        folds = self._folds(*(shape if self.effort >= 1 else (4, 1)), seed)
        networks = fit_networks(
            self.X,
            low,
            high,
            self.rows.weights,
            folds,
            head,
            width=64 if n < _MANY_ROWS else 96 if n < _VERY_MANY_ROWS else 128,
            n_steps=self.steps(350 * min(growth**0.7, 2 * growth**0.45)),
            batch=min(round(128 * growth**0.25), 512),
            seed=seed,
        )
        return networks, folds
