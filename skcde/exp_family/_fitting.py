"""Fit a kernel exponential family, choosing whatever was left at "auto"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
from scipy.special import log_softmax

from .._data import Folds, robust_scale
from .._kernels import Kernel
from ..base import (
    MAX_TARGET_BANDWIDTH,
    Choice,
    Depth,
    SearchRange,
    best_choice,
    best_penalty,
    effective_rows,
    robust_mean,
)
from ..distributions import BaseMeasure, Support
from ._base_measure import gaussian_measure, mixture_measure, student_measure
from ._held_out import HeldOut, HeldOutNearby, Nodes, ValidationScorer, scores_of
from ._mode_weights import ModeWeights, fit_mode_weights
from ._models import JointFamily
from ._paths import FEW_VALUES, NystromPath, Plan, Validation
from ._problem import Expansion, Problem, Solver
from ._reweighting import reweighted, reweighted_scores
from ._stacked_base import CHANCE_GAIN

_ALPHAS = 10 ** (np.arange(-21, 37) / 3)
LARGEST_ALPHA = float(_ALPHAS[-1])
_MAX_ROWS_FOR_ALPHA = 50_000
_MODE_CENTRES = 400  # Of the folds' fits, against which the modes' weights are tuned.
_MIN_ROWS_TO_TUNE = 7  # With fewer, any gain on q0 is chance.
_EXPLOSION = 0.25  # Nats by which a fit's own rows may score under expectation.
# The most nats per row that a second base measure gains from bandwidths of its own.
# Tuned on the tables of the manual.
_RETUNING_GAIN = 0.02
# The nats per row that a mixture pays for its Student-t tails. If it needs no kernel,
# its gradient is far smoother, so for p(y) it yields only to a fit ahead by more.
_TAIL_COST = 0.02


@dataclass(frozen=True)
class Candidate:
    """A base measure, and the weight of the likelihood with it (None for "auto")."""

    name: str
    measure: BaseMeasure
    optimism: float  # Of its mean log density on the rows that it was fitted to.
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
    weights: np.ndarray,
    rng: np.random.RandomState,
) -> list[Candidate]:
    """Return what to try. Beside a given bandwidth, "auto" means the plain method."""
    given, found = likelihood_weight or 0.0, []
    if name != "mixture":
        gaussian = name == "gaussian"
        measure = (
            gaussian_measure(Y.shape[1]) if gaussian else student_measure(Y, weights)
        )
        options = [given, None] if searching and likelihood_weight is None else [given]
        label = name if gaussian else "student"
        found += [Candidate(label, measure, 0.0, weight) for weight in options]
    if name == "mixture" or (name == "auto" and searching):
        found.append(Candidate("mixture", *mixture_measure(Y, weights, rng), given))
    return found


def _first(ranges: Sequence[SearchRange]) -> np.ndarray:
    return np.concatenate([each.first for each in ranges])


Tuned = tuple[Candidate, Choice]


@dataclass(frozen=True)
class Fit:
    f: Expansion
    centres: Problem
    base_name: str
    alpha: float
    likelihood_weight: float
    gain: float | None  # On q0, in nats per held-out row, if any rows were held out.
    mode_weights: ModeWeights | None = None


@dataclass(frozen=True)
class Fitter:
    """Standardised rows in random order, and how to fit them.

    `ranges` hold the bandwidths of X, if it has columns, then those of Y. `alpha` is
    None for "auto". With a `metric` for X, the likelihood sets the weights
    of p(y | x)'s modes.
    """

    X: np.ndarray
    Y: np.ndarray
    weights: np.ndarray
    folds: Callable[[int, int], Folds]
    support: Support
    kernel: str
    candidates: Sequence[Candidate]
    ranges: Sequence[SearchRange]
    alpha: float | None
    plan: Plan
    rng: np.random.RandomState
    verbose: bool
    metric: np.ndarray | None = None

    @property
    def alphas(self) -> np.ndarray:
        if self.alpha is not None:
            return np.array([self.alpha], float)
        # A kernel far wider than the data fits them only with an f of thousands of nats
        # elsewhere. Larger penalties rule that out.
        return (
            _ALPHAS * max(1.0, self.ranges[-1].start.min() / MAX_TARGET_BANDWIDTH) ** 2
        )

    @property
    def start(self) -> np.ndarray:
        return np.concatenate([axis.start for axis in self.ranges])

    def problem(self, candidate: Candidate) -> Problem:
        # Only the Gaussian's tails are light enough to sum over a support's images.
        of_y = "gaussian" if self.support.is_bounded else self.kernel
        kernels = Kernel(self.kernel, self.start), Kernel(of_y, self.start)
        base = candidate.measure.folded(self.support)
        return Problem(
            self.X,
            self.support.fold(self.Y),
            self.weights,
            *kernels,
            self.support,
            base,
        )

    @cached_property
    def nodes(self) -> Nodes:
        last = self.candidates[-1]
        for_fitting = any(each.likelihood_weight != 0 for each in self.candidates)
        return Nodes.around(self.problem(last), last.measure, for_fitting, self.rng)

    @cached_property
    def search_folds(self) -> Folds:
        return self.folds(self.plan.search_rows, self.plan.held_out_rows)

    def validation(self, candidate: Candidate, folds: Folds) -> Validation:
        problem = self.problem(candidate)
        scorers: list[ValidationScorer]
        if candidate.likelihood_weight == 0:
            nodes = self.nodes.thinned()
            scorers = [HeldOut(problem[rows], nodes) for _, rows in folds]
        else:
            scale = robust_scale(self.Y, self.weights)
            scorers = [HeldOutNearby(problem[b], scale, self.rng) for _, b in folds]
        return Validation(problem, [train for train, _ in folds], scorers)

    def searched(
        self,
        candidate: Candidate,
        ranges: Sequence[SearchRange],
        rival: float = -np.inf,
    ) -> Choice:
        """Return a candidate's best hyperparameters, unless it trails `rival` far."""
        validation = self.validation(candidate, self.search_folds)
        path_at = partial(self.plan.search_paths, validation)
        chance, alphas = CHANCE_GAIN / len(validation.weights), self.alphas
        least = rival + candidate.optimism - _RETUNING_GAIN - 2 * chance
        depth: Depth = "rescale"
        if rival == -np.inf or self.Y.size <= FEW_VALUES:
            depth, least = "full", -np.inf
        choice = best_choice(path_at, ranges, alphas, self.verbose, depth, least)
        if len(alphas) == 1:
            return choice
        if choice.score < (flat := validation.base_score()) + chance:
            return Choice(_first(ranges), len(alphas) - 1, flat, is_flat=True)
        return choice

    def gain(self, candidate: Candidate, choice: Choice) -> float | None:
        """Return the held-out nats per row of a plain fit over its base measure."""
        if candidate.likelihood_weight != 0:
            return None
        if choice.is_flat:
            return 0.0
        return choice.score - self.validation(candidate, self.search_folds).base_score()

    def reweighted_gain(self, reweighting: Tuned, plain: Tuned) -> float | None:
        """Return the first's gain on its base measure, if it beats the second.

        Each fold costs a likelihood step, so folds are added only while it is in doubt.
        """
        (candidate, choice), (rival, rivals) = reweighting, plain
        paths = self.plan.search_paths
        other = paths(self.validation(rival, self.search_folds), rivals.bandwidths)
        unweighted = replace(candidate, likelihood_weight=0.0)
        validation = self.validation(unweighted, self.search_folds)
        path = paths(validation, choice.bandwidths)
        if not isinstance(path, NystromPath):
            path = NystromPath(validation, choice.bandwidths, len(self.Y), False)
        weight = candidate.weight(path.problem)
        scores = reweighted_scores(path, self.nodes, self.alphas[choice.at], weight)

        def both(fold: int) -> np.ndarray:
            theirs = other.fold_scores(fold, self.alphas[rivals.at]) - rival.optimism
            return np.array([scores(fold) - candidate.optimism, theirs])

        folds, logs = range(len(validation.trains)), np.empty((2, 0))
        for some in folds[:2], folds[2:]:
            logs = np.hstack([logs, *path.map(both, some)])
            weights = validation.weights[: logs.shape[1]]
            lead = np.subtract(*robust_mean(logs, weights))
            error = np.subtract(*logs).std() / np.sqrt(effective_rows(weights))
            if abs(lead) > 1.5 * error and logs.shape[1] >= 100:
                break
        if not lead > (error + _TAIL_COST if rivals.is_flat else 0):
            return None
        flat = np.hstack([scorer.base_scores() for scorer in validation.scorers])
        own, base = robust_mean(np.array([logs[0], flat[: len(weights)]]), weights)
        return float(own - base)

    def ranges_at(self, choice: Choice) -> list[SearchRange]:
        """Return the ranges, starting from the bandwidths of `choice`."""
        starts = np.split(choice.bandwidths, [-self.Y.shape[1]])[-len(self.ranges) :]
        return [replace(a, start=b) for a, b in zip(self.ranges, starts, strict=True)]

    def refined(self, candidate: Candidate, choice: Choice) -> Choice:
        """Return `choice` adjusted to the real solver, which has more of everything."""
        plan, n, alphas = self.plan, len(self.Y), self.alphas
        if choice.is_flat or plan.is_search_final(n):
            return choice
        if plan.polish_rows and any(each.is_free for each in self.ranges):
            folds = self.folds(plan.polish_rows, int(1.5 * plan.held_out_rows))
            path_at = partial(plan.paths, self.validation(candidate, folds))
            arguments = path_at, self.ranges_at(choice), alphas, self.verbose
            choice = best_choice(*arguments, "polish", first_at=choice.at)
            if n <= 1.5 * plan.polish_rows:
                return choice
        if len(alphas) == 1:
            return choice
        folds = self.folds(_MAX_ROWS_FOR_ALPHA, plan.held_out_rows)
        path = plan.paths(self.validation(candidate, folds), choice.bandwidths)
        return best_penalty(path, choice.bandwidths, alphas, choice.at)

    def merit(self, tuned: Tuned) -> float:
        """Return the held-out score by which fits with one kind of scorer compare."""
        candidate, choice = tuned
        is_smooth = choice.is_flat and candidate.name == "mixture" and not self.X.size
        margin = _TAIL_COST + CHANCE_GAIN / len(self.Y) if is_smooth else 0.0
        return choice.score - candidate.optimism + margin

    def chosen(self) -> tuple[Candidate, Choice, float | None]:
        if self.alpha is not None and not any(each.is_free for each in self.ranges):
            return self.candidates[0], Choice(self.start, 0, -np.inf), None
        if self.alpha is None and effective_rows(self.weights) < _MIN_ROWS_TO_TUNE:
            stiffest = Choice(_first(self.ranges), len(self.alphas) - 1, -np.inf)
            return self.candidates[0], stiffest, 0.0
        found: list[Tuned] = []
        for candidate in self.candidates:
            if found and candidate.likelihood_weight == 0:
                # The columns' proportions are searched once for each kind of scorer.
                first = found[0][1]
                choice = self.searched(candidate, self.ranges_at(first), first.score)
            else:
                choice = self.searched(candidate, self.ranges)
            found.append((candidate, choice))
        plain = [each for each in found if each[0].likelihood_weight == 0]
        others = [each for each in found if each[0].likelihood_weight != 0]
        best = max(plain or others, key=self.merit)
        gain = self.reweighted_gain(others[0], best) if plain and others else None
        best, gain = (best, self.gain(*best)) if gain is None else (others[0], gain)
        return best[0], self.refined(*best), gain

    def solved(
        self, candidate: Candidate, problem: Problem, solver: Solver, alpha: float
    ) -> Expansion:
        f, weight = solver.solve(alpha), candidate.weight(problem)
        return reweighted(f, problem, self.nodes, alpha, weight) if weight else f

    def explodes(
        self, f: Expansion, problem: Problem, centres: Problem, expected: float | None
    ) -> bool:
        """Whether `f` fits its own rows worse than expected, or than q0 does.

        Its mass has then gone where no rows are, which the folds need not have seen.
        """
        rows, nodes = problem[: self.plan.held_out_rows], self.nodes.thinned()
        own, d = HeldOut(rows, nodes), self.Y.shape[1]
        if expected is None:
            expected = float(robust_mean(own.base_scores(), rows.weights))
        logs = scores_of(own, f, centres.x_values(rows.X))
        if not self.X.shape[1]:
            joint = JointFamily(f, problem.base, seed=0)
            if d > 2 and joint.rises_far_above(rows.Y, nodes.points):
                return True
            if d <= 2:  # The nodes can miss a narrow ridge that quadrature finds.
                logs = joint.unnormalised(rows.Y) - joint.rough_log_normaliser()
        return not robust_mean(logs, rows.weights) > expected - _EXPLOSION

    def with_mode_weights(
        self, fit: Fit, problem: Problem, candidate: Candidate, choice: Choice
    ) -> Fit:
        if self.metric is None:
            return fit
        folds, nodes = self.search_folds, self.nodes.thinned()
        validation = self.validation(candidate, folds)
        path = NystromPath(validation, choice.bandwidths, _MODE_CENTRES, True)
        log_masses = problem.base.logpdf(nodes.points) + nodes.log_weights

        @cache
        def fold_f(fold: int) -> Expansion:
            return path.basis.expansion(path.fit(fold, fit.alpha)[0])

        def log_shares(fold: int | None, rows: np.ndarray) -> np.ndarray:
            f, centres = (
                (fit.f, fit.centres)
                if fold is None
                else (fold_f(fold), path.basis.centres)
            )
            logs = centres.x_values(self.X[rows]) @ f.terms(nodes.points).T
            return log_softmax(logs + log_masses, axis=1)

        rows = problem.X, problem.Y, self.weights, self.support
        g, gain = fit_mode_weights(*rows, self.metric, nodes.points, folds, log_shares)
        return replace(fit, mode_weights=g, gain=(fit.gain or 0) + gain)

    def fit(self) -> Fit:
        candidate, choice, gain = self.chosen()
        problem = self.problem(candidate).with_bandwidths(choice.bandwidths)
        solver = self.plan.solver(problem)
        expected = choice.score if candidate.likelihood_weight == 0 else None
        for alpha in self.alphas[choice.at :]:
            f = self.solved(candidate, problem, solver, alpha)
            if self.alpha or not self.explodes(f, problem, solver.centres, expected):
                break
        weight = candidate.weight(problem)
        fit = Fit(f, solver.centres, candidate.name, float(alpha), weight, gain)
        return self.with_mode_weights(fit, problem, candidate, choice)
