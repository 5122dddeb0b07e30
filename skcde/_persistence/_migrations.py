"""How the fields of each saved class changed from one format to the next.

A migration edits the dict of fields in place. Nested objects have been migrated
already, and those of a retired class come as plain namespaces of their old fields.
``build(tag, **fields)`` makes an object of a current class.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]
Build = Callable[..., Any]
Migration = Callable[[Fields, Build], None]

#: By tag and by the format that they start from, in the order in which they run.
MIGRATIONS: dict[tuple[str, int], list[Migration]] = defaultdict(list)


def from_format(version: int, *tags: str) -> Callable[[Migration], Migration]:
    """Register a migration of these classes from `version` to the next."""

    def register(migration: Migration) -> Migration:
        for tag in tags:
            MIGRATIONS[tag, version].append(migration)
        return migration

    return register
