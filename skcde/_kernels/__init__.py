"""Radial kernels and their derivatives, as fused numba loops."""

from ._kernel import KERNELS, Kernel, squared_distances

__all__ = ["KERNELS", "Kernel", "squared_distances"]
