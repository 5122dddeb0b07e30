"""Fit a kernel exponential family, choosing whatever was left at "auto"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from .._kernels import Kernel
from ..base import Axis, best_bandwidths, robust_mean, tuning_folds
from ..distributions import Support
from ._base_measure import (
    BaseMeasure,
    gaussian_measure,
    mixture_measure,
    student_measure,
)
from ._expansion import Expansion
from ._held_out import HeldOut, Nodes
from ._plan import Plan
from ._problem import Problem, Solver

_ALPHAS = 10 ** np.arange(-7, 12.1, 1 / 3)
_MOST_ROWS_FOR_ALPHA = 50_000
_EXPLOSION = 0.25  # Nats by which a fit's own rows may score under held-out ones.


@dataclass(frozen=True)
class Fit:
    f: Expansion
    centres: Problem
    base: BaseMeasure
    base_name: str
    alpha: float


def _peak(score: Callable[[int], float], start: int | None, size: int) -> int:
    """Return the index at which `score` peaks, climbing from `start` or a scan."""
    at = max(range(size - 1, -1, -3), key=score) if start is None else start
    while at < size - 1 and score(at) == -np.inf:
        at = min(at + 2, size - 1)
    for step in (2, -2, 1, -1):
        while 0 <= at + step < size and score(at + step) > score(at) + 1e-5:
            at += step
    return at


class _Search:
    """Scores bandwidths on folds, each with its best base measure and alpha."""

    def __init__(
        self,
        problem: Problem,
        nodes: Nodes,
        folds: Sequence[tuple[np.ndarray, np.ndarray]],
        solver: Callable[[Problem, bool], Solver],
        alphas: np.ndarray,
        optimism: Sequence[float],
    ) -> None:
        self.folds = [(problem[a], HeldOut(problem[b], nodes)) for a, b in folds]
        self.solver, self.alphas, self.optimism = solver, alphas, optimism
        self.starts: list[int | None] = [None] * len(optimism)
        self.records = np.full(len(optimism), -np.inf)
        self.results: dict[bytes, tuple[float, int, int]] = {}

    def best(self, bandwidths: np.ndarray) -> tuple[float, int, int]:
        """Return the best score, and the positions of its base measure and alpha."""
        key = (np.round(np.log(bandwidths), 6) + 0.0).tobytes()
        if key not in self.results:
            self.results[key] = self._best(bandwidths)
        return self.results[key]

    def _best(self, bandwidths: np.ndarray) -> tuple[float, int, int]:
        prepared = []
        for train, held_out in self.folds:
            solver = self.solver(
                train.with_bandwidths(bandwidths), len(self.alphas) > 1
            )
            prepared.append((solver, held_out, held_out.weights(solver.centres)))

        @cache
        def score(base: int, at: int) -> float:
            try:
                logs = [
                    rows.log_densities(
                        solver.solve(base, self.alphas[at]), base, weights
                    )
                    for solver, rows, weights in prepared
                ]
            except np.linalg.LinAlgError:
                return -np.inf
            return float(robust_mean(np.concatenate(logs))) - self.optimism[base]

        found = []
        for base, start in enumerate(self.starts):
            at = _peak(partial(score, base), start, len(self.alphas))
            found.append((score(base, at), base, at))
            if score(base, at) > self.records[base]:
                self.records[base], self.starts[base] = score(base, at), at
        return max(found)


def _candidates(
    name: str, Y: np.ndarray, rng: np.random.RandomState
) -> dict[str, tuple[BaseMeasure, float]]:
    """Return the base measures to try, and how much their own rows flatter them."""
    if name == "gaussian":
        return {name: (gaussian_measure(Y.shape[1]), 0.0)}
    found = {} if name == "mixture" else {"student": (student_measure(Y), 0.0)}
    return found if name == "student" else found | {"mixture": mixture_measure(Y, rng)}


def fitted(
    X: np.ndarray,
    Y: np.ndarray,
    support: Support,
    *,
    kernel: str,
    base_measure: str,
    axes: Sequence[Axis],
    alpha: float | None,
    plan: Plan,
    rng: np.random.RandomState,
    verbose: bool,
) -> Fit:
    """Return the fit to all rows. `axes` hold X's bandwidths and then Y's."""
    free = [bool((axis.low < axis.high).any()) for axis in axes]
    if base_measure == "auto" and not free[-1]:
        base_measure = "student"
    candidates = _candidates(base_measure, Y, rng)
    measures, optimism = zip(*candidates.values(), strict=True)
    bandwidths = np.concatenate([axis.start for axis in axes])
    # Only the Gaussian's tails are light enough to sum over a support's images.
    kernels = (
        Kernel(k, bandwidths)
        for k in (kernel, "gaussian" if support.is_bounded else kernel)
    )
    bases = tuple(measure.folded(support) for measure in measures)
    problem = Problem(X, support.fold(Y), *kernels, support, bases)  # type: ignore
    problem = problem[rng.permutation(len(problem))]
    alphas = _ALPHAS if alpha is None else np.array([alpha], float)
    base, at, held_out_score = 0, 0, -np.inf

    if alpha is None or any(free):
        d = Y.shape[1]
        count = 384 if d == 1 else 1024 if X.shape[1] else 4096
        nodes = Nodes.around(problem.Y, measures[-1], support, count, rng)
        table = np.hstack([problem.X, problem.Y])

        def search(solver: Callable[[Problem, bool], Solver], rows: int) -> _Search:
            folds = tuning_folds(table, rng, rows, plan.held_out_rows)
            return _Search(problem, nodes, folds, solver, alphas, optimism)

        rough = search(plan.rough_solver, plan.rough_rows)
        bandwidths = best_bandwidths(lambda b: rough.best(b)[0], axes, verbose)
        held_out_score, base, at = rough.best(bandwidths)
        if alpha is None and (
            plan.rough_solver != plan.solver or len(Y) > 1.25 * plan.rough_rows
        ):
            fine = search(plan.solver, _MOST_ROWS_FOR_ALPHA)
            fine.starts = rough.starts
            held_out_score, base, at = fine.best(bandwidths)

    problem = replace(problem.with_bandwidths(bandwidths), bases=(bases[base],))
    solver = plan.solver(problem, False)
    f = solver.solve(0, alphas[at])
    if alpha is None:
        # A row that no fold trained on can still make the density explode.
        own = HeldOut(problem[: plan.held_out_rows], nodes)
        weights = own.weights(solver.centres)
        while at < len(alphas) - 1 and (
            robust_mean(own.log_densities(f, 0, weights)) < held_out_score - _EXPLOSION
        ):
            at += 1
            f = solver.solve(0, alphas[at])
    return Fit(
        f, solver.centres, bases[base], list(candidates)[base], float(alphas[at])
    )
