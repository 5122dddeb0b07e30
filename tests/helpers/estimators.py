"""Every public estimator, found by inspection so that none can be forgotten."""

import inspect
from functools import cache

import numpy as np
import pytest

import skcde
from skcde.base import ConditionalDensityEstimator, DensityEstimator


def _subclasses(base):
    members = (getattr(skcde, name) for name in skcde.__all__)
    classes = [m for m in members if inspect.isclass(m) and issubclass(m, base)]
    # These two are made of other estimators, and have tests of their own.
    return [c for c in classes if c not in (skcde.AdaptedEstimator, skcde.StackedCDE)]


CONDITIONAL = _subclasses(ConditionalDensityEstimator)
UNCONDITIONAL = _subclasses(DensityEstimator)
ALL = CONDITIONAL + UNCONDITIONAL

# For tests of the interface, where the quality of the fit does not matter.
_TINY_NETWORK = {"max_iter": 10, "hidden_layer_sizes": (8,), "n_components": 4}
_HASTY = {
    "AutoCDE": {"effort": 0.05},
    "KCEF": {"bandwidth_x": 1.0, "bandwidth_y": 1.0},
    "LSCDE": {"bandwidth": 0.5},
    "KernelExpFamily": {"bandwidth": 1.5, "alpha": 0.3},
    "NystromKEF": {"bandwidth": 1.5, "alpha": 0.3, "n_components": 10},
    "DensityChain": {"estimator": skcde.LSCDE(bandwidth=0.5, alpha=0.01)},
    "DDE": {"max_iter": 2},
    "MixtureDensityNetwork": _TINY_NETWORK,
    "RNADE": _TINY_NETWORK,
    "MetaCDE": _TINY_NETWORK,
    "MetaNN": _TINY_NETWORK,
    "NeuralProcess": _TINY_NETWORK,
}


def default(cls, **parameters):
    return cls(random_state=0, **parameters)


def hasty(cls, **parameters):
    return default(cls, **_HASTY.get(cls.__name__, {}) | parameters)


def each(classes):
    return pytest.mark.parametrize("cls", classes, ids=lambda cls: cls.__name__)


def noisy_sine(n=80, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return X, np.sin(X[:, 0]) + 0.4 * rng.normal(size=n)


def data_for(model, X, y):
    """Return `fit`'s arguments. An unconditional model gets X's first column and y."""
    if isinstance(model, ConditionalDensityEstimator):
        return X, y
    return (np.column_stack([X[:, 0], y]),)


@cache
def shared_fit(cls):
    """Return a hasty fit and its data, for tests that change neither."""
    model = hasty(cls)
    data = data_for(model, *noisy_sine(40))
    return model.fit(*data), data
