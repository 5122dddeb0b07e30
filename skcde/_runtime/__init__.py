"""Memory, threads, compilation and progress: how work is run, not what it is."""

from ._jit import jit
from ._jobs import spread_map, spread_over
from ._memory import block_floats, check_memory, row_blocks
from ._progress import progress
from ._threads import (
    parallel_map,
    plain_floats,
    run_over_rows,
    serial_blas,
    sums_over_blocks,
    threaded_blas,
)
