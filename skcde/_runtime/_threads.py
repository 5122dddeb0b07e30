"""Serial compiled kernels, run over row blocks on plain threads.

numba's own ``parallel=True`` kills forked joblib workers and aborts under joblib's
threading backend, so kernels release the GIL and are threaded here instead.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

_WORK_OF_A_THREAD = 400_000
_WORK_OF_A_CALL = 50_000_000  # Ctrl-C is only noticed between compiled calls.


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, with a disk cache if a folder is writable."""
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"contract", "reassoc", "nsz"},
    }
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_limit() -> int:
    """Return the threads that BLAS may use now, which joblib and threadpoolctl set."""
    return min((lib.num_threads or 1 for lib in _blas().lib_controllers), default=1)


def run_over_rows(
    kernel: Callable[..., Any], n_rows: int, row_work: int, *arguments: Any
) -> list[Any]:
    """Return ``kernel(start, stop, *arguments)`` for slices that cover the rows."""
    work = n_rows * row_work
    if work < 2 * _WORK_OF_A_THREAD:
        return [kernel(0, n_rows, *arguments)]
    n_threads = min(thread_limit(), work // _WORK_OF_A_THREAD)
    n_calls = n_threads * (1 + work // (n_threads * _WORK_OF_A_CALL))
    step = -(-n_rows // n_calls)

    def run(start: int) -> Any:
        return kernel(start, min(start + step, n_rows), *arguments)

    starts = range(0, n_rows, step)
    if n_threads == 1:
        return [run(start) for start in starts]
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(run, starts))
