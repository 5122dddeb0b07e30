"""Integrals and roots of batches of functions."""

from ._gaussians import Gaussians, fit_gaussians
from ._importance import Likelihood, Posterior, posterior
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
    more_uniforms,
    padded,
    sobol,
    subdivided,
)
from ._roots import chosen_indices, increasing_root, local_maximum
