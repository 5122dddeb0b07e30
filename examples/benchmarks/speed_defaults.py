"""Speed on default settings: beside an earlier release, peers, threads and sizes.

    python examples/benchmarks/speed_defaults.py [--old PYTHON] [NAME ...]

PYTHON is the interpreter of an environment that has the earlier release and pandas.
Run it on an idle machine, with no thread variable set. Compiling is not counted.
The data are read from the folder in SKCDE_DATA.
"""

import argparse
import json
import pickle
import subprocess
import sys
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
from _data import conditional_split
from sklearn.datasets import make_moons
from speed import regression, seconds
from threadpoolctl import threadpool_limits

import skcde

OF_X = "KernelExpFamily", "NystromKEF", "RNADE", "DensityChain"
OF_TASKS = "MetaCDE", "MetaNN", "NeuralProcess"
OF_Y = "KCEF", "LSCDE", "EpsilonKDE", "ResidualKCEF", "AutoCDE", "MixtureDensityNetwork"
ESTIMATORS = *OF_X, *OF_Y, "DDE", *OF_TASKS


def default(name, **settings):
    return getattr(skcde, name)(random_state=0, **settings)


def timed_fit(name, train, **settings):
    """Return the model and its seconds, after a small fit that loads the code."""
    brief = {"max_iter": 5} if name in (*OF_TASKS, "DDE", "RNADE") else {}
    default(name, **settings | brief).fit(*(a[:40] for a in train))
    model = default(name, **settings)
    return model, seconds(lambda: model.fit(*train), repeats=1)[0]


def prediction_seconds(model, X, y):
    """Return the seconds per row, each time from the features."""
    laws = model.predict_distribution
    work = {
        "log_density": (len(X), lambda: model.log_density(X, y)),
        "interval": (len(X), lambda: laws(X).interval()),
        "interval of a single row": (1, lambda: laws(X[:1]).interval()),
        "hdr": (300, lambda: laws(X[:300]).hdr()),
    }
    return {
        name: seconds(function, repeats=30 if n == 1 else 3)[0] / n
        for name, (n, function) in work.items()
    }


def figures():
    """Return ``{work: (seconds or MB, held-out score)}``, by 0.1.0's API alone."""
    found, concrete = {}, conditional_split("concrete", 0)
    shapes = {
        "ring": skcde.datasets.make_ring(2500, random_state=0)[0],
        "two moons": make_moons(2500, noise=0.1, random_state=0)[0],
    }
    fits = [(name, shape, [X[:500]], [X[500:]])
            for name in OF_X[:2] for shape, X in shapes.items()]  # fmt: skip
    for name in "KCEF", "LSCDE", "ResidualKCEF":
        fits.append((name, "concrete", concrete[:2], concrete[2:]))
    large = conditional_split("protein_casp", 0)
    fits.append(("ResidualKCEF", "8,000 rows", large[:2], large[2:]))
    for name, data, train, test in fits:
        model, elapsed = timed_fit(name, train)
        found[f"{name}(), {data}"] = elapsed, model.log_density(*test).mean()
        if name == "LSCDE":
            X = np.tile(test[0], (10, 1))
            (elapsed,) = seconds(
                lambda model=model, X=X: model.predict_distribution(X).interval()
            )
            found["  interval, per row"] = elapsed / len(X), None
    for name, elapsed in prediction_seconds(model, *test).items():
        found[f"  {name}"] = elapsed, None
    found["  saved, MB"] = len(pickle.dumps(model)) / 1e6, None
    model = default("ResidualKCEF", support=(train[1].min() - 0.01, np.inf)).fit(*train)
    (elapsed,) = seconds(lambda: model.predict(test[0][:300]))
    found["  mean under a bounded support"] = elapsed / 300, None
    return found


def release(old):
    if old is None:
        return print("release: skipped, give --old")
    before = json.loads(subprocess.check_output([old, "-E", __file__, "--figures"]))
    print(f"{'seconds':<36}{'earlier':>10}{'now':>10}{'ratio':>8}  held-out")
    for work, (now, score) in figures().items():
        then, earlier_score = before[work]
        scores = "" if score is None else f"{earlier_score:.3f} to {score:.3f}"
        print(f"{work:<36}{then:>10.3g}{now:>10.3g}{then / now:>8.1f}  {scores}")
    now = timed_fit("AutoCDE", conditional_split("concrete", 0)[:2])[1]
    ratio = now / before["ResidualKCEF(), concrete"][0]
    print(f"AutoCDE(), concrete: {now:.1f} s, {ratio:.2f} x the earlier ResidualKCEF")


def peers(_):
    from _peers import NGBoost
    from quantile_forest import RandomForestQuantileRegressor

    X, y, X_test, _ = conditional_split("protein_casp", 0)

    def ours(model, X):
        return model.predict_distribution(X).interval()

    methods = {
        "ResidualKCEF": (default("ResidualKCEF"), ours),
        "AutoCDE": (default("AutoCDE"), ours),
        "quantile-forest": (
            RandomForestQuantileRegressor(random_state=0),
            lambda model, X: model.predict(X, quantiles=[0.05, 0.95]),
        ),
        "NGBoost": (
            NGBoost(0),
            lambda model, X: model.booster.pred_dist(X).interval(0.9),
        ),
    }
    default("AutoCDE").fit(X[:40], y[:40])
    for name, (model, interval) in methods.items():
        (fit,) = seconds(partial(model.fit, X, y), repeats=1)
        (many,) = seconds(partial(interval, model, X_test))
        (one,) = seconds(partial(interval, model, X_test[:1]), repeats=30)
        size = len(pickle.dumps(model)) / 1e6
        print(
            f"{name:<16} fit {fit:5.1f} s; interval {1e3 * many / len(X_test):.3f} ms "
            f"per row, {1e3 * one:.1f} ms alone; {size:.1f} MB"
        )


def problem(name, n_rows, n_columns):
    """Return the arguments of `fit`, and settings. Further columns are noise."""
    X, y = regression(n_rows)
    X = np.c_[X, np.random.default_rng(1).random((n_rows, 50))][:, :n_columns]
    if name in OF_TASKS:
        task = np.arange(n_rows) % (n_rows // 50)
        settings = {"task_column": 0, "max_iter": 300}  # All steps cost alike.
        return (np.c_[task, X], y + np.sin(task)), settings
    return ((np.c_[y, X[:, 1:]],) if name in OF_X else (X, y)), {}


def threads(_):
    for name in ESTIMATORS:
        train, settings = problem(name, 800, 2 if name in OF_X else 5)
        model, two = timed_fit(name, train, **settings)
        with threadpool_limits(1):
            (one,) = seconds(partial(model.fit, *train), repeats=1)
        print(f"{name:<22} one thread {one:5.2f} s, two {two:5.2f} s: {one / two:.2f}")


def growth(_):
    print("Processor seconds and peak MB: 300 rows, 10 x the rows, 10 x the columns")
    for name in ESTIMATORS:
        d, cells = 2 if name in OF_X else 5, []
        for size in (100, d), (300, d), (3000, d), (300, 10 * d):
            train, settings = problem(name, *size)
            tracemalloc.start()
            start = time.process_time()
            default(name, **settings).fit(*train)
            elapsed, peak = time.process_time() - start, tracemalloc.get_traced_memory()
            tracemalloc.stop()
            cells.append(f"{elapsed:8.1f} s{peak[1] / 1e6:6.0f} MB")
        print(f"{name:<22}", *cells[1:], flush=True)


if __name__ == "__main__":
    measurements = {f.__name__: f for f in (release, peers, threads, growth)}
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("names", nargs="*", help=", ".join(measurements))
    parser.add_argument("--old", metavar="PYTHON")
    parser.add_argument("--figures", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if arguments.figures:
        sys.exit(print(json.dumps(figures())))
    for name in arguments.names or measurements:
        measurements[name](arguments.old)
