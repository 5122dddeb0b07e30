"""Linear solvers and reductions."""

from ._cholesky import Cholesky, inverse_and_log_det
from ._iterative import NotConverged, RidgeByIteration
from ._low_rank import thin_factors
from ._reductions import log_sum_exp
from ._ridge import RidgePath
