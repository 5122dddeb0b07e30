"""Density and conditional density estimation for scikit-learn."""

from . import datasets, mcmc, metrics, model_selection, plot
from ._compare import Comparison, compare
from ._wrappers import log_density, predict_distribution
from .compose import DensityChain, ResidualKCEF
from .conformal import ConformalRegion
from .distributions import Distribution
from .exp_family import KCEF, KernelExpFamily, NystromKEF
from .meta import MetaCDE, MetaNN, NeuralProcess
from .neural import DDE, RNADE, MixtureDensityNetwork
from .smoothers import LSCDE, EpsilonKDE

__version__ = "0.1.0"

__all__ = [
    "DDE",
    "KCEF",
    "LSCDE",
    "RNADE",
    "Comparison",
    "ConformalRegion",
    "DensityChain",
    "Distribution",
    "EpsilonKDE",
    "KernelExpFamily",
    "MetaCDE",
    "MetaNN",
    "MixtureDensityNetwork",
    "NeuralProcess",
    "NystromKEF",
    "ResidualKCEF",
    "compare",
    "datasets",
    "log_density",
    "mcmc",
    "metrics",
    "model_selection",
    "plot",
    "predict_distribution",
]
