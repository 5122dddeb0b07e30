"""Estimators that are built from other models."""

from ._density_chain import DensityChain
from ._residual_kcef import ResidualKCEF

__all__ = ["DensityChain", "ResidualKCEF"]
