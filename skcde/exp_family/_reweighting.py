"""Let the likelihood set what score matching cannot see.

Across an empty gap the score-matching loss is flat, so the weights of separate modes
come out arbitrary. One step mends that: add to f the g that minimises

    (rise in the penalised score-matching loss) + weight * (negative log-likelihood).

g moves freely where there are no rows and hardly changes the gradient where there are.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import expit

from .._linalg import log_sum_exp
from ._expansion import Expansion
from ._held_out import Nodes
from ._nystrom import NystromSolver
from ._problem import Problem

_UNKNOWNS, _MOST_ROWS = 600, 10_000


def ranking_loss(
    z: np.ndarray,
    at_rows: np.ndarray,
    row_logs: np.ndarray,
    at_nodes: np.ndarray,
    node_logs: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Return the mean negative log share of a row among the nodes, and its gradient.

    The features `at_rows` and `at_nodes`, times `z`, add to the log masses.
    """
    logs = node_logs + at_nodes @ z
    total = log_sum_exp(logs)
    margins = total - row_logs - at_rows @ z
    pull = expit(margins) / len(margins)
    gradient = pull.sum() * np.exp(logs - total) @ at_nodes - pull @ at_rows
    return float(np.logaddexp(0, margins).mean()), gradient


def reweighted(
    f: Expansion, problem: Problem, nodes: Nodes, alpha: float, weight: float
) -> Expansion:
    """Return f + g, where g lies on f's first centres: the problem's first rows."""
    d, base = problem.Y.shape[1], problem.base
    rows, m = problem[:_MOST_ROWS], min(len(f.centres), max(_UNKNOWNS // d, 1))
    solver = NystromSolver(rows, path=False, n_centres=m, one_per_centre=False)
    root = cholesky(solver.curvature(alpha) / weight, lower=True)

    def tabulated(Y: np.ndarray, log_weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return features in which the loss rises by |z|^2 / 2, and log masses."""
        terms = [f.kernel.terms(Y, f.centres[:m], e, 0.0) for e in solver.directions]
        features = solve_triangular(root, np.hstack(terms).T, lower=True).T
        return features, f.values(Y) + base.logpdf(Y) + log_weights

    tables = (
        *tabulated(rows.Y, nodes.log_weights_at(rows.Y)),
        *tabulated(nodes.points, nodes.log_weights),
    )

    def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = ranking_loss(z, *tables)
        return loss + z @ z / 2, gradient + z

    options = {"maxiter": 500, "ftol": 1e-14, "gtol": 1e-8}
    z = minimize(
        objective, np.zeros(m * d), jac=True, method="L-BFGS-B", options=options
    ).x
    directions = f.directions.copy()
    directions[:, :m] += solve_triangular(root.T, z).reshape(d, m)
    return replace(f, directions=directions)
