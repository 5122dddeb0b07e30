"""Compile loops with numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    """Skips a disk that is full. numba checks only that it can make an empty file."""

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):
            super().save_overload(*arguments)


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, with a disk cache if that can be written."""
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "fastmath": {"contract", "reassoc", "nsz"},
    }
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No folder is writable.
        compiled._cache = _OptionalCache(function)
    return compiled
