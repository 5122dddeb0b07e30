"""Integrals and roots of batches of functions."""

from ._mesh import (
    NODES,
    ORDER,
    WEIGHTS,
    Cells,
    Integrals,
    Landmarks,
    Mesh,
    adaptive_integrals,
    box_rule,
    interpolation,
)
from ._panels import (
    distinct_sorted,
    effective_size,
    gauss_rule,
    log_integrals,
    padded,
    sobol,
    subdivided,
)
from ._roots import chosen_indices, increasing_root, local_maximum
