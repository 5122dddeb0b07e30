"""Fit a sum of kernels by score matching, one term after another.

A term sees a few directions u = z @ P of unit covariance, and is fitted with all that
came before it as its base measure. The Fisher divergence is taken in the metric of the
rows' covariance S, so the slope that it matches is that along S @ P. In the plain
metric the thinnest direction of the rows would drown every other.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from .._data import Folds, winsorized
from .._kernels import Kernel
from .._linalg import log_sum_exp
from .._runtime import progress
from ..base import effective_rows
from ..distributions import BaseMeasure, Support
from ._blocks import dependence, ranked_pairs
from ._kernel_sum import Draws, KernelSum, Term
from ._paths import Plan
from ._problem import Expansion, Problem
from ._solvers import NystromBasis, NystromSolver
from ._stacked_base import CHANCE_GAIN, bagged

_ALPHAS = 10 ** (np.arange(-6, 13) / 3)  # Times the bandwidth to the power -2.
_BANDWIDTHS = np.array([0.12, 0.35, 1.0])  # Times the root of the number of directions.
_N_DRAWS = 8000
# Centres of a term in one direction, in two, and of the search for a term in more.
_CENTRES = 40, 100, 300
_MAX_TERMS = 24  # Of each kind.
_LEAST_DRAWS = 50  # Effective ones, under which a fold can judge no further term.


def projections(covariance: np.ndarray, pairs: np.ndarray) -> list[np.ndarray]:
    """Return single columns, principal axes, some `pairs` of columns, then all."""
    identity, d = np.eye(len(covariance)), len(covariance)
    columns = identity[:_MAX_TERMS, :, None]
    axes = np.linalg.eigh(covariance)[1].T[:_MAX_TERMS, :, None]
    axes = axes * np.sign(axes.sum(1, keepdims=True) + 1e-9)
    others = [*axes, *identity[pairs[: min(d, _MAX_TERMS)]].mT, identity]
    return [
        P @ np.linalg.inv(np.linalg.cholesky(P.T @ covariance @ P)).T
        for P in [*columns, *(others if d > 1 else [])]
    ]


class _Training:
    """Rows in random order, and the slopes there of the model so far."""

    def __init__(
        self, Z: np.ndarray, weights: np.ndarray, base: BaseMeasure, pairs: np.ndarray
    ) -> None:
        self.Z, self.weights, self.base = Z, weights, base
        self.slopes = base.gradient(Z)
        S = np.atleast_2d(np.cov(winsorized(Z).T, aweights=weights, ddof=0))
        self.covariance = S + np.diag(1e-6 * S.diagonal() + 1e-12)
        self.projections = projections(self.covariance, pairs)

    def problem(self, at: int, name: str, bandwidth: float) -> Problem:
        """Return that of the term on the projection `at`."""
        P = self.projections[at]
        U, kernel = self.Z @ P, Kernel(name, np.full(P.shape[1], bandwidth))
        support = Support.unbounded(P.shape[1])
        along = self.slopes @ self.covariance @ P
        return Problem(
            U[:, :0], U, self.weights, kernel, kernel, support, self.base, along
        )

    def add(self, at: int, f: Expansion) -> Term:
        term = Term(self.projections[at], f)
        self.slopes = self.slopes + term.gradient(self.Z)
        return term


@dataclass
class _Fold:
    """Rows to train on, held-out ones, and weighted draws from the model so far."""

    training: _Training
    held_out: np.ndarray
    draws: Draws

    def gains(
        self, at: int, functions: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Return the rise in the held-out log densities (k, rows), for k `functions`.

        A row counts as one more draw, so that no spike on it gains without bound.
        """
        P, share = self.training.projections[at], 1 / (len(self.draws.points) + 1)
        own = functions(self.held_out @ P)
        totals = log_sum_exp(functions(self.draws.points @ P) + self.draws.log_weights)
        return own - np.logaddexp(
            totals[:, None] + np.log1p(-share), own + np.log(share)
        )

    def add(self, at: int, f: Expansion) -> None:
        logs = self.draws.log_weights + self.training.add(at, f).values(
            self.draws.points
        )
        self.draws = Draws(self.draws.points, logs - log_sum_exp(logs))


class TermFit(NamedTuple):
    """A term's held-out gain in nats per row, and its f on each fold.

    Its `merit` is the gain less the term's mean squared slope over the number of rows,
    since a narrow kernel that gains by luck would ruin the gradient.
    """

    merit: float
    gain: float
    bandwidth: float
    alpha: float
    functions: list[Expansion]


class Settings(NamedTuple):
    """The kernel's name, the penalty or None, and the plan of a term on all columns."""

    kernel: str
    alpha: float | None
    plan: Plan
    most_centres: int
    verbose: bool

    def n_centres(self, n_directions: int) -> int:
        return min(_CENTRES[min(n_directions, len(_CENTRES)) - 1], self.most_centres)


@dataclass(frozen=True)
class _Search:
    """The folds, and the `weights` of their held-out rows in turn."""

    folds: list[_Fold]
    weights: np.ndarray
    n_rows: float
    settings: Settings

    def on_centres(self, at: int, bandwidth: float) -> TermFit:
        """Return the best penalty of the Nystrom fits."""
        given = self.settings.alpha
        alphas = _ALPHAS / bandwidth**2 if given is None else np.array([given])

        def path(fold: _Fold) -> tuple:
            problem = fold.training.problem(at, self.settings.kernel, bandwidth)
            basis = NystromBasis.at(
                problem[: self.settings.n_centres(problem.Y.shape[1])], True
            )
            square, linear = (a / problem.weights.sum() for a in basis.sums(problem))
            values, vectors = eigh(square, basis.gram, check_finite=False)
            beta = -(linear @ vectors) / (values.clip(0) + alphas[:, None]) @ vectors.T
            gains = fold.gains(at, lambda U: beta @ basis.y_values(U).T)
            return gains, np.vecdot(beta @ square, beta), (basis, beta)

        each, roughness, fits = zip(*map(path, self.folds), strict=True)
        gains = np.average(np.hstack(each), axis=1, weights=self.weights)
        merits = np.nan_to_num(gains - np.mean(roughness, 0) / self.n_rows, nan=-np.inf)
        best = merits.argmax()
        functions = [basis.expansion(beta[best]) for basis, beta in fits]
        return TermFit(merits[best], gains[best], bandwidth, alphas[best], functions)

    def on_all(self, at: int, start: TermFit) -> TermFit:
        """Return the best penalty for the estimator's own solver, from `start` up."""
        kernel, given, plan, *_ = self.settings
        found: list[TermFit] = []
        problems = (f.training.problem(at, kernel, start.bandwidth) for f in self.folds)
        solvers = [plan.solver(problem) for problem in problems]
        for alpha in start.alpha * 3.0 ** np.arange(1 if given else 5):
            functions = [solver.solve(alpha) for solver in solvers]
            each = [
                fold.gains(at, partial(_as_row, f))[0]
                for f, fold in zip(functions, self.folds, strict=True)
            ]
            gain = float(np.average(np.hstack(each), weights=self.weights))
            if found and gain < found[-1].gain:
                break
            merit = gain - (start.gain - start.merit)
            found.append(TermFit(merit, gain, start.bandwidth, alpha, functions))
        return found[-1]

    def best(self, at: int, n_directions: int) -> TermFit | None:
        """Return the best term on the projection `at`, if it gains more than chance."""
        chance = CHANCE_GAIN / effective_rows(self.weights)
        bandwidths = _BANDWIDTHS[n_directions > 1 :] * np.sqrt(n_directions)
        each = [self.on_centres(at, bandwidth) for bandwidth in bandwidths]
        choice = max(each, key=lambda choice: choice.merit)
        if choice.merit > chance and n_directions > 2:
            choice = self.on_all(at, choice)
        return choice if choice.merit > chance else None


def _as_row(f: Expansion, U: np.ndarray) -> np.ndarray:
    return f.values(U)[None]


def fit_kernel_sum(
    Z: np.ndarray,
    weights: np.ndarray,
    splits: Folds,
    measures: list[BaseMeasure],
    settings: Settings,
    rng: np.random.RandomState,
) -> tuple[KernelSum, list[TermFit]]:
    """Return the mean of the folds' `measures`, tilted by each term that gains."""
    pairs = ranked_pairs(dependence(Z, weights))
    whole = _Training(Z, weights, bagged(measures), pairs)
    count = _N_DRAWS // len(splits)
    folds = [
        _Fold(
            _Training(Z[a], weights[a], each, pairs), Z[b], Draws.of(each, count, rng)
        )
        for (a, b), each in zip(splits, measures, strict=True)
    ]
    held = np.hstack([weights[b] for _, b in splits])
    search = _Search(folds, held, effective_rows(weights), settings)
    model = KernelSum((), whole.base, rng.randint(2**31))
    choices: list[TermFit] = []
    for at in progress(range(len(whole.projections)), "Tuning", settings.verbose):
        k = whole.projections[at].shape[1]
        if (choice := search.best(at, k)) is None:
            continue
        for fold, f in zip(folds, choice.functions, strict=True):
            fold.add(at, f)
        if (
            min(effective_rows(np.exp(f.draws.log_weights)) for f in folds)
            < _LEAST_DRAWS
        ):
            break
        problem = whole.problem(at, settings.kernel, choice.bandwidth)
        solver = (
            settings.plan.solver(problem)
            if k > 2
            else NystromSolver(problem, settings.n_centres(k), one_per_centre=True)
        )
        term = whole.add(at, solver.solve(choice.alpha))
        model, choices = replace(model, terms=(*model.terms, term)), [*choices, choice]
    # A tilt that lowers its own rows has put its mass where the folds did not look.
    some, shares = Z[:_N_DRAWS], weights[:_N_DRAWS] / weights[:_N_DRAWS].sum()
    while choices and not shares @ model.tilt(some) > model.integration[0]:
        model, choices = replace(model, terms=model.terms[:-1]), choices[:-1]
    return model, choices
