"""Pickles that survive renames, moves and new parameters.

A saved class is written as a stable tag, the format's version and a dict of fields.
The only object of skcde that a pickle names is `restore`, which must never move.
"""

from typing import Any

from . import _from_1, _from_2  # These register their migrations.
from ._format_1 import install_retired_modules
from ._registry import FORMAT_VERSION, check_version, class_of, saved


def restore(tag: str, version: int, subclass: type | None = None) -> Any:
    """Return the blank object that pickle then gives its fields.

    `subclass` is a user's own class, derived from the one with the tag.
    """
    check_version(tag, version)
    return object.__new__(subclass or class_of(tag))
