"""Density and conditional density estimation for scikit-learn."""

from ._wrappers import log_density, predict_distribution
from .distributions import Distribution
from .exp_family import KCEF, KernelExpFamily, NystromKEF
from .smoothers import LSCDE, EpsilonKDE

__version__ = "0.1.0"

__all__ = [
    "KCEF",
    "LSCDE",
    "Distribution",
    "EpsilonKDE",
    "KernelExpFamily",
    "NystromKEF",
    "log_density",
    "predict_distribution",
]
