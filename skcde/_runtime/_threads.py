"""The one policy for threads: serial BLAS, with independent work side by side.

NumPy and SciPy each bring a pool of BLAS threads that spin while idle, so on small
problems they are slower than one thread. While skcde works, BLAS is held to one thread,
and the threads that it was allowed go to `parallel_map`. Only a large factorisation
takes them back, under `threaded_blas`.

The threads are plain ones, and none outlives its call. numba's ``parallel=True`` and
OpenMP both break forked workers.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Event, RLock, Thread
from typing import Any, TypeVar

import joblib
import numpy as np
import scipy.linalg  # noqa: F401  Loads SciPy's BLAS before the libraries are listed.
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

from ._memory import block_floats, row_blocks

T = TypeVar("T")
R = TypeVar("R")

# In a thread that is counted as working: the events that call its work off.
_STOPS: ContextVar[tuple[Event, ...] | None] = ContextVar("stops", default=None)

_WORK_OF_A_THREAD = 400_000
_WORK_OF_A_CALL = 50_000_000  # Ctrl-C is only noticed between compiled calls.
_BLOCKS_AT_A_TIME = 8  # Bounds the results that wait to be added.


class _CalledOff(BaseException):
    """Ends a thread's work, because another part of it failed or was interrupted."""


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _blas() -> list[Any]:
    return _controller().lib_controllers


class _Cores:
    """How many threads are working, and the limits that BLAS had before they began."""

    def __init__(self) -> None:
        self.lock, self.n_calls, self.n_working = RLock(), 0, 0
        self.blas_limits: list[int] = []

    def set_blas(self, limits: list[int]) -> None:
        if [library.num_threads for library in _blas()] == limits:
            return
        for library, limit in zip(_blas(), limits, strict=True):
            library.set_num_threads(limit)
        # Whoever sets OpenBLAS controls it until such a block ends, and other threads
        # are ignored meanwhile. The last to leave may be another thread than this.
        with _controller().limit():
            pass

    def enter(self) -> None:
        with self.lock:
            if not self.n_calls:
                self.blas_limits = [library.num_threads or 1 for library in _blas()]
                self.set_blas([1] * len(self.blas_limits))
            self.n_calls += 1
            self.n_working += 1

    def leave(self) -> None:
        with self.lock:
            self.n_calls -= 1
            self.n_working -= 1
            if not self.n_calls:
                self.set_blas(self.blas_limits)

    def claim(self) -> bool:
        """Count one more thread as working, if there is room for it."""
        with self.lock:
            is_free = self.n_working < thread_limit()
            self.n_working += is_free
        return is_free

    def add(self, change: int) -> None:
        with self.lock:
            self.n_working += change


_CORES = _Cores()
if hasattr(os, "register_at_fork"):  # The parent's other threads may hold the lock.
    os.register_at_fork(after_in_child=lambda: setattr(_CORES, "lock", RLock()))


def thread_limit() -> int:
    """Return the threads that BLAS was allowed, which joblib and threadpoolctl set."""
    if not _blas():  # Apple's Accelerate cannot be asked.
        asked = os.environ.get("OMP_NUM_THREADS", "")
        return max(int(asked), 1) if asked.isdigit() else joblib.cpu_count()
    with _CORES.lock:
        if _CORES.n_calls:
            return min(_CORES.blas_limits)
        return min(library.num_threads or 1 for library in _blas())


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Its limits return when the last caller has left."""
    if _STOPS.get() is not None:
        yield
        return
    _CORES.enter()
    token = _STOPS.set(())
    try:
        yield
    finally:
        _STOPS.reset(token)
        _CORES.leave()


@contextmanager
def threaded_blas() -> Iterator[None]:
    """Give BLAS its threads back for one large call, unless other work has them."""
    with _CORES.lock:
        is_alone = _CORES.n_calls == _CORES.n_working == 1 and _STOPS.get() == ()
        if is_alone:
            _CORES.set_blas(_CORES.blas_limits)
    try:
        yield
    finally:
        if is_alone:
            _CORES.set_blas([1] * len(_blas()))


def stop_if_called_off() -> None:
    """End this thread's part of a `parallel_map` that has failed elsewhere."""
    if any(stop.is_set() for stop in _STOPS.get() or ()):
        raise _CalledOff


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return ``function(item)`` for each item, on as many threads as are free.

    Calls may be nested: a thread that comes free joins whichever starts an item next.
    Items must be independent, so each needs a random generator of its own. Only code
    that releases the GIL gains: compiled kernels, NumPy on large arrays, and
    ``numpy.linalg``, but little of ``scipy.linalg``.
    """
    jobs = list(items)
    results: list[Any] = [None] * len(jobs)
    queue, failures, stop = iter(range(len(jobs))), [], Event()
    helpers: list[Thread] = []
    config = get_config()

    def work() -> None:
        token = _STOPS.set((*(_STOPS.get() or ()), stop))
        try:
            for index in queue:
                stop_if_called_off()
                if index + 1 < len(jobs) and _CORES.claim():
                    helper = Thread(target=copy_context().run, args=[help_out])
                    helper.start()
                    helpers.append(helper)
                results[index] = function(jobs[index])
        except BaseException as error:
            failures.append(error)
            stop.set()
        finally:
            _STOPS.reset(token)

    def help_out() -> None:
        try:
            with config_context(**config):
                work()  # noqa: F821  Deleted only after every helper has ended.
        finally:
            _CORES.add(-1)

    with serial_blas():
        work()
        _CORES.add(-1)  # While this thread waits, another may work.
        try:
            for helper in helpers:
                helper.join()
        except BaseException:
            stop.set()
            for helper in helpers:
                helper.join()
            raise
        finally:
            _CORES.add(1)
            # The two closures hold each other, and with them the caller's arrays,
            # which would otherwise stay in memory until the next garbage collection.
            del work
    if failures:
        raise failures[0]
    return results


def plain_floats(array: np.ndarray) -> np.ndarray:
    """Return the one type of array that kernels are compiled for, copying if needed."""
    array = np.asarray(array, np.float64, order="C")
    return array if array.flags.writeable else array.copy()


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
