"""The labels of categories and groups, which compare as Python's values do."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from decimal import Decimal, InvalidOperation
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
    return number if number.is_finite() else None


def as_known_labels(values: list[Any], known: Sequence[str], name: Any) -> list[str]:
    """Return the labels of `values`, with a number spelled as `known` spells it.

    A code such as 01 is text in one file and a number in the next, and True is 1.
    """
    labels = [as_label(value) for value in values]
    numeric = [k for k, v in enumerate(values) if isinstance(v, Real | np.bool_)]
    spellings = defaultdict(list)
    for label in known if numeric else ():
        if (number := _number(label)) is not None:
            spellings[float(number)].append(label)
    for k in numeric:
        same = spellings[float(values[k])]
        if not isinstance(values[k], float | np.floating):  # It has all its digits.
            same = [label for label in same if _number(label) == _number(labels[k])]
        if len(same) > 1:
            raise ValueError(
                f"Column {name!r} of X held text in fit, and now holds the number "
                f"{values[k]}, which may stand for any of {same[:5]}. Read the column "
                "as text."
            )
        labels[k] = same[0] if same else labels[k]
    return labels
