"""Linear solvers and reductions."""

from ._reductions import log_sum_exp

__all__ = ["log_sum_exp"]
