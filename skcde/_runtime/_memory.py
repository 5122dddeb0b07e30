"""Block sizes, and the refusal of work that cannot fit in memory."""

import os
from contextlib import suppress
from pathlib import Path

from sklearn import get_config

# A block's temporaries come several at a time, and small blocks stay in cache.
_BLOCKS_IN_WORKING_MEMORY = 32
_CONTAINER_LIMITS = (
    "/sys/fs/cgroup/memory.max",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes",
)


def block_floats() -> int:
    """Return how many floats one block may hold under `working_memory`."""
    budget = get_config()["working_memory"] * 2**20
    return max(int(budget / 8 / _BLOCKS_IN_WORKING_MEMORY), 1)


def row_blocks(n_rows: int, width: float, at_least: int = 1) -> list[slice]:
    """Return slices that cover `n_rows` rows, where a row takes `width` floats."""
    step = max(int(block_floats() / max(width, 1)), at_least, 1)
    return [slice(at, min(at + step, n_rows)) for at in range(0, n_rows, step)]


def memory_limit() -> float:
    """Return the bytes that machine, container and resource limit all allow."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def check_memory(n_floats: float, what: str, remedy: str) -> None:
    """Raise a MemoryError that gives the size and `remedy` if `what` cannot fit."""
    needed, limit = 8.0 * n_floats, memory_limit()
    if needed > 0.8 * limit:
        raise MemoryError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and this process "
            f"can have {limit / 1e9:,.1f} GB in all. {remedy}"
        )
