"""Cross-validated score-matching fits, and which of them an estimator tunes by."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._linalg import Cholesky
from .._runtime import check_memory, row_blocks
from ..base import (
    PenaltyPath,
    fold_mean,
    map_folds,
    robust_mean,
    robust_mean_gradient,
    shared_parts,
)
from ._held_out import ValidationScorer, scores_of
from ._problem import Problem, Solver
from ._solvers import ExactSolver, NystromBasis, NystromSolver, nystrom_floats

_STEP = 1e-5  # Of the finite difference that gives a Laplacian, in bandwidths.

_SEARCH_UNKNOWNS = 400  # Of a bandwidth search. Tuned on the manual's tables.
FEW_VALUES = 100  # Of y: up to this many, every search is exact and complete.


@dataclass(frozen=True)
class Validation:
    """A problem's folds: each one's training rows, and a scorer of the others."""

    problem: Problem
    trains: Sequence[np.ndarray]
    scorers: Sequence[ValidationScorer]

    @cached_property
    def weights(self) -> np.ndarray:
        """Those of all the held-out rows."""
        return np.concatenate([scorer.rows.weights for scorer in self.scorers])

    @cached_property
    def parts(self) -> tuple[list[np.ndarray], np.ndarray]:
        return shared_parts(self.trains, self.problem.weights)

    def mean(self, scores: Sequence[np.ndarray]) -> float:
        return float(robust_mean(np.concatenate(scores), self.weights))

    def base_score(self) -> float:
        """Return the held-out score of q0 alone."""
        return self.mean([scorer.base_scores() for scorer in self.scorers])


class ScoreMatchingPath(PenaltyPath):
    """A path whose folds are solved and scored side by side."""

    validation: Validation
    n_unknowns: int

    @abstractmethod
    def fold_scores(self, fold: int, alpha: float) -> np.ndarray:
        """Return the scores of a fold's held-out rows."""

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return map_folds(function, items, self.n_unknowns)

    def score(self, alpha: float) -> float:
        folds = range(len(self.validation.trains))
        return self.validation.mean(
            self.map(lambda k: self.fold_scores(k, alpha), folds)
        )


class ExactPath(ScoreMatchingPath):
    """The exact solutions, for which each fold has a solver of its own."""

    def __init__(
        self, validation: Validation, bandwidths: np.ndarray, solver: str = "dense"
    ) -> None:
        problem = validation.problem.with_bandwidths(bandwidths)
        self.validation = validation
        self.n_unknowns = problem.Y[validation.trains[0]].size
        self._solvers = self.map(
            lambda train: ExactSolver(problem[train], solver, searching=True),
            validation.trains,
        )
        self._x_values = [
            each.centres.x_values(scorer.rows.X)
            for each, scorer in zip(self._solvers, validation.scorers, strict=True)
        ]

    def fold_scores(self, fold: int, alpha: float) -> np.ndarray:
        f = self._solvers[fold].solve(alpha)
        return scores_of(self.validation.scorers[fold], f, self._x_values[fold])


class NystromPath(ScoreMatchingPath):
    """Nystrom solutions. The folds share their centres, and so every kernel matrix.

    A centre at a held-out row leaks little: it only brings a fold's fit closer to the
    exact solution for its training rows.
    """

    def __init__(
        self,
        validation: Validation,
        bandwidths: np.ndarray,
        n_centres: int,
        one_per_centre: bool,
    ) -> None:
        self.validation = validation
        self.problem = problem = validation.problem.with_bandwidths(bandwidths)
        self.has_slopes = problem.X.shape[1] > 0
        sets, means = validation.parts
        centres = problem[np.sort(np.concatenate(sets))[:n_centres]]
        self.basis = basis = NystromBasis.at(centres, one_per_centre)
        self.n_unknowns = len(basis)
        sums = self.map(lambda rows: basis.sums(problem[rows]), sets)
        squares, linears = zip(*sums, strict=True)
        self._squares = self.map(lambda mean: fold_mean(mean, squares), list(means))
        self._linears = means @ np.array(linears)
        nodes = validation.scorers[0].nodes
        jobs = [lambda: basis.y_values(nodes), lambda: basis.gram]
        self._at_nodes = self.map(lambda job: job(), jobs)[0]
        self._tables = self.map(self._tabulate, validation.scorers)

    def _tabulate(self, scorer: ValidationScorer) -> tuple[np.ndarray, Any]:
        """Return the basis at the scorer's points, and its factor in x at the rows."""
        at_points = self.basis.y_values(scorer.points)
        x_values = self.basis.x_values(scorer.rows.X)
        if x_values is not None:
            at_points *= x_values
        return at_points, x_values

    def fit(self, fold: int, alpha: float) -> tuple[np.ndarray, Cholesky]:
        """Return a fold's coefficients, and the factor of its Hessian."""
        hessian = self.basis.hessian(self._squares[fold], alpha)
        return hessian.solve(-self._linears[fold]), hessian

    def _values(self, fold: int, beta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at_points, x_values = self._tables[fold]
        if x_values is None:
            return at_points @ beta, self._at_nodes @ beta
        return at_points @ beta, (x_values * beta) @ self._at_nodes.T

    def scores(self, fold: int, beta: np.ndarray) -> np.ndarray:
        """Return the scores of a fold's held-out rows, for any coefficients."""
        return self.validation.scorers[fold].scores(*self._values(fold, beta))

    def fold_scores(self, fold: int, alpha: float) -> np.ndarray:
        return self.scores(fold, self.fit(fold, alpha)[0])

    def slopes(self, alpha: float) -> np.ndarray:
        """Return the score's gradient in x's log bandwidths, by the adjoint method.

        With A beta = -h and A adjoint = d score / d beta, the score changes through
        beta by -adjoint . (dh + dA beta).
        """
        scorers: Any = self.validation.scorers
        folds = range(len(scorers))
        fits = self.map(lambda fold: self.fit(fold, alpha), folds)
        betas = np.array([beta for beta, _ in fits])
        parts = self.map(
            lambda k: scorers[k].gradients(*self._values(k, betas[k])), folds
        )
        scores = np.concatenate([part[0] for part in parts])
        ends = np.cumsum([len(part[0]) for part in parts])[:-1]
        by_scores = np.split(
            robust_mean_gradient(scores, self.validation.weights), ends
        )

        def of_held_out(fold: int) -> tuple[np.ndarray, np.ndarray]:
            (_, own, others), (at_points, x_values) = parts[fold], self._tables[fold]
            by_row = own[:, None] * at_points + x_values * (others @ self._at_nodes)
            by_row *= by_scores[fold][:, None]
            direct = self._through_kernel(scorers[fold].rows.X, by_row * betas[fold])
            return direct, fits[fold][1].solve(by_row.sum(0))

        direct, adjoints = map(
            np.array, zip(*self.map(of_held_out, folds), strict=True)
        )
        sets, means = self.validation.parts
        blocks = [
            (self.problem[rows[block]], adjoints * mean[:, None])
            for rows, mean in zip(sets, means.T, strict=True)
            for block in row_blocks(len(rows), 8 * self.basis.directions.size)
        ]
        of_rows = self.map(lambda b: self._through_rows(b[0], b[1], betas), blocks)
        X = np.tile(self.basis.centres.X, (len(self.basis.directions), 1))
        of_gram = self._through_kernel(
            X, alpha * self.basis.gram * (adjoints.T @ betas)
        )
        return direct.sum(0) - sum(of_rows) - of_gram

    def _through_kernel(self, X: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Turn a gradient in the basis's log factors in x into one in bandwidths."""
        centres = self.basis.centres
        slopes = slopes.reshape(len(X), -1, len(centres)).sum(1)
        return centres.x_kernel.bandwidth_gradient(X, centres.X, slopes)

    def _through_rows(
        self, rows: Problem, adjoints: np.ndarray, betas: np.ndarray
    ) -> np.ndarray:
        """Return the gradient of adjoint . (h + B'B beta), summed over the folds."""
        B, base = self.basis.derivatives(rows)[0], rows.base_slopes()
        slopes = np.zeros(B.shape[1:])
        for j, step in enumerate(np.diag(_STEP * rows.y_kernel.bandwidth)):
            moved = self.basis.derivatives(replace(rows, Y=rows.Y + step))[0][j]
            slopes += (moved - B[j]) * (adjoints.sum(0) / step[j])
            of_model = B[j] @ betas.T + base[j, :, None]
            slopes += B[j] * (of_model @ adjoints + B[j] @ adjoints.T @ betas)
        return self._through_kernel(rows.X, slopes * rows.weights[:, None])


Paths = Callable[[Validation, np.ndarray], ScoreMatchingPath]


@dataclass(frozen=True)
class Plan:
    """How an estimator solves its problems, whose rows come in random order.

    `solver` makes the fit, and `paths` cross-validates it. The bandwidth search takes
    the cheaper `search_paths`, on at most `search_rows` training rows. With
    `polish_rows`, it ends with a few steps by `paths` on that many.
    """

    solver: Callable[[Problem], Solver]
    paths: Paths
    search_paths: Paths
    search_rows: int
    held_out_rows: int
    polish_rows: int = 0

    def is_search_final(self, n_rows: int) -> bool:
        """Whether the search already saw the real solver on nearly all the rows."""
        return self.search_paths is self.paths and n_rows <= 1.25 * self.search_rows

    def grown(self, n_rows: int) -> "Plan":
        """Return the plan with a larger search, if the fit is large enough to pay.

        Otherwise the noise of the search would outweigh what further rows bring.
        """
        factor = min(max(n_rows / 100_000, 1), 5)
        return replace(
            self,
            search_rows=int(factor * self.search_rows),
            held_out_rows=int(factor * self.held_out_rows),
        )


def _nystrom_paths(n_centres: int, one_per_centre: bool) -> Paths:
    return partial(NystromPath, n_centres=n_centres, one_per_centre=one_per_centre)


def nystrom_plan(
    n_centres: int,
    n_columns: int,
    one_per_centre: bool,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Plan:
    """Return the plan of a Nystrom fit, or refuse one that cannot fit in memory."""
    each = 1 if one_per_centre else n_columns
    check_memory(
        nystrom_floats(n_centres * each),
        f"A fit with {n_centres:,} centres",
        f"Use n_components={max(2000 // each, 1)}.",
    )
    search_paths = paths = _nystrom_paths(n_centres, one_per_centre)
    if n_centres * each > 1.2 * _SEARCH_UNKNOWNS:
        # In two columns, more centres serve better than both axes at each.
        is_thin = one_per_centre or n_columns == 2
        count = _SEARCH_UNKNOWNS if is_thin else max(500 // n_columns, 1)
        search_paths = _nystrom_paths(min(count, _SEARCH_UNKNOWNS), is_thin)
    solver = partial(NystromSolver, n_centres=n_centres, one_per_centre=one_per_centre)
    return Plan(
        partial(solver, n_jobs=n_jobs, verbose=verbose),
        paths,
        search_paths,
        search_rows=max(4000 // n_columns, 400),
        held_out_rows=1000 if n_columns <= 2 else 150,
    )


def exact_plan(n_rows: int, n_columns: int, solver: str = "dense") -> Plan:
    """Return the plan of an exact fit, which searches by Nystrom unless it is tiny."""
    paths: Paths = partial(ExactPath, solver=solver)
    real = partial(ExactSolver, solver=solver)
    if n_rows * n_columns <= FEW_VALUES:
        return Plan(real, paths, paths, n_rows, n_rows)
    if n_rows * n_columns <= _SEARCH_UNKNOWNS:
        plan = nystrom_plan(n_rows, n_columns, one_per_centre=False)
    else:
        count = _SEARCH_UNKNOWNS if n_columns <= 2 else 500
        search_paths = _nystrom_paths(count, one_per_centre=True)
        plan = replace(nystrom_plan(1, n_columns, True), search_paths=search_paths)
    held_out_rows = min(plan.held_out_rows, 500)
    return replace(plan, solver=real, paths=paths, held_out_rows=held_out_rows)
