import gc
import threading
import time
import weakref

import numpy as np
import pytest
from sklearn import config_context, get_config
from threadpoolctl import threadpool_info, threadpool_limits

from skcde._runtime import parallel_map, sums_over_blocks
from skcde._runtime._threads import thread_limit


@pytest.mark.parametrize("n_threads", [1, 2])
def test_sums_over_blocks_are_the_whole_sums(n_threads):
    X = np.random.default_rng(0).normal(size=(5000, 3))
    with config_context(working_memory=1), threadpool_limits(n_threads):
        square, total = sums_over_blocks(
            lambda block: (X[block].T @ X[block], X[block].sum(0)), len(X), 3, 9
        )
    np.testing.assert_allclose(square, X.T @ X)
    np.testing.assert_allclose(total, X.sum(0))


def test_a_failing_block_gives_blas_its_threads_back():
    def fail(block):
        raise KeyboardInterrupt

    with config_context(working_memory=1), threadpool_limits(2):
        before = thread_limit()
        with pytest.raises(KeyboardInterrupt):
            sums_over_blocks(fail, 5000, 3, 9)
        assert thread_limit() == before


def blas_threads():
    return {
        lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"
    }


def test_nested_maps_keep_their_order_and_stay_within_the_limit():
    working, most = set(), []

    def inner(pair):
        working.add(threading.get_ident())
        time.sleep(0.001)
        most.append(len(working))
        working.remove(threading.get_ident())
        return pair, blas_threads(), get_config()["working_memory"]

    def outer(i):
        return parallel_map(inner, [(i, j) for j in range(4)])

    with threadpool_limits(2), config_context(working_memory=7):
        before = blas_threads()
        results = parallel_map(outer, range(3))
        assert blas_threads() == before
    assert results == [[((i, j), {1}, 7) for j in range(4)] for i in range(3)]
    assert max(most) <= 2


def test_a_failure_calls_off_the_other_threads():
    started = []

    def part(i):
        if i == 0:
            time.sleep(0.02)
            raise KeyboardInterrupt
        parallel_map(lambda j: (started.append(j), time.sleep(0.005)), range(2000))

    n_threads = threading.active_count()
    with threadpool_limits(2), pytest.raises(KeyboardInterrupt):
        parallel_map(part, range(2))
    assert len(started) < 2000
    assert threading.active_count() == n_threads


def test_a_map_lets_go_of_its_arrays_without_the_garbage_collector():
    array = np.zeros(3)
    reference = weakref.ref(array)
    gc.disable()
    try:
        parallel_map(array.__getitem__, range(3))
        del array
        assert reference() is None
    finally:
        gc.enable()
