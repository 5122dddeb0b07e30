"""Packages that only some functions need, imported when those are called."""

from importlib import import_module
from typing import Any


def optional_module(name: str, extra: str) -> Any:
    """Return a module, or raise an ImportError that names the extra that has it."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f"This needs {name.partition('.')[0]}, which is in skcde's {extra!r} "
            f"extra: pip install 'skcde[{extra}]'."
        ) from error


def new_axes() -> Any:
    """Return the axes of a new matplotlib figure."""
    pyplot = optional_module("matplotlib.pyplot", "plot")
    return pyplot.subplots(layout="constrained")[1]


def literal_text(name: str) -> str:
    """Return `name` so that matplotlib does not read its dollar signs as maths."""
    return name.replace("$", r"\$")
