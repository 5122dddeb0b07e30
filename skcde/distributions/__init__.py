"""The distribution object, and the families and combinators behind it.

Only :class:`Distribution` is public; the rest is for writing estimators and metrics.
"""

from .._quadrature import Landmarks
from ._amounts import AmountShape, GammaMixtures, gamma_logs
from ._atoms import WithAtoms, retyped
from ._base_measure import BaseMeasure
from ._blend import Blend
from ._by_row import (
    conforming_regions,
    conforming_sizes,
    conformity_scores,
    conforms,
    densities_of_all,
    kind_of,
    masses_below,
    mixture_of,
    observed,
    observed_logs,
    of_each_row,
    require_one_column,
    wrapped,
)
from ._chained import Chained
from ._column_estimate import kernel_estimate
from ._counts import Counts, CountShape
from ._densities import Densities
from ._distribution import Distribution
from ._gaussian_mixtures import GAUSSIAN_REACH, GaussianMixtures
from ._in_blocks import InBlocks
from ._kind import Kind
from ._located import Located
from ._mixture import Mixture, choose_parts, mixed
from ._observations import (
    CENSORED,
    Observations,
    check_coverage,
    check_names,
    checked_bounds,
    finite_numbers,
    is_censored,
    read_observations,
)
from ._particles import Proposal
from ._paths import path_uniforms
from ._pooled import Pooled
from ._recalibrated import SURE, Recalibration, normal_scores
from ._retransformed import retransformed
from ._rows import Certain, ConditionalModel, Rows
from ._steps import Discretised, Steps
from ._support import POSITIVE, Support
from ._tilted import Tilted, TiltedFamily
from ._transformed import LogWarp, ScoreWarp, Transformed, Units, constant_columns
