"""Speed on default settings: fits, predictions, peers, threads and sizes.

    python examples/benchmarks/speed_defaults.py [NAME ...] [--models MODEL ...]

``fits`` and ``predictions`` print lines that ``two_commits.py`` can compare.
Run it on an idle machine, with no thread variable set. Compiling is not counted.
The data are read from the folder in SKCDE_DATA.
"""

import argparse
import pickle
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
FITS = *OF_X[:2], "KCEF", "LSCDE", "ResidualKCEF", "AutoCDE", "DensityChain"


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


def tasks(name):
    """Yield a label, and the arguments of `fit` and of `log_density`."""
    if name in OF_X[:2]:
        ring = skcde.datasets.make_ring(2500, random_state=0)[0]
        moons = make_moons(2500, noise=0.1, random_state=0)[0]
        for label, X in ("ring", ring), ("two moons", moons):
            yield label, [X[:500]], [X[500:]]
        return
    has_large = name in ("ResidualKCEF", "AutoCDE")
    for label in ["concrete", "protein_casp"][: 1 + has_large]:
        X, y, X_test, y_test = conditional_split(label, 0)
        if name in OF_X:
            yield label, [np.c_[X, y]], [np.c_[X_test, y_test]]
        else:
            yield label, [X, y], [X_test, y_test]


def fits(models):
    for name in models or FITS:
        for label, train, test in tasks(name):
            model, elapsed = timed_fit(name, train)
            score = model.log_density(*test).mean()
            print(f"{name}, {label}: {elapsed:.3g} s, held-out {score:.3f}", flush=True)


def predictions(models):
    """Print the times per row, for each model's largest table."""
    for name in models or ("LSCDE", "ResidualKCEF"):
        *_, (_, train, test) = tasks(name)
        model = default(name).fit(*train)
        print(f"{name}, saved: {len(pickle.dumps(model)) / 1e6:.3g} MB")
        if name in OF_X:
            (elapsed,) = seconds(partial(model.log_density, *test))
            print(f"{name}, log_density: {1e3 * elapsed / len(test[0]):.3g} ms")
            continue
        X, y = (np.resize(a, (2000, *a.shape[1:])) for a in test)
        times, X = prediction_seconds(model, X, y), X[:300]
        model = default(name, support=(train[1].min() - 0.01, np.inf)).fit(*train)
        (elapsed,) = seconds(partial(model.predict, X))
        times["mean under a bounded support"] = elapsed / len(X)
        for work, elapsed in times.items():
            print(f"{name}, {work}: {1e3 * elapsed:.3g} ms", flush=True)


def peers(models):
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
        if name in ESTIMATORS and models and name not in models:
            continue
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


def threads(models):
    for name in models or ESTIMATORS:
        train, settings = problem(name, 800, 2 if name in OF_X else 5)
        model, two = timed_fit(name, train, **settings)
        with threadpool_limits(1):
            (one,) = seconds(partial(model.fit, *train), repeats=1)
        print(f"{name:<22} one thread {one:5.2f} s, two {two:5.2f} s: {one / two:.2f}")


def growth(models):
    print("Processor seconds and peak MB: 300 rows, 10 x the rows, 10 x the columns")
    for name in models or ESTIMATORS:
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
    measurements = {f.__name__: f for f in (fits, predictions, peers, threads, growth)}
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("names", nargs="*", help=", ".join(measurements))
    parser.add_argument("--models", nargs="+", choices=ESTIMATORS, metavar="MODEL")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in arguments.names or measurements:
        measurements[name](arguments.models)
