"""Compare estimators on the same folds."""

from ._result import Comparison
from ._run import compare
