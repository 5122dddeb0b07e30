"""Fit a kernel exponential family, choosing whatever was left at "auto"."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data import robust_scale, tuning_folds
from .._kernels import Kernel
from ..base import MAX_TARGET_BANDWIDTH, SearchRange, robust_mean
from ..distributions import Support
from ._base_measure import (
    BaseMeasure,
    gaussian_measure,
    mixture_measure,
    student_measure,
)
from ._expansion import Expansion
from ._held_out import HeldOut, HeldOutNearby, Nodes
from ._models import JointFamily
from ._plan import Plan
from ._problem import Problem, Solver
from ._reweighting import reweighted
from ._tuning import ALPHAS, Choice, ValidationScorer, best_alpha, best_choice

_MOST_ROWS_FOR_ALPHA = 50_000
_EXPLOSION = 0.25  # Nats by which a fit's own rows may score under expectation.


@dataclass(frozen=True)
class Candidate:
    """A base measure, and the weight of the likelihood with it (None for "auto")."""

    name: str
    measure: BaseMeasure
    optimism: float  # How much the rows that it was fitted to flatter it.
    likelihood_weight: float | None

    def weight(self, problem: Problem) -> float:
        if self.likelihood_weight is not None:
            return self.likelihood_weight
        return 4 / float(np.exp(2 * np.log(problem.y_kernel.bandwidth).mean()))


def candidates(
    name: str,
    likelihood_weight: float | None,
    searching: bool,
    Y: np.ndarray,
    rng: np.random.RandomState,
) -> list[Candidate]:
    """Return what to try. Beside a given bandwidth, "auto" means the plain method."""
    given, found = likelihood_weight or 0.0, []
    if name != "mixture":
        gaussian = name == "gaussian"
        measure = gaussian_measure(Y.shape[1]) if gaussian else student_measure(Y)
        weights = [given, None] if searching and likelihood_weight is None else [given]
        label = name if gaussian else "student"
        found += [Candidate(label, measure, 0.0, weight) for weight in weights]
    if name == "mixture" or (name == "auto" and searching):
        found.append(Candidate("mixture", *mixture_measure(Y, rng), given))
    return found


@dataclass(frozen=True)
class Fit:
    f: Expansion
    centres: Problem
    base_name: str
    alpha: float
    likelihood_weight: float


@dataclass(frozen=True)
class Fitter:
    """Standardised rows in random order, and how to fit them.

    `ranges` hold the bandwidths of X, if it has columns, then those of Y. `alpha` is
    None for "auto".
    """

    X: np.ndarray
    Y: np.ndarray
    support: Support
    kernel: str
    candidates: Sequence[Candidate]
    ranges: Sequence[SearchRange]
    alpha: float | None
    plan: Plan
    rng: np.random.RandomState
    verbose: bool

    @property
    def alphas(self) -> np.ndarray:
        if self.alpha is not None:
            return np.array([self.alpha], float)
        # A kernel far wider than the rows can bend among them only by towering
        # thousands of nats high elsewhere, so it is not let try.
        return (
            ALPHAS * max(1.0, self.ranges[-1].start.min() / MAX_TARGET_BANDWIDTH) ** 2
        )

    @property
    def start(self) -> np.ndarray:
        return np.concatenate([axis.start for axis in self.ranges])

    def problem(self, candidate: Candidate) -> Problem:
        # Only the Gaussian's tails are light enough to sum over a support's images.
        of_y = "gaussian" if self.support.is_bounded else self.kernel
        kernels = Kernel(self.kernel, self.start), Kernel(of_y, self.start)
        base = candidate.measure.folded(self.support)
        return Problem(self.X, self.support.fold(self.Y), *kernels, self.support, base)

    @cached_property
    def nodes(self) -> Nodes:
        last = self.candidates[-1]
        for_fitting = any(each.likelihood_weight != 0 for each in self.candidates)
        return Nodes.around(self.problem(last), last.measure, for_fitting, self.rng)

    def splits(self, n_rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
        return tuning_folds(
            len(self.Y), None, self.rng, n_rows, self.plan.held_out_rows
        )

    @cached_property
    def rough_splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return self.splits(self.plan.rough_rows)

    def folds(
        self, candidate: Candidate, splits: list[tuple[np.ndarray, np.ndarray]]
    ) -> list[tuple[Problem, ValidationScorer]]:
        problem = self.problem(candidate)
        if candidate.likelihood_weight == 0:
            nodes = self.nodes.thinned()
            return [(problem[a], HeldOut(problem[b], nodes)) for a, b in splits]
        scale = robust_scale(self.Y)
        return [
            (problem[a], HeldOutNearby(problem[b], scale, self.rng)) for a, b in splits
        ]

    def solved(
        self, candidate: Candidate, problem: Problem, solver: Solver, alpha: float
    ) -> Expansion:
        f, weight = solver.solve(alpha), candidate.weight(problem)
        return reweighted(f, problem, self.nodes, alpha, weight) if weight else f

    def likelihood(self, candidate: Candidate, choice: Choice) -> float:
        """Return the held-out likelihood, by which the candidates are compared."""
        if candidate.likelihood_weight == 0:
            return choice.score - candidate.optimism
        problem = self.problem(candidate).with_bandwidths(choice.bandwidths)
        logs = []
        for train, test in self.rough_splits:
            solver = self.plan.rough_solver(problem[train], False)
            f = self.solved(candidate, problem[train], solver, self.alphas[choice.at])
            validation = HeldOut(problem[test], self.nodes.thinned())
            logs.append(validation.scorer(solver.centres)(f))
        return float(robust_mean(np.concatenate(logs))) - candidate.optimism

    def chosen(self) -> tuple[Candidate, Choice]:
        if self.alpha is not None and not any(axis.is_free for axis in self.ranges):
            return self.candidates[0], Choice(self.start, 0, -np.inf)
        plan, ranges = self.plan, self.ranges
        found: list[tuple[Candidate, Choice]] = []
        for candidate in self.candidates:
            # The columns' proportions are searched once for each kind of validation.
            is_plain = candidate.likelihood_weight == 0
            afresh = not (found and is_plain)
            choice = best_choice(
                self.folds(candidate, self.rough_splits),
                plan.rough_solver,
                self.ranges if afresh else ranges,
                self.alphas,
                afresh,
                self.verbose,
            )
            found.append((candidate, choice))
            if is_plain:
                starts = np.split(choice.bandwidths, [-self.Y.shape[1]])[-len(ranges) :]
                ranges = [
                    replace(a, start=s) for a, s in zip(ranges, starts, strict=True)
                ]
        if len(found) > 1:
            candidate, choice = max(found, key=lambda pair: self.likelihood(*pair))
        if self.alpha is None and not plan.is_rough_enough(len(self.Y)):
            folds = self.folds(candidate, self.splits(_MOST_ROWS_FOR_ALPHA))
            choice = best_alpha(
                folds, plan.solver, choice.bandwidths, self.alphas, choice.at
            )
        return candidate, choice

    def explodes(
        self, f: Expansion, problem: Problem, centres: Problem, expected: float | None
    ) -> bool:
        """Whether `f` fits its own rows worse than expected, or than q0 does.

        Its mass has then gone where no rows are, which the folds need not have seen.
        """
        rows, nodes = problem[: self.plan.held_out_rows], self.nodes.thinned()
        own, d = HeldOut(rows, nodes), self.Y.shape[1]
        if expected is None:
            expected = float(robust_mean(own.base_log_densities()))
        logs = own.scorer(centres)(f)
        if not self.X.shape[1]:
            joint = JointFamily(f, problem.base, seed=0)
            if d > 2 and joint.rises_far_above(rows.Y, nodes.points):
                return True
            if d <= 2:  # The nodes can miss a narrow ridge that quadrature finds.
                with warnings.catch_warnings(action="ignore"):
                    logs = joint.logpdf(rows.Y)
        return not robust_mean(logs) > expected - _EXPLOSION

    def fit(self) -> Fit:
        candidate, choice = self.chosen()
        problem = self.problem(candidate).with_bandwidths(choice.bandwidths)
        solver = self.plan.solver(problem, False)
        expected = choice.score if candidate.likelihood_weight == 0 else None
        for alpha in self.alphas[choice.at :]:
            f = self.solved(candidate, problem, solver, alpha)
            if self.alpha or not self.explodes(f, problem, solver.centres, expected):
                break
        weight = candidate.weight(problem)
        return Fit(f, solver.centres, candidate.name, float(alpha), weight)
