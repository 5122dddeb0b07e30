"""Which solvers an estimator uses, for its fit and while it tunes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._runtime import check_memory
from ._exact import ExactSolver
from ._nystrom import NystromSolver, nystrom_floats
from ._paths import ExactPath, NystromPath, ScoreMatchingPath, Validation
from ._problem import Problem, Solver

_SEARCH_UNKNOWNS = 400  # Of a bandwidth search. Tuned on the manual's tables.
FEW_VALUES = 100  # Of y: up to this many, every search is exact and complete.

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
