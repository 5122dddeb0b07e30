"""The distribution object, and the families of densities behind it.

Only :class:`Distribution` is public; the rest is for writing estimators and metrics.
"""

from ._average import Average
from ._by_row import (
    ROW_FLOATS,
    logpdf_of_draws,
    observed,
    of_each_row,
    require_one_column,
    standard_logpdf,
)
from ._chained import Chained
from ._densities import Densities
from ._distribution import ConditionalModel, Distribution, check_coverage
from ._located import Located
from ._mesh import Landmarks, Mesh, box_rule
from ._mixtures import GaussianMixtures
from ._particles import Proposal
from ._profile import Profile
from ._support import Support
from ._tilted import Tilted, TiltedFamily
from ._units import Units, constant_columns

__all__ = [
    "ROW_FLOATS",
    "Average",
    "Chained",
    "ConditionalModel",
    "Densities",
    "Distribution",
    "GaussianMixtures",
    "Landmarks",
    "Located",
    "Mesh",
    "Profile",
    "Proposal",
    "Support",
    "Tilted",
    "TiltedFamily",
    "Units",
    "box_rule",
    "check_coverage",
    "constant_columns",
    "logpdf_of_draws",
    "observed",
    "of_each_row",
    "require_one_column",
    "standard_logpdf",
]
