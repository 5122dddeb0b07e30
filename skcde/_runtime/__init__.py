"""Memory, threads, compilation and progress: how work is run, not what it is."""

from ._cache import Uncached
from ._memory import block_floats, check_memory, row_blocks
from ._progress import progress
from ._threads import jit, run_over_rows, sums_over_blocks

__all__ = [
    "Uncached",
    "block_floats",
    "check_memory",
    "jit",
    "progress",
    "row_blocks",
    "run_over_rows",
    "sums_over_blocks",
]
