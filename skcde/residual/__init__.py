"""A density built round a regression: its location, its scale and its tilt."""

from ._chain import fit_chain
from ._column import Column, fit_column
from ._residual_kcef import ResidualKCEF
from ._responses import Inputs, Responses

__all__ = ["Column", "Inputs", "ResidualKCEF", "Responses", "fit_chain", "fit_column"]
