"""The names in pickles of format 1, which named each class by its module.

Every such name is listed here, so any module or package may move or go. The one limit:
a module which keeps a listed path must not give a listed name to another class.
"""

import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any, cast

from ._registry import build, class_of

_SCORERS = [
    "log_likelihood",
    "neg_crps",
    "neg_cde_loss",
    "neg_score_matching_loss",
    "neg_coverage_error",
    "neg_interval_width",
]


class _Retired(SimpleNamespace):
    """The fields of an object whose class is gone, for its holder's migration."""


def _retired(name: str) -> type:
    return _Retired


def _blank(cls: type, version: int) -> Any:
    return object.__new__(cls)


def _same(names: str) -> dict[str, Any]:
    return {name: name for name in names.split()}


#: For each old module and name, the tag of today's class, or a function of the name
#: that returns what stands in for it.
_NAMES: dict[str, dict[str, Any]] = {
    "_compare._result": _same("Comparison"),
    "_kernels._kernel": _same("Kernel"),
    "_nn._layers": _same("Linear MLP Parameter"),
    "base._estimator": {"blank_estimator": lambda _: _blank},
    "compose._base_measure": {"BaseMeasure": _retired},
    "compose._bumps": {"Basis": "TiltBasis"},
    "compose._column": {"Column": "ResidualColumn", "Regression": "LocatedTilt"},
    "compose._density_chain": _same("DensityChain") | {"Factors": "ChainFactors"},
    "compose._features": {"Features": "NystromFeatures"},
    "compose._forest": _same("Forest"),
    "compose._links": {"Link": "ResidualFactor", "Links": "ResidualChain"},
    "compose._location": _same("Location TreeInputs")
    | {"AngleSmoother": "AngleRegression"},
    "compose._residual_kcef": _same("ResidualKCEF"),
    "compose._rows": _same("Compression"),
    "compose._scale": _same("Scale"),
    "compose._smoother": {"Smoother": "KernelRegression"},
    "compose._tilt": _same("Tilt"),
    "conformal._region": _same("ConformalRegion"),
    "datasets._shapes": _same("Grid Ring"),
    "datasets._tasks": _same("CosineTasks TwoGPTasks"),
    "distributions._distribution": _same("Distribution")
    | {"_Marginal": "MarginalModel"},
    "distributions._mesh": _same("Mesh"),
    "distributions._support": _same("Support"),
    "distributions._tilted": _same("TiltedFamily"),
    "distributions._units": _same("Units"),
    "exp_family._base_measure": _same("BaseMeasure"),
    "exp_family._expansion": {"Expansion": "KernelExpansion"},
    "exp_family._kcef": _same("KCEF"),
    "exp_family._kernel_exp_family": _same("KernelExpFamily"),
    "exp_family._models": _same("ConditionalFamily JointFamily"),
    "exp_family._nystrom_kef": _same("NystromKEF"),
    "mcmc._result": _same("MCMCResult"),
    "meta._adapted": _same("AdaptedEstimator"),
    "meta._encoding": {"Encoding": "MetaEncoding"},
    "meta._energy": {"Energy": "MetaEnergy"},
    "meta._latent": _same("LatentProcess"),
    "meta._marginal": {"Marginal": _retired},
    "meta._meta_cde": _same("MetaCDE"),
    "meta._meta_nn": _same("MetaNN"),
    "meta._networks": _same("TaskModel") | {"Networks": "MetaNetworks"},
    "meta._neural_process": _same("NeuralProcess"),
    "meta._scorers": _same("ForwardEmbedding MeanEmbedding TwoWayEmbedding"),
    "metrics._scorers": dict.fromkeys(
        _SCORERS, lambda name: build("Scorer", name=name)
    ),
    "model_selection._few_shot": _same("FewShotSplit"),
    "neural._dde": _same("DDE DDEModel") | {"BaseMeasure": _retired},
    "neural._mixture_network": _same("MixtureDensityNetwork MixtureNetworkModel"),
    "neural._rnade": _same("AutoregressiveNetwork RNADE RNADEModel"),
    "neural._saddle": {"Bumps": "RadialBasis"},
    "plot._calibration": _same("CoverageDisplay PITDisplay"),
    "plot._contours": _same("ContourDisplay"),
    "plot._heat_map": _same("ConditionalDensityDisplay"),
    "plot._rows": _same("DistributionDisplay"),
    "smoothers._epsilon_kde": _same("EpsilonKDE NeighborModel"),
    "smoothers._lscde": _same("LSCDE RatioModel") | {"Basis": "RatioBasis"},
}
_MODULES = {f"skcde.{path}": names for path, names in _NAMES.items()}
_PACKAGES = {module.rpartition(".")[0] for module in _MODULES}


def _resolve(module: str, name: str) -> Any:
    target = _MODULES.get(module, {}).get(name)
    if target is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return class_of(target) if isinstance(target, str) else target(name)


class _Importer:
    """Gives each listed module a ``__getattr__`` for the names that have left it.

    A module that exists is loaded as usual. One that is gone is made empty.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_reload, loader = target is not None, cast(Any, self)
        if is_reload or not (name in _MODULES or name in _PACKAGES):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (f.find_spec(name, path) for f in later)), None)
        if spec is None:
            return ModuleSpec(name, loader, is_package=name in _PACKAGES)
        if name in _MODULES:
            spec.loader, spec.loader_state = loader, spec.loader
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        spec.loader = spec.loader_state or spec.loader  # The usual one runs the code.
        module = ModuleType(spec.name)
        vars(module)["__getattr__"] = partial(_resolve, spec.name)
        return module

    def exec_module(self, module: ModuleType) -> None:
        """Leave a module that is gone empty."""


def install_retired_modules() -> None:
    """Let pickle find the names of format 1. Call it before importing any of them."""
    sys.meta_path.insert(0, _Importer())
