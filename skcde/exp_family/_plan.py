"""Which solvers an estimator uses, for its fit and while it tunes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from .._runtime import check_memory
from ._nystrom import NystromSolver, nystrom_floats
from ._problem import Problem, Solver

_ROUGH_UNKNOWNS = 500


@dataclass(frozen=True)
class Plan:
    """How an estimator solves its problems.

    ``solver(problem, path)`` is the real one, and `rough_solver` a cheaper one that
    serves the bandwidth search on `rough_rows` rows. Rows come in random order.
    """

    solver: Callable[[Problem, bool], Solver]
    rough_solver: Callable[[Problem, bool], Solver]
    rough_rows: int
    held_out_rows: int

    def is_rough_enough(self, n_rows: int) -> bool:
        """Whether the search already saw the real solver on nearly all the rows."""
        return self.rough_solver is self.solver and n_rows <= 1.25 * self.rough_rows

    def grown(self, n_rows: int) -> "Plan":
        """Return the plan with a larger search, if the fit is large enough to pay.

        Otherwise the luck of the search would outweigh what further rows bring.
        """
        factor = min(max(n_rows / 100_000, 1), 5)
        return replace(
            self,
            rough_rows=int(factor * self.rough_rows),
            held_out_rows=int(factor * self.held_out_rows),
        )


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
    solver = partial(NystromSolver, n_centres=n_centres, one_per_centre=one_per_centre)
    real = partial(solver, n_jobs=n_jobs, verbose=verbose)
    rough = real
    if n_centres * each > 1.2 * _ROUGH_UNKNOWNS:
        rough = partial(solver, n_centres=max(_ROUGH_UNKNOWNS // each, 1))
    return Plan(
        real,
        rough,
        max(4000 // n_columns, 400),
        held_out_rows=1000 if n_columns <= 2 else 150,
    )
