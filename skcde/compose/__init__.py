"""Estimators that are composed of any other estimators."""

from ..residual import ResidualKCEF
from ._density_chain import DensityChain
from ._stacked import StackedCDE
from ._statistic import StatisticRegressor

__all__ = ["DensityChain", "ResidualKCEF", "StackedCDE", "StatisticRegressor"]
