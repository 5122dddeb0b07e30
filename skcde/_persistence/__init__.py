"""Pickles that survive renames, moves and new parameters.

A saved class is written as a stable tag, the format's version and a dict of fields.
The only object of skcde that a pickle names is `restore`, which must never move.
"""

from typing import Any

from . import (
    _core_from_1,  # noqa: F401  Registers its migrations.
    _from_2,  # noqa: F401
    _networks_from_1,  # noqa: F401
    _residual_from_1,  # noqa: F401
)
from ._format_1 import install_retired_modules
from ._registry import FORMAT_VERSION, class_of, saved

__all__ = ["FORMAT_VERSION", "install_retired_modules", "restore", "saved"]


def restore(tag: str, version: int, subclass: type | None = None) -> Any:
    """Return the blank object that pickle then gives its fields.

    `subclass` is a user's own class, derived from the one with the tag.
    """
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {tag} was saved in format {version}, but the installed skcde "
            f"reads formats up to {FORMAT_VERSION}. Upgrade skcde."
        )
    return object.__new__(subclass or class_of(tag))
