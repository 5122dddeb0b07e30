"""The life cycle of an estimator: checked parameters and whole fits."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator

from .._compat import validate_parameter_constraints
from .._persistence import FORMAT_VERSION, saved
from .._runtime import serial_blas
from ._parameters import SHARED_CONSTRAINTS


@saved("Estimator")
class Estimator(BaseEstimator):
    """Base of every skcde estimator.

    `_parameter_constraints` is as in scikit-learn, less the parameters that mean the
    same everywhere: those of y, `cv`, `n_jobs`, `random_state` and `verbose`.
    """

    _parameter_constraints: dict[str, Any] = {}
    __metadata_request__fit = {"groups": True}

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Surround a fit. If it fails or is interrupted, nothing has changed."""
        validate_parameter_constraints(
            SHARED_CONSTRAINTS | self._parameter_constraints,
            self.get_params(deep=False),
            type(self).__name__,
        )
        before = dict(vars(self))
        try:
            for name in before:
                if name.endswith("_") and not name.startswith("_"):
                    delattr(self, name)
            with serial_blas():
                yield
            self.format_version_ = FORMAT_VERSION
        except BaseException:
            self.__dict__ = before
            raise

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "format_version_")
