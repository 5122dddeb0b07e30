"""Speed and memory, each as a ratio to something timed in the same run.

    python examples/benchmarks/speed.py [NAME ...]

Run it on an idle machine. Each measurement has a process of its own, so that its peak
memory is its own. Those against peers need the ``benchmark`` extra.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg import cho_factor
from sklearn.datasets import make_friedman1
from threadpoolctl import threadpool_limits

import skcde
from skcde._kernels import Kernel

MEASUREMENTS = {}


def measurement(function):
    MEASUREMENTS[function.__name__] = function
    return function


def seconds(*functions, repeats=3):
    """Return each function's best time. They take turns, so drift hits all alike."""
    best = [np.inf] * len(functions)
    for _ in range(repeats):
        for i, function in enumerate(functions):
            start = time.perf_counter()
            function()
            best[i] = min(best[i], time.perf_counter() - start)
    return best


def peak_gb():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def report(work, figure, target, detail=""):
    print(f"{work:<58}{figure:>9.3g}  {target:<9}{detail}", flush=True)


def ratio(work, numerator, denominator, target):
    report(
        work,
        numerator / denominator,
        target,
        f"{numerator:.3g} s / {denominator:.3g} s",
    )


def normal(n, d):
    return np.random.default_rng(0).normal(size=(n, d))


def regression(n, seed=0):
    """Return five features and a target whose noise is skewed and changes with them."""
    X, y = make_friedman1(n, n_features=5, random_state=seed)
    return X, y + (0.5 + X[:, 0]) * np.random.default_rng(seed).gamma(3, size=n)


def numpy_gram(X, sigma):
    """Return the same matrix by broadcasting, with one large array and no loop."""
    d = X.shape[1]
    V = (X.T[:, :, None] - X.T[:, None, :]) / sigma**2
    K = np.exp(-0.5 * sigma**2 * np.einsum("iab,iab->ab", V, V))
    G = (-K * V)[:, :, None, :] * V.transpose(1, 0, 2)
    G[np.arange(d), :, np.arange(d)] += K / sigma**2
    return G


@measurement
def gram():
    for n, d in (2000, 2), (500, 10):
        X, kernel = normal(n, d), Kernel("gaussian", np.full(d, np.sqrt(d)))
        axes = np.eye(d)[:, :, None].repeat(n, axis=2)

        def ours(threads, X=X, kernel=kernel, axes=axes):
            with threadpool_limits(threads):
                return kernel.gram(X, X, axes)[0]

        def theirs(X=X, d=d):
            return numpy_gram(X, np.sqrt(d))

        np.testing.assert_allclose(ours(2), theirs(), atol=1e-12)
        plain, one, two = seconds(theirs, lambda: ours(1), lambda: ours(2), repeats=9)
        ratio(f"Gram n={n}, d={d}: NumPy / ours", plain, two, ">= 5")
        ratio(f"Gram n={n}, d={d}: one thread / two", one, two, ">= 1.6")


@measurement
def dense():
    X, A = normal(2000, 2), normal(4000, 50)
    A = np.asfortranarray(A @ A.T + np.eye(4000))
    copies = [A.copy(order="F") for _ in range(5)]
    model = skcde.KernelExpFamily(bandwidth=1, alpha=1e-3, solver="dense")
    model.fit(X[:50])
    fit, bare = seconds(
        lambda: model.fit(X),
        lambda: cho_factor(
            copies.pop(), lower=True, overwrite_a=True, check_finite=False
        ),
        repeats=5,
    )
    ratio("Exact dense fit, n*d = 4,000 / Cholesky", fit, bare, "<= 1.4")


@measurement
def iterative():
    X = normal(500, 20)
    shared = {"bandwidth": np.sqrt(20), "alpha": 1e-3}
    dense, auto = (skcde.KernelExpFamily(solver=s, **shared) for s in ("dense", "auto"))
    dense.fit(X[:20])
    (slow,), (fast,) = (
        seconds(lambda: dense.fit(X), repeats=1),
        seconds(lambda: auto.fit(X), repeats=5),
    )
    ratio("Exact fit n=500, d=20: dense / solver='auto'", slow, fast, ">= 50")
    gap = np.abs(dense.grad_log_density(X + 0.1) - auto.grad_log_density(X + 0.1)).max()
    report("  largest difference in the gradient", gap, "<= 1e-6")


@measurement
def large_exact():
    model = skcde.KernelExpFamily(bandwidth=np.sqrt(50), alpha=1e-3)
    (elapsed,) = seconds(lambda: model.fit(normal(5000, 50)), repeats=1)
    report("Exact fit n=5,000, d=50: peak GB", peak_gb(), "< 2", f"{elapsed:.3g} s")


@measurement
def nystrom():
    X, block = normal(1_000_000, 2), normal(10_000, 600)
    model = skcde.NystromKEF(300, bandwidth=1, alpha=1e-3, random_state=0)
    model.fit(X[:500])
    before = peak_gb()
    fit, bare = seconds(
        lambda: model.fit(X),
        lambda: sum(block.T @ block for _ in range(200)),
    )
    ratio("NystromKEF, 1,000,000 rows / BLAS syrk", fit, bare, "<= 1.5")
    report("  GB beyond the data", peak_gb() - before, "< 0.5")


def growth(cls, n_seeds=3):
    test, times, scores = regression(10_000, seed=1), [], []
    cls(random_state=0).fit(*regression(400))
    for n in 100_000, 1_000_000:
        runs, data = [], regression(n)
        for seed in range(n_seeds):  # It moves the score as much as the rows do.
            model = cls(random_state=seed)
            runs += seconds(partial(model.fit, *data), repeats=1)
            scores.append(model.score(*test))
        times.append(np.mean(runs))
    scores = np.reshape(scores, (2, -1)).mean(axis=1)
    ratio(f"{cls.__name__}(), 1,000,000 / 100,000 rows", *times[::-1], "<= 12")
    report("  peak GB", peak_gb(), "< 4")
    detail = f"{scores[0]:.4f} to {scores[1]:.4f}"
    report("  rise in held-out log-likelihood", scores[1] - scores[0], ">= 0", detail)


@measurement
def kcef_growth():
    growth(skcde.KCEF)


@measurement
def residual_growth():
    growth(skcde.ResidualKCEF)


@measurement
def auto_growth():
    growth(skcde.AutoCDE, n_seeds=1)


@measurement
def prediction():
    train, (X, y) = regression(2000), regression(100_000, seed=1)
    brief = {"max_iter": 100}  # The cost of predicting does not depend on it.
    models = [
        skcde.EpsilonKDE(),
        skcde.LSCDE(bandwidth=0.5),
        skcde.KCEF(bandwidth_x=2, bandwidth_y=1),
        skcde.ResidualKCEF(),
        skcde.DDE(max_iter=5),
        skcde.MixtureDensityNetwork(**brief),
        skcde.MetaCDE(**brief),
        skcde.MetaNN(**brief),
        skcde.NeuralProcess(**brief),
    ]
    for model in models:
        model.set_params(random_state=0).fit(*train)
        times = seconds(
            lambda model=model: model.log_density(X, y),
            lambda model=model: model.predict_distribution(X).cdf(y),
            lambda model=model: model.predict_distribution(X).quantile([0.05, 0.95]),
            repeats=1,
        )
        detail = "log_density {:.2g} s, cdf {:.2g} s, quantile {:.2g} s".format(*times)
        work = f"{type(model).__name__}, 100,000 rows: peak GB so far"
        report(work, peak_gb(), "< 1", detail)


@measurement
def normaliser():
    from skcde._runtime import parallel_map, row_blocks

    model = skcde.KCEF(bandwidth_x=2, bandwidth_y=1, random_state=0).fit(
        *regression(4000)
    )
    X, y = regression(100_000, seed=1)

    def unnormalised():
        fitted, Z = model.model_, ((y - y.mean()) / y.std())[:, None, None]

        def block(rows):
            weights = fitted.x_kernel(inputs[0][rows], fitted.x_centres)
            fitted.family.unnormalised(weights, Z[rows])

        inputs = model._inputs(X)
        blocks = row_blocks(len(X), fitted.floats_per_row)
        parallel_map(block, blocks)

    times = seconds(lambda: model.log_density(X, y), unnormalised)
    ratio("KCEF log density: normalised / unnormalised", *times, "<= 3")


@measurement
def smoothers():
    from cde.density_estimator import (
        LSConditionalDensityEstimation,
        NeighborKernelDensityEstimation,
    )
    from statsmodels.nonparametric.kernel_density import KDEMultivariateConditional

    X, y = regression(10_000)
    X, y = (X - X.mean(0)) / X.std(0), (y - y.mean()) / y.std()

    def run(model):
        def fit_and_score():
            model.fit(X[:8000], y[:8000])
            return model.score(X[8000:], y[8000:])

        return fit_and_score

    def statsmodels():
        kde = KDEMultivariateConditional(y[:8000], X[:8000], "c", "c" * 5, [0.3] * 6)
        return kde.pdf(y[8000:], X[8000:])

    # cde divides its distances by the number of columns.
    theirs = NeighborKernelDensityEstimation(
        epsilon=1 / 5, bandwidth=0.3, param_selection=None, weighted=False
    )
    ours = skcde.EpsilonKDE(epsilon=1, bandwidth=0.3, min_neighbors=5)
    peer, other = seconds(run(theirs), statsmodels, repeats=2)
    (own,) = seconds(run(ours), repeats=9)
    ratio("EpsilonKDE fit and score: cde / ours", peer, own, ">= 50")
    ratio("  statsmodels' conditional KDE / ours", other, own, "")
    theirs = LSConditionalDensityEstimation(center_sampling_method="random")
    ours = skcde.LSCDE(bandwidth=0.5, alpha=1.0, n_components=500)
    ratio("LSCDE fit and score: cde / ours", *seconds(run(theirs), run(ours)), ">= 3")


@measurement
def meta_step():
    from _speed_meta import training_step_seconds

    ratio("MetaCDE training step: ours / PyTorch", *training_step_seconds(), "<= 1")


START = """
import time
start = time.perf_counter()
import sklearn
middle = time.perf_counter()
import numpy, skcde
X = numpy.random.default_rng(0).normal(size=(200, 2))
skcde.KCEF(bandwidth_x=1, bandwidth_y=1, alpha=1e-3).fit(X[:, :1], X[:, 1])
print(time.perf_counter() - middle, middle - start)
"""


@measurement
def start():
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-c", START]
        runs = [subprocess.check_output(command, env=environment) for _ in range(6)]
    cold, *warm = (np.array(run.split(), float) for run in runs)
    ratio("Import and first fit / import sklearn, warm", *np.min(warm, axis=0), "< 1.5")
    ratio("  cold cache", *cold, "")


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=", ".join(MEASUREMENTS)
    )
    names = parser.parse_args().names or list(MEASUREMENTS)
    if unknown := set(names) - set(MEASUREMENTS):
        parser.error(f"unknown: {sorted(unknown)}; choose from {list(MEASUREMENTS)}")
    if len(names) > 1:
        runs = [
            subprocess.run([sys.executable, Path(__file__), name]) for name in names
        ]
        sys.exit(max(run.returncode != 0 for run in runs))
    try:
        MEASUREMENTS[names[0]]()
    except ModuleNotFoundError as error:
        print(f"{names[0]}: skipped, {error.name} is not installed")


if __name__ == "__main__":
    main()
