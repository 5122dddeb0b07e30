"""A density built round a regression: its location, its scale and its tilt."""

from ._residual_kcef import ResidualKCEF

__all__ = ["ResidualKCEF"]
