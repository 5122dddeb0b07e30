"""Estimators that are composed of any other estimators."""

from ..residual import ResidualKCEF
from ._density_chain import DensityChain

__all__ = ["DensityChain", "ResidualKCEF"]
