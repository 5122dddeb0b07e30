"""Density and conditional density estimation for scikit-learn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._persistence import install_retired_modules

if TYPE_CHECKING:
    from . import datasets, mcmc, metrics, model_selection, plot
    from ._adapt import adapt
    from ._compare import Comparison, compare
    from ._data import censored
    from ._outliers import OutlierDetector
    from ._wrappers import log_density, predict_distribution
    from .auto import AutoCDE
    from .compose import DensityChain, StackedCDE, StatisticRegressor
    from .conformal import ConformalRegion
    from .distributions import Distribution
    from .exp_family import KCEF, KernelExpFamily, NystromKEF
    from .meta import AdaptedEstimator, MetaCDE, MetaNN, NeuralProcess
    from .neural import DDE, RNADE, MixtureDensityNetwork
    from .residual import ResidualKCEF
    from .smoothers import LSCDE, EpsilonKDE

__version__ = "0.3.0"

install_retired_modules()

__all__ = [
    "DDE",
    "KCEF",
    "LSCDE",
    "RNADE",
    "AdaptedEstimator",
    "AutoCDE",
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
    "OutlierDetector",
    "ResidualKCEF",
    "StackedCDE",
    "StatisticRegressor",
    "adapt",
    "censored",
    "compare",
    "datasets",
    "log_density",
    "mcmc",
    "metrics",
    "model_selection",
    "plot",
    "predict_distribution",
]

# Names are imported on first use, so that a program pays only for what it needs.
_HOMES = {
    "_adapt": ("adapt",),
    "_compare": ("Comparison", "compare"),
    "_data": ("censored",),
    "_outliers": ("OutlierDetector",),
    "_wrappers": ("log_density", "predict_distribution"),
    "auto": ("AutoCDE",),
    "compose": ("DensityChain", "StackedCDE", "StatisticRegressor"),
    "conformal": ("ConformalRegion",),
    "distributions": ("Distribution",),
    "exp_family": ("KCEF", "KernelExpFamily", "NystromKEF"),
    "meta": ("AdaptedEstimator", "MetaCDE", "MetaNN", "NeuralProcess"),
    "neural": ("DDE", "RNADE", "MixtureDensityNetwork"),
    "residual": ("ResidualKCEF",),
    "smoothers": ("LSCDE", "EpsilonKDE"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{home}", __name__), name)
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
