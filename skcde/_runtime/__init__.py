"""Memory, threads, compilation and progress: how work is run, not what it is."""

from ._compiled import jit, plain_floats, run_over_rows, sums_over_blocks
from ._memory import block_floats, check_memory, row_blocks
from ._progress import progress
from ._threads import parallel_map, serial_blas, threaded_blas
