"""Linear solvers and reductions."""

from ._iterative import NotConverged, RidgeByIteration
from ._low_rank import thin_factors
from ._reductions import log_sum_exp
from ._ridge import Cholesky, RidgePath

__all__ = [
    "Cholesky",
    "NotConverged",
    "RidgeByIteration",
    "RidgePath",
    "log_sum_exp",
    "thin_factors",
]
