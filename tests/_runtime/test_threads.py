import numpy as np
import pytest
from sklearn import config_context
from threadpoolctl import threadpool_limits

from skcde._runtime import sums_over_blocks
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
