"""Serial compiled kernels, and how blocks of rows are shared out among threads."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from ._memory import block_floats, row_blocks
from ._threads import parallel_map, stop_if_called_off, thread_limit, threaded_blas

_WORK_OF_A_THREAD = 400_000
_WORK_OF_A_CALL = 50_000_000  # Ctrl-C is only noticed between compiled calls.
_BLOCKS_AT_A_TIME = 8  # Bounds the results that wait to be added.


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


def plain_floats(array: np.ndarray) -> np.ndarray:
    """Return the one type of array that kernels are compiled for, copying if needed."""
    return np.require(array, np.float64, ["C", "W", "E"])


def run_over_rows(
    kernel: Callable[..., Any], n_rows: int, row_work: int, *arguments: Any
) -> list[Any]:
    """Return ``kernel(start, stop, *arguments)`` for slices that cover the rows.

    The slices depend on the work alone, so that sums over them round alike on any
    number of threads.
    """
    work = n_rows * row_work
    if work < 2 * _WORK_OF_A_THREAD:
        stop_if_called_off()
        return [kernel(0, n_rows, *arguments)]
    n_calls = max(min(work // _WORK_OF_A_THREAD, 16), work // _WORK_OF_A_CALL)
    step = -(-n_rows // n_calls)
    return parallel_map(
        lambda start: kernel(start, min(start + step, n_rows), *arguments),
        range(0, n_rows, step),
    )


def sums_over_blocks(
    function: Callable[[slice], tuple[Any, ...]], n_rows: int, width: int, size: int
) -> list[Any]:
    """Return the sums over row blocks of each array that `function` returns.

    A row takes `width` floats and a result `size`. Blocks are added in order.
    """
    # A block is as large as its result at least, or adding results would take longest.
    blocks = row_blocks(n_rows, 4 * width, at_least=size // width)
    totals: list[Any] = []

    def add(parts: tuple[Any, ...]) -> None:
        for total, part in zip(totals, parts, strict=False):
            total += part
        totals[:] = totals or parts

    if size > block_floats():
        with threaded_blas():
            for block in blocks:
                add(function(block))
        return totals
    step = _BLOCKS_AT_A_TIME * thread_limit()
    for start in range(0, len(blocks), step):
        for parts in parallel_map(function, blocks[start : start + step]):
            add(parts)
    return totals
