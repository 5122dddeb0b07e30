"""Compare estimators on the same folds."""

from ._result import Comparison
from ._run import compare

__all__ = ["Comparison", "compare"]
