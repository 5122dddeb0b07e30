"""Serial compiled kernels, run over row blocks on plain threads.

numba's own ``parallel=True`` kills forked joblib workers and aborts under joblib's
threading backend, so kernels release the GIL and are threaded here instead.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Lock
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

from ._memory import block_floats, row_blocks

_WORK_OF_A_THREAD = 400_000
_WORK_OF_A_CALL = 50_000_000  # Ctrl-C is only noticed between compiled calls.
_BLAS_IS_SHARED_OUT = Lock()  # Its limit is global, so one caller at a time sets it.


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


def sums_over_blocks(
    function: Callable[[slice], tuple[Any, ...]], n_rows: int, width: int, size: int
) -> list[Any]:
    """Return the sums over row blocks of each array that `function` returns.

    A row takes `width` floats and a result `size`. Blocks are added in order.
    Each thread takes whole blocks, with serial BLAS. Idle BLAS threads spin, so taking
    turns between them and threaded kernels would be twice as slow.
    """
    # A block is as large as its result at least, or adding results would take longest.
    blocks = row_blocks(n_rows, 4 * width, at_least=size // width)
    n_threads = min(thread_limit(), len(blocks)) if size <= block_floats() else 1
    totals: list[Any] = []

    def add(parts: tuple[Any, ...]) -> None:
        for total, part in zip(totals, parts, strict=False):
            total += part
        totals[:] = totals or parts

    if n_threads < 2 or not _BLAS_IS_SHARED_OUT.acquire(blocking=False):
        for block in blocks:
            add(function(block))
        return totals
    try:
        with _blas().limit(limits=1), ThreadPoolExecutor(n_threads) as pool:
            for parts in pool.map(function, blocks):
                add(parts)
    finally:
        _BLAS_IS_SHARED_OUT.release()
    return totals
