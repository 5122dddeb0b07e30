"""Integrals, roots and level sets of batches of functions."""

from . import _tables as tables
from ._cells import Cells, Integrals, adaptive_integrals
from ._level_sets import (
    Intervals,
    LevelSetTable,
    highest_density_regions,
    intervals_where,
    last_outside,
)
from ._mesh import NODES, ORDER, WEIGHTS, Landmarks, Mesh, box_rule, interpolation
from ._normal_sums import normal_sums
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
