"""Radial kernels and their derivatives, as fused numba loops."""

from ._kernel import KERNELS, Kernel, squared_distances
from ._loops import negative_exp
