"""The classes that are saved, by their tags."""

import inspect
from collections.abc import Callable
from functools import cache, cached_property
from importlib import import_module
from typing import Any, TypeVar

from ._migrations import MIGRATIONS, Fields

#: Raise this when a class that has been released changes its fields.
FORMAT_VERSION = 3

_CLASSES: dict[str, type] = {}
Class = TypeVar("Class", bound=type)


def saved(tag: str) -> Callable[[Class], Class]:
    """Make a class pickle under `tag`, which never changes once it is released.

    Cached properties are left out. A constructor parameter that an older pickle lacks
    takes its default, so a new parameter's default must be the old behaviour.
    """

    def register(cls: Any) -> Any:
        def reduce(self: Any) -> tuple[Any, ...]:
            from . import restore

            version = vars(self).get("format_version_", FORMAT_VERSION)
            subclass = () if type(self) is cls else (type(self),)
            return restore, (tag, version, *subclass), (version, _fields_of(self))

        def set_state(self: Any, state: Fields | tuple[int, Fields]) -> None:
            version, fields = (1, state) if isinstance(state, dict) else state
            vars(self).update(_defaults(cls) | migrated(tag, version, fields))

        _CLASSES[tag] = cls
        cls.__reduce__, cls.__setstate__ = reduce, set_state
        return cls

    return register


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
