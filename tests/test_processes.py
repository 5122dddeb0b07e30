"""Workers, clusters and unwritable installations."""

import os
import subprocess
import sys

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from estimators import ALL, data_for, hasty, noisy_sine
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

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


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_workers_after_a_fit_in_the_parent(backend):
    for model in map(hasty, ALL):
        data = data_for(model, *noisy_sine(40))
        expected = cross_val_score(model, *data, cv=2)
        with joblib.parallel_config(backend):
            assert_allclose(
                cross_val_score(model, *data, cv=2, n_jobs=2), expected, 1e-5
            )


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


def test_it_fits_where_no_folder_is_writable():
    # File modes do not bind root, so numba's own test of a folder is made to fail.
    program = """
import numba.core.caching as caching
def refuse(self): raise PermissionError
for locator in vars(caching).values():
    if hasattr(locator, "ensure_cache_path"): locator.ensure_cache_path = refuse
import numpy as np, skcde
X = np.random.default_rng(0).normal(size=(30, 1))
print(skcde.LSCDE(bandwidth=0.5).fit(X, X[::-1]).score(X, X))
"""
    assert np.isfinite(float(run(program)))


def test_importing_loads_no_optional_package():
    program = (
        "import sys, skcde; print(*{'matplotlib', 'tqdm', 'polars'} & set(sys.modules))"
    )
    assert run(program).strip() == ""
