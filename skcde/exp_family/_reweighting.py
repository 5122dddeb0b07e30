"""Let the likelihood set what score matching cannot see.

Across an empty gap the score-matching loss is flat, so the weights of separate modes
come out arbitrary. One step mends that: add to f the g that minimises

    (rise in the penalised score-matching loss) + weight * (negative log-likelihood).

g moves freely where there are no rows and hardly changes the gradient where there are.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from .._linalg import Cholesky, log_sum_exp
from ._held_out import Nodes
from ._paths import NystromPath
from ._problem import Expansion, Problem
from ._solvers import NystromSolver

_UNKNOWNS, _MAX_ROWS = 600, 10_000


@dataclass(frozen=True)
class Masses:
    """The log masses of some points as nodes, and the basis of g at them."""

    logs: np.ndarray  # (points,)
    basis: np.ndarray  # (points, functions)


def ranking_loss(
    beta: np.ndarray, rows: Masses, nodes: Masses, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the mean negative log share of a row among the nodes, and its gradient."""
    logs = nodes.logs + nodes.basis @ beta
    total = log_sum_exp(logs)
    margins = total - rows.logs - rows.basis @ beta
    weights = weights / weights.sum()
    by_margins = expit(margins) * weights
    shares = np.exp(np.maximum(logs - total, -200))
    gradient = by_margins.sum() * shares @ nodes.basis - by_margins @ rows.basis
    return float(np.logaddexp(0, margins) @ weights), gradient


def likelihood_step(
    hessian: Cholesky,
    weight: float,
    rows: Masses,
    nodes: Masses,
    row_weights: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Return g's coefficients, given the `hessian` of the score-matching loss."""
    gain = np.sqrt(weight)

    def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
        # In these coordinates the score-matching loss rises by weight * |z|^2 / 2.
        beta = gain * hessian.backward(z)
        loss, gradient = ranking_loss(beta, rows, nodes, row_weights)
        return loss + z @ z / 2, gain * hessian.forward(gradient) + z

    options = {"maxiter": 500, "ftol": 1e-14, "gtol": tolerance, "maxcor": 30}
    start = np.zeros(nodes.basis.shape[1])
    z = minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
    return gain * hessian.backward(z)


def reweighted(
    f: Expansion, problem: Problem, nodes: Nodes, alpha: float, weight: float
) -> Expansion:
    """Return f + g, where g lies on f's first centres: the problem's first rows."""
    d, rows = problem.Y.shape[1], problem[:_MAX_ROWS]
    m = min(len(f.centres), max(_UNKNOWNS // d, 1))
    solver = NystromSolver(rows, m, one_per_centre=False)

    def masses(Y: np.ndarray, log_weights: np.ndarray) -> Masses:
        logs = f.values(Y) + problem.base.logpdf(Y) + log_weights
        return Masses(logs, solver.basis.y_values(Y))

    beta = likelihood_step(
        solver.basis.hessian(solver.square, alpha),
        weight,
        masses(rows.Y, nodes.log_weights_at(rows.Y)),
        masses(nodes.points, nodes.log_weights),
        rows.weights,
        tolerance=1e-4,
    )
    directions = f.directions.copy()
    directions[:, :m] += beta.reshape(d, m)
    return replace(f, directions=directions)


def reweighted_scores(
    path: NystromPath, nodes: Nodes, alpha: float, weight: float
) -> Callable[[int], np.ndarray]:
    """Return the map from a fold to its held-out scores, after a step on its basis."""
    problem, basis, validation = path.problem, path.basis, path.validation
    at_nodes = basis.y_values(nodes.points)
    node_logs = problem.base.logpdf(nodes.points) + nodes.log_weights

    def of_fold(fold: int) -> np.ndarray:
        rows = problem[validation.trains[fold][:_MAX_ROWS]]
        (beta, hessian), at_rows = path.fit(fold, alpha), basis.y_values(rows.Y)
        logs = problem.base.logpdf(rows.Y) + nodes.log_weights_at(rows.Y)
        of_rows = Masses(logs + at_rows @ beta, at_rows)
        of_nodes = Masses(node_logs + at_nodes @ beta, at_nodes)
        step = likelihood_step(hessian, weight, of_rows, of_nodes, rows.weights, 2e-2)
        return path.scores(fold, beta + step)

    return of_fold
