"""Small fitted models. ``format_1.pickle.gz`` holds those that skcde 0.1.0 made."""

import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "helpers"))

from estimators import ALL, CONDITIONAL, data_for, hasty, noisy_sine  # noqa: E402

import skcde  # noqa: E402


def fitted_models():
    """Yield a name, a fitted model and its training data."""
    X, y = noisy_sine(24)
    for cls in ALL:
        model = hasty(cls)
        data = data_for(model, X, y)
        yield cls.__name__, model.fit(*data), data
    Y = np.column_stack([np.abs(y), X[:, 1]])
    box = {"support": [(0, np.inf), (-4, 4)], "periodic": [False, True]}
    for cls in CONDITIONAL:
        yield f"{cls.__name__}, two columns", hasty(cls, **box).fit(X, Y), (X, Y)
    wide = np.column_stack([X, y])
    yield "NystromKEF, three columns", hasty(skcde.NystromKEF).fit(wide), (wide,)
    yield "adapted", hasty(skcde.MetaCDE).fit(X, y).adapt(X[:9], y[:9]), (X, y)
    region = skcde.ConformalRegion(hasty(skcde.LSCDE), random_state=0)
    yield "ConformalRegion", region.fit(X, y), (X, y)


def answers(model, data):
    """Return some numbers that depend on all of a model's fitted state."""
    data = [part[:3] for part in data]
    if hasattr(model, "predict_region"):
        return np.vstack(model.predict_region(data[0], 0.5))
    return model.log_density(*data)
