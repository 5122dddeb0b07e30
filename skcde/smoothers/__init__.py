"""Conditional estimators whose densities are mixtures of kernels on training rows."""

from ._epsilon_kde import EpsilonKDE
from ._lscde import LSCDE

__all__ = ["LSCDE", "EpsilonKDE"]
