"""The distribution object, and the families of densities behind it.

Only :class:`Distribution` is public; the rest is for writing estimators.
"""

from ._average import Average
from ._chained import Chained
from ._densities import Densities
from ._distribution import ConditionalModel, Distribution
from ._located import Located
from ._mesh import Landmarks
from ._mixtures import GaussianMixtures
from ._support import Support
from ._tilted import Tilted, TiltedFamily
from ._units import Units, constant_columns

__all__ = [
    "Average",
    "Chained",
    "ConditionalModel",
    "Densities",
    "Distribution",
    "GaussianMixtures",
    "Landmarks",
    "Located",
    "Support",
    "Tilted",
    "TiltedFamily",
    "Units",
    "constant_columns",
]
