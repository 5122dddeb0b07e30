"""Linear solvers and reductions."""

from ._iterative import NotConverged, RidgeByIteration
from ._low_rank import thin_factors
from ._reductions import log_sum_exp
from ._ridge import RidgePath, cholesky_solution

__all__ = [
    "NotConverged",
    "RidgeByIteration",
    "RidgePath",
    "cholesky_solution",
    "log_sum_exp",
    "thin_factors",
]
