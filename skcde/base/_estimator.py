"""The life cycle of an estimator: checked parameters, whole fits, versioned pickles."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator

from .._compat import validate_parameter_constraints
from ._parameters import SHARED_CONSTRAINTS

#: The layout of fitted state. Raise it when that changes, and migrate older states
#: in `Estimator.__setstate__`.
FORMAT_VERSION = 1


def blank_estimator(cls: type, format_version: int) -> Any:
    """Start to unpickle an estimator. This runs before any fitted state is read."""
    if format_version > FORMAT_VERSION:
        raise ValueError(
            f"This {cls.__name__} was saved in format {format_version}, but the "
            f"installed skcde reads formats up to {FORMAT_VERSION}. Upgrade skcde."
        )
    return object.__new__(cls)


class Estimator(BaseEstimator):
    """Base of every skcde estimator.

    `_parameter_constraints` is as in scikit-learn, less the parameters that mean the
    same everywhere: `support`, `periodic`, `n_jobs`, `random_state` and `verbose`.
    """

    _parameter_constraints: dict[str, Any] = {}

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
            yield
            self.format_version_ = FORMAT_VERSION
        except BaseException:
            self.__dict__ = before
            raise

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "format_version_")

    def __reduce__(self) -> tuple[Any, ...]:
        version = getattr(self, "format_version_", FORMAT_VERSION)
        return blank_estimator, (type(self), version), self.__getstate__()
