"""A density built round a regression."""

from ._residual_kcef import ResidualKCEF

__all__ = ["ResidualKCEF"]
