"""Pictures of densities and of their calibration. They need the ``plot`` extra."""

from ._calibration import CoverageDisplay, PITDisplay
from ._contours import ContourDisplay
from ._corner import CornerDisplay
from ._heat_map import ConditionalDensityDisplay
from ._rows import DistributionDisplay

__all__ = [
    "ConditionalDensityDisplay",
    "ContourDisplay",
    "CornerDisplay",
    "CoverageDisplay",
    "DistributionDisplay",
    "PITDisplay",
]
