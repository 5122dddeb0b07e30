"""Workers, clusters and unwritable installations."""

import os
import subprocess
import sys

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from estimators import CONDITIONAL, UNCONDITIONAL, data_for, hasty, noisy_sine
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import skcde


def run(program, **environment):
    result = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def scores_of_folds(classes, n_jobs):
    """Cross-validate all the classes in one search, which starts its workers once."""
    models = [hasty(cls) for cls in classes]
    pipeline, grid = Pipeline([("density", models[0])]), {"density": models}
    search = GridSearchCV(
        pipeline, grid, cv=2, n_jobs=n_jobs, refit=False, error_score="raise"
    )
    results = search.fit(*data_for(models[0], *noisy_sine(40))).cv_results_
    return np.column_stack([results["split0_test_score"], results["split1_test_score"]])


@pytest.fixture(scope="module")
def scores_in_the_parent():
    return [scores_of_folds(classes, None) for classes in (CONDITIONAL, UNCONDITIONAL)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_workers_after_a_fit_in_the_parent(backend, scores_in_the_parent):
    with joblib.parallel_config(backend):
        scores = [
            scores_of_folds(classes, 2) for classes in (CONDITIONAL, UNCONDITIONAL)
        ]
    assert_allclose(np.vstack(scores), np.vstack(scores_in_the_parent), 1e-5)


def auto_logs(n_columns, n_jobs):
    X, y = noisy_sine(130)
    Y = np.column_stack([y, y * X[:, 0] + np.cos(99 * y)])[:, :n_columns]
    model = skcde.AutoCDE(effort=0.1, random_state=0, n_jobs=n_jobs).fit(X, Y)
    return model.log_density(X + 0.5, Y)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("backend", "n_columns"), [("loky", 1), ("threading", 2), ("multiprocessing", 2)]
)
def test_n_jobs_does_not_change_an_autocde(backend, n_columns):
    with joblib.parallel_config(backend):
        logs = auto_logs(n_columns, 2)
    assert_allclose(logs, auto_logs(n_columns, None), atol=1e-10)


def test_a_dask_cluster_gives_the_same_numbers():
    X, y = noisy_sine(70_000)
    models = {"eps": hasty(skcde.EpsilonKDE), "LSCDE": hasty(skcde.LSCDE)}
    kcef = hasty(skcde.KCEF, alpha=0.01, n_components=20, n_jobs=2)
    chain = hasty(skcde.DensityChain, n_jobs=2)
    stack = skcde.StackedCDE(list(models.items()), n_jobs=2)

    def compared():
        result = skcde.compare(models, X[:99], y[:99], n_jobs=2, verbose=False)
        return result.scores["LSCDE"]["log_likelihood"]

    jobs = [
        lambda: hasty(skcde.NystromKEF, n_jobs=2).fit(X).grad_log_density(X[:9]),
        lambda: kcef.fit(X, y).log_density(X[:9], y[:9]),
        lambda: chain.fit(X[:99]).log_density(X[:9]),
        lambda: stack.fit(X[:99], y[:99]).log_density(X[:9], y[:9]),
        compared,
        lambda: auto_logs(1, 2),
    ]
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        assert os.getpid() not in client.run(os.getpid).values()
        workers = set()
        for job in jobs:
            with joblib.parallel_config("sequential"):
                expected = job()
            with joblib.parallel_config("dask"), get_task_stream() as stream:
                assert_allclose(job(), expected, rtol=1e-9)
            assert stream.data
            workers |= {task["worker"] for task in stream.data}
        assert len(workers) == 2


@pytest.fixture(scope="module")
def printed_where_no_folder_is_writable():
    """Return the optional packages that the import loaded, and the score of a fit."""
    # File modes do not bind root, so numba's own test of a folder is made to fail.
    program = """
import numba.core.caching as caching
def refuse(self): raise PermissionError
for locator in vars(caching).values():
    if hasattr(locator, "ensure_cache_path"): locator.ensure_cache_path = refuse
import sys, numpy as np, skcde
print(*{"matplotlib", "tqdm", "polars"} & set(sys.modules))
X = np.random.default_rng(0).normal(size=(30, 1))
print(skcde.LSCDE(bandwidth=0.5, random_state=0).fit(X, X[::-1]).score(X, X))
"""
    return run(program).splitlines()


def test_it_fits_where_no_folder_is_writable(printed_where_no_folder_is_writable):
    _, score = printed_where_no_folder_is_writable
    X = np.random.default_rng(0).normal(size=(30, 1))
    expected = skcde.LSCDE(bandwidth=0.5, random_state=0).fit(X, X[::-1]).score(X, X)
    assert np.isfinite(expected)
    assert_allclose(float(score), expected)


def test_importing_loads_no_optional_package(printed_where_no_folder_is_writable):
    loaded, _ = printed_where_no_folder_is_writable
    assert loaded == ""
