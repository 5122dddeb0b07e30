"""Radial kernels and their derivatives, as fused numba loops."""

from ._kernel import KERNELS, Kernel

__all__ = ["KERNELS", "Kernel"]
