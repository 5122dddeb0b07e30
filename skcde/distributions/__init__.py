"""The distribution object, and the families of densities behind it.

Only :class:`Distribution` is public; the rest is for writing estimators.
"""

from ._densities import Densities
from ._distribution import ConditionalModel, Distribution
from ._mesh import Landmarks
from ._mixtures import GaussianMixtures
from ._support import Support
from ._tilted import Tilted, TiltedFamily
from ._units import Units, constant_columns

__all__ = [
    "ConditionalModel",
    "Densities",
    "Distribution",
    "GaussianMixtures",
    "Landmarks",
    "Support",
    "Tilted",
    "TiltedFamily",
    "Units",
    "constant_columns",
]
