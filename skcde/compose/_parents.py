"""The graph of a `DensityChain`: which columns each one is conditioned on."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from numbers import Integral
from typing import Any


def position_of(column: Any, labels: Sequence[Any], parameter: str = "parents") -> int:
    if isinstance(column, str) and column in labels:
        return labels.index(column)
    if isinstance(column, Integral) and 0 <= int(column) < len(labels):
        return int(column)
    names = f", or names among {list(labels)}" if isinstance(labels[0], str) else ""
    raise ValueError(
        f"{parameter} mentions {column!r}, which is no column of X. Use positions "
        f"from 0 to {len(labels) - 1}{names}."
    )


def parent_positions(
    parents: str | Mapping[Any, Any], labels: Sequence[Any]
) -> list[list[int]]:
    """Return each column's parents. `labels` are the columns' names, or positions."""
    if isinstance(parents, str):
        depth = len(labels) if parents == "full" else 1
        return [list(range(max(j - depth, 0), j)) for j in range(len(labels))]
    positions: list[set[int]] = [set() for _ in labels]
    for child, own in parents.items():
        several = isinstance(own, Iterable) and not isinstance(own, str)
        found = (position_of(parent, labels) for parent in (own if several else [own]))
        positions[position_of(child, labels)].update(found)
    return [sorted(own) for own in positions]


def ancestral_order(parents: list[list[int]], labels: Sequence[Any]) -> list[int]:
    """Return the columns in an order that has every parent before its children."""
    try:
        return list(TopologicalSorter(dict(enumerate(parents))).static_order())
    except CycleError as error:
        cycle = " -> ".join(repr(labels[j]) for j in error.args[1])
        raise ValueError(
            f"parents has a cycle, {cycle}, so its factors make no density. Remove one "
            "of these links."
        ) from None
