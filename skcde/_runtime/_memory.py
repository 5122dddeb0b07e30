"""Block sizes, and the refusal of work that cannot fit in memory."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from sklearn import get_config

# A block's temporaries come several at a time, and small blocks stay in cache.
_BLOCKS_IN_WORKING_MEMORY = 32
_ALWAYS_FITS = 2**26  # Bytes. Asking for the limit takes longer than such work.


def block_floats() -> int:
    """Return how many floats one block may hold under `working_memory`."""
    budget = get_config()["working_memory"] * 2**20
    return max(int(budget / 8 / _BLOCKS_IN_WORKING_MEMORY), 1)


def row_blocks(n_rows: int, width: float, at_least: int = 1) -> list[slice]:
    """Return slices that cover `n_rows` rows, where a row takes `width` floats."""
    step = max(int(block_floats() / max(width, 1)), at_least, 1)
    return [slice(at, min(at + step, n_rows)) for at in range(0, n_rows, step)]


def _cgroup_limits() -> Iterator[int]:
    """Yield the limits of this process's control groups, and of all their parents."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            file = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in group, *group.parents:
                path = Path("/sys/fs/cgroup", controllers, folder, file)
                with suppress(OSError, ValueError):
                    yield int(path.read_text())


def memory_limit() -> float:
    """Return the bytes that machine, container and resource limits all allow."""
    limits = [float("inf"), *_cgroup_limits()]
    with suppress(OSError):
        limits.append(psutil.virtual_memory().total)
    with suppress(ImportError):  # Windows has no such limits.
        import resource

        kinds = resource.RLIMIT_AS, resource.RLIMIT_DATA
        limits += [resource.getrlimit(kind)[0] for kind in kinds]
    return min(limit for limit in limits if limit > 0)


def check_memory(n_floats: float, what: str, remedy: str) -> None:
    """Raise a MemoryError that gives the size and `remedy` if `what` cannot fit."""
    needed = 8.0 * n_floats
    limit = memory_limit() if needed > _ALWAYS_FITS else float("inf")
    if needed > 0.8 * limit:
        raise MemoryError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and this process "
            f"can have {limit / 1e9:,.1f} GB in all. {remedy}"
        )
