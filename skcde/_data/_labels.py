"""The labels of categories and groups, which compare as Python's values do."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np


def factorized(column: Any) -> tuple[list[Hashable], np.ndarray]:
    """Return the distinct values in order of first appearance, and each row's place."""
    values = column.to_list() if hasattr(column, "to_list") else column.tolist()
    places: dict[Hashable, int] = {}
    codes = [places.setdefault(value, len(places)) for value in values]
    return list(places), np.array(codes, dtype=np.intp)


def as_label(value: Any) -> str:
    """Return a category as text, alike for 3 and 3.0, which a gap makes of it."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value)


def _number(label: str) -> Decimal | None:
    """Return what a reader of files would make of a label, if it is a number."""
    try:
        number = Decimal({"true": "1", "false": "0"}.get(label.lower(), label))
    except InvalidOperation:
        return None
    return number if number.is_finite() and abs(number.adjusted()) < 37 else None


def _spelling(number: Decimal) -> str:
    return str(int(number)) if number == int(number) else str(float(number))


@lru_cache(maxsize=32)
def _parsed(known: tuple[str, ...]) -> tuple[dict, dict, bool]:
    """Return the labels' numbers, the labels by those, and whether all were numbers."""
    numbers = {label: _number(label) for label in known}
    by_value = defaultdict(list)
    for label, number in numbers.items():
        if number is not None:
            by_value[np.float32(number)].append(label)
    were_numbers = all(
        number is not None and label in (_spelling(number), "True", "False")
        for label, number in numbers.items()
    )
    return numbers, by_value, were_numbers


def as_known_labels(values: list[Any], known: Sequence[str], name: Any) -> list[str]:
    """Return the labels of `values`, with a number spelled as `known` spells it.

    A code such as 01 is text in one file and a number in the next, and True is 1.
    """
    labels, exact = [as_label(value) for value in values], set(known)
    asked = [
        k
        for k, value in enumerate(values)
        if isinstance(value, Real | np.bool_) or labels[k] not in exact
    ]
    if not asked:
        return labels
    numbers, by_value, were_numbers = _parsed(tuple(known))
    for k in asked:
        value, number = values[k], _number(labels[k])
        if number is None or (isinstance(value, str) and not were_numbers):
            continue
        near = by_value.get(np.float32(number), [])
        if isinstance(value, float | np.floating):  # It may have lost digits.
            same = [s for s in near if float(numbers[s] or 0) == value]
            same = same or (near if value % 1 else [])
        else:
            same = [s for s in near if numbers[s] == number]
        if len(same) > 1:
            raise ValueError(
                f"Column {name!r} of X has changed its type since fit, and its value "
                f"{value} may stand for any of {same[:5]}. Read the column as text."
            )
        labels[k] = same[0] if same else labels[k]
    return labels


def places_among(
    values: list[Any], known: Sequence[Any], name: Any
) -> list[int | None]:
    """Return where each value is among the `known` ones, whose type may be another."""
    labels = [as_label(value) for value in known]
    places = {label: k for k, label in enumerate(labels)}
    exact = {value: k for k, value in enumerate(known)}
    spelled = as_known_labels(values, labels, name)
    return [exact.get(v, places.get(s)) for v, s in zip(values, spelled, strict=True)]
