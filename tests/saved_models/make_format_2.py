"""Write ``format_2.pickle.gz``: ``python tests/saved_models/make_format_2.py``.

Once 0.2.0 is released the file stands for what users have on disk, and is never made
again. It holds no object of pandas or scikit-learn, so it opens under any version.
"""

import gzip
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent
sys.path[:0] = str(HERE), str(HERE.parent / "helpers")

from estimators import CONDITIONAL, UNCONDITIONAL, hasty  # noqa: E402
from objects import answers, rows  # noqa: E402

import skcde  # noqa: E402

POSITIVE = {"support": (0, np.inf)}
CENSORABLE = skcde.AutoCDE, skcde.ResidualKCEF, skcde.MixtureDensityNetwork


def raw_frame(X):
    """Return numbers with gaps, few and many categories, and booleans."""
    n = np.arange(len(X))
    return pd.DataFrame(
        {
            "size": np.where(n % 7 == 1, np.nan, X[:, 0]),
            "colour": np.where(n % 9 == 2, None, np.where(X[:, 1] > 0, "red", "blue")),
            "shelf": [
                f"s{rank * 13 // len(X)}" for rank in X[:, 0].argsort().argsort()
            ],
            "is_new": n % 2 == 0,
        }
    )


def every_estimator_and_kind():
    X, y = rows(24)
    times, box = np.exp(2 * y), [(0, np.inf), (-4, 4)]
    kinds = {
        "plain": ({}, y),
        "angle": ({"periodic": True}, 3 * y),
        "counts": (POSITIVE | {"resolution": 1}, times.round()),
        "zeros": (POSITIVE | {"atoms": [0]}, times * (np.arange(24) % 3 > 0)),
        "two columns": ({"support": box, "periodic": [False, True]}, np.c_[times, y]),
    }
    for cls in CONDITIONAL:
        for label, (kind, target) in kinds.items():
            yield label, hasty(cls, **kind).fit(X, target), (X, target)
        yield "frame", hasty(cls).fit(raw_frame(X), y), (raw_frame(X), y)
    ends = skcde.censored(times, np.where(np.arange(24) % 3, times, np.inf))
    for cls in CENSORABLE:
        yield "censored", hasty(cls, **POSITIVE).fit(X, ends), (X, ends)
    for cls in UNCONDITIONAL:
        for table in X, np.c_[X, y]:
            yield f"{table.shape[1]} columns", hasty(cls).fit(table), (table,)


def models_of_more_rows():
    """Yield those with parts that few rows leave out: networks, forests and codes."""
    X, y = rows(130)
    frame, counts = raw_frame(X), np.exp(y).round() * (X[:, 1] > -0.5)
    model = hasty(skcde.AutoCDE, resolution=1, atoms=[0], **POSITIVE)
    yield "zero-inflated counts", model.fit(X, counts), (X, counts)
    data = X[:40], np.exp(3 * y[:40])
    yield "long tail", hasty(skcde.AutoCDE, effort=0.2).fit(*data), data
    model = hasty(skcde.ResidualKCEF)
    model.fit(
        frame, y, sample_weight=1 + np.arange(130) % 3, groups=np.arange(130) // 2
    )
    yield "weights and groups", model, (frame, y)
    table = frame.drop(columns="shelf").assign(count=counts)[:60]
    chain = skcde.DensityChain(infer_types=True, random_state=0)
    yield "categories", chain.fit(table), (table,)


def models_of_models():
    X, y = rows(24)
    quick = hasty(skcde.LSCDE)
    stack = skcde.StackedCDE([("a", quick), ("b", hasty(skcde.EpsilonKDE))], cv=2)
    statistic = skcde.StatisticRegressor(quick, 0.9)
    for model in stack, statistic, skcde.ConformalRegion(quick, random_state=0):
        yield "plain", model.fit(X, y), (X, y)
    yield "of a stack", stack.predict_distribution(X[:3]), (y,)
    result = skcde.compare([quick], X, y, 2, verbose=False, return_estimator=True)
    yield "with its models", result, ()
    X, y, _ = skcde.datasets.make_cosine_tasks(4, n_samples=12, random_state=0)
    for cls in skcde.MetaCDE, skcde.MetaNN, skcde.NeuralProcess:
        meta = hasty(cls, task_column=0, support=(0, 1)).fit(X, y)
        yield "tasks", meta, (X[::-5], y[::-5])
        yield cls.__name__, skcde.adapt(meta, X[:9, 1:], y[:9]), (X[:, 1:], y)


def record(thing, data):
    """Return the pickle, the rows that it was asked about, and its answers."""
    plain = [
        part[:3].to_dict("list") if isinstance(part, pd.DataFrame) else part[:3]
        for part in data
    ]
    return pickle.dumps(thing, protocol=5), plain, answers(thing, data)


if __name__ == "__main__":
    assert skcde.__version__ == "0.2.0"
    saved = {
        f"{type(thing).__name__}, {label}": record(thing, data)
        for part in (every_estimator_and_kind, models_of_more_rows, models_of_models)
        for label, thing, data in part()
    }
    path = HERE / "format_2.pickle.gz"
    path.write_bytes(gzip.compress(pickle.dumps(saved, protocol=5), mtime=0))
    print(f"{len(saved)} objects, {path.stat().st_size / 1e6:.2f} MB")
