"""Large independent jobs: on threads, or through joblib if a fit was given `n_jobs`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from joblib import effective_n_jobs, wrap_non_picklable_objects
from sklearn.utils.parallel import Parallel, delayed

from ._threads import parallel_map, serial_blas

T = TypeVar("T")
R = TypeVar("R")

_N_JOBS: ContextVar[int | None] = ContextVar("n_jobs", default=None)


@contextmanager
def spread_over(n_jobs: int | None) -> Iterator[None]:
    """Send the jobs of `spread_map` to joblib's backend, unless `n_jobs` is None."""
    token = _N_JOBS.set(n_jobs)
    try:
        yield
    finally:
        _N_JOBS.reset(token)


def _job(function: Callable[[T], R], item: T) -> R:
    with spread_over(None), serial_blas():  # One BLAS thread rounds alike anywhere.
        return function(item)


def spread_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return `parallel_map`'s result, for a `function` without side effects."""
    jobs, n_jobs = list(items), _N_JOBS.get()
    if n_jobs is None or len(jobs) < 2 or effective_n_jobs(n_jobs) == 1:
        return parallel_map(function, jobs)
    function = wrap_non_picklable_objects(function)  # Not every backend sends closures.
    return Parallel(n_jobs)(delayed(_job)(function, item) for item in jobs)
