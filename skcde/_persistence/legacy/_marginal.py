"""One column of a saved distribution of several."""

from typing import Any

import numpy as np

from ...distributions import Densities
from .._registry import saved


@saved("MarginalModel")
class MarginalModel:
    model: Any
    column: int

    @property
    def floats_per_row(self) -> int:
        return self.model.floats_per_row

    def densities(self, *inputs: np.ndarray) -> Densities:
        return self.model.densities(*inputs).marginal(self.column)
