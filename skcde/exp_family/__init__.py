"""Kernel exponential families, fitted by score matching."""

from ._kcef import KCEF
from ._kernel_exp_family import KernelExpFamily
from ._nystrom_kef import NystromKEF

__all__ = ["KCEF", "KernelExpFamily", "NystromKEF"]
