"""The names in pickles of format 1, which named each class by its module.

A class that still stands where it stood needs no entry. If it has left a module that
still exists, that module says ``__getattr__ = retired_names(__name__)``.
"""

import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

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


#: For each old module and name, the tag of today's class, or a function of the name
#: that returns what stands in for it.
_MOVED: dict[str, dict[str, Any]] = {
    "compose._base_measure": {"BaseMeasure": _retired},
    "compose._bumps": {"Basis": "TiltBasis"},
    "compose._column": {"Column": "ResidualColumn", "Regression": "LocatedTilt"},
    "compose._features": {"Features": "NystromFeatures"},
    "compose._forest": {"Forest": "Forest"},
    "compose._links": {"Link": "ResidualFactor", "Links": "ResidualChain"},
    "compose._location": {
        "AngleSmoother": "AngleRegression",
        "Location": "Location",
        "TreeInputs": "TreeInputs",
    },
    "compose._residual_kcef": {"ResidualKCEF": "ResidualKCEF"},
    "compose._rows": {"Compression": "Compression"},
    "compose._scale": {"Scale": "Scale"},
    "compose._smoother": {"Smoother": "KernelRegression"},
    "compose._tilt": {"Tilt": "Tilt"},
    "distributions._distribution": {"_Marginal": "MarginalModel"},
    "distributions._mesh": {"Mesh": "Mesh"},
    "meta._marginal": {"Marginal": _retired},
    "neural._dde": {"BaseMeasure": _retired},
    "neural._saddle": {"Bumps": "RadialBasis"},
    "metrics._scorers": dict.fromkeys(
        _SCORERS, lambda name: build("Scorer", name=name)
    ),
    "base._estimator": {"blank_estimator": lambda _: _blank},
}
#: Modules in `_MOVED` that still exist.
_STILL_THERE: set[str] = {
    "distributions._distribution",
    "meta._marginal",
    "metrics._scorers",
    "neural._dde",
    "neural._saddle",
}


def retired_names(module: str) -> Callable[[str], Any]:
    """Return a ``__getattr__`` that resolves the names that have left `module`."""

    def resolve(name: str) -> Any:
        target = _MOVED[module.removeprefix("skcde.")].get(name)
        if target is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return class_of(target) if isinstance(target, str) else target(name)

    return resolve


def install_retired_modules() -> None:
    """Let pickle import the modules of format 1 that are gone."""
    for name in _MOVED.keys() - _STILL_THERE:
        module = sys.modules[f"skcde.{name}"] = ModuleType(f"skcde.{name}")
        vars(module)["__getattr__"] = retired_names(module.__name__)
