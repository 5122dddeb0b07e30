"""The classes that are saved, by their tags."""

import inspect
from collections.abc import Callable
from functools import cache, cached_property
from importlib import import_module
from typing import Any, TypeVar

from ._migrations import MIGRATIONS, Fields

#: Raise this when a class that has been released changes its fields.
FORMAT_VERSION = 3

# Its key in a state. Format 1 had none, and format 2 the pair (version, fields).
_VERSION = "_skcde_format"

_CLASSES: dict[str, type] = {}
Class = TypeVar("Class", bound=type)


def saved(tag: str) -> Callable[[Class], Class]:
    """Make a class pickle under `tag`, which never changes once it is released.

    Cached properties are left out. A constructor parameter that an older pickle lacks
    takes its default, so a new parameter's default must be the old behaviour.
    """

    def register(cls: Any) -> Any:
        def get_state(self: Any) -> Fields:
            return _fields_of(self) | {_VERSION: _version_of(self)}

        def reduce(self: Any) -> tuple[Any, ...]:
            from . import restore

            version, state = _version_of(self), self.__getstate__()
            subclass = () if type(self) is cls else (type(self),)
            if isinstance(state, dict):  # A subclass may have left the version out.
                state = state | {_VERSION: version}
            return restore, (tag, version, *subclass), state

        def set_state(self: Any, state: Fields | tuple[int, Fields]) -> None:
            version, fields = (None, state) if isinstance(state, dict) else state
            fields = dict(fields)
            version = version or fields.pop(_VERSION, fields.get("format_version_", 1))
            check_version(tag, version)
            vars(self).update(_defaults(cls) | migrated(tag, version, fields))

        _CLASSES[tag] = cls
        cls.__reduce__ = reduce
        cls.__getstate__ = get_state
        cls.__setstate__ = set_state
        return cls

    return register


def check_version(tag: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {tag} was saved in format {version}, but the installed skcde "
            f"reads formats up to {FORMAT_VERSION}. Upgrade skcde."
        )


def _version_of(instance: Any) -> int:
    return vars(instance).get("format_version_", FORMAT_VERSION)


def _fields_of(instance: Any) -> Fields:
    return {
        name: value
        for name, value in vars(instance).items()
        if not isinstance(getattr(type(instance), name, None), cached_property)
    }


@cache
def _defaults(cls: type) -> Fields:
    """Return the defaults of an estimator's parameters. A dataclass has its own."""
    parameters = inspect.signature(cls).parameters if hasattr(cls, "get_params") else {}
    return {n: p.default for n, p in parameters.items() if p.default is not p.empty}


def migrated(tag: str, version: int, fields: Fields) -> Fields:
    """Return the `fields` of an older `version` in the current format."""
    fields = dict(fields)
    for older in range(version, FORMAT_VERSION):
        for migration in MIGRATIONS.get((tag, older), []):
            migration(fields, build)
    if "format_version_" in fields:
        fields["format_version_"] = FORMAT_VERSION
    return fields


def build(tag: str, **fields: Any) -> Any:
    """Return an object of the current format, for a migration that needs a new one."""
    return class_of(tag)(**fields)


def class_of(tag: str) -> type:
    """Return the class with this tag, importing skcde's packages until it is known."""
    package = import_module("skcde")
    for name in sorted(package.__all__, key=lambda name: name != tag):
        if tag in _CLASSES:
            break
        getattr(package, name)
    if tag not in _CLASSES:
        import_module("skcde._persistence.legacy")
    if tag not in _CLASSES:
        raise ValueError(
            f"This pickle holds a {tag}, which the installed skcde does not have. "
            "Upgrade skcde."
        )
    return _CLASSES[tag]
