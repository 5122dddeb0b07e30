"""Categories, whose labels people spell in several ways."""

import re
from collections.abc import Iterable

import pandas as pd

from ._text import Say, key, listed, on_lines


def _spelling(label: str) -> str:
    """Return what a label's spellings share. Case tells short codes apart, as in Aa."""
    if re.fullmatch(r"\d+(\.0)?", label):
        return label.removesuffix(".0").lstrip("0")
    folded = key(label).rstrip(".")
    return label if len(label) <= 2 and folded != "no" else folded


def _respelled(text: pd.Series, labels: Iterable[str]) -> pd.Series:
    """Return each cell as the first of the `labels` that spells the same, if any."""
    usual = {_spelling(label): label for label in reversed([*labels])}
    return text.map({cell: usual.get(_spelling(cell), cell) for cell in text.unique()})


def one_spelling(text: pd.Series, say: Say) -> pd.Series:
    """Return each label in its commonest spelling."""
    labels = _respelled(text, text.value_counts().index)
    if len(lines := text.index[text != labels]):
        example = f"{text[lines[0]]!r} as {labels[lines[0]]!r}"
        say(f"Merged spellings in {text.name!r}, such as {example}.")
    return labels


def as_known(text: pd.Series, known: list[str], say: Say) -> pd.Series:
    """Return each label as a fit spelled it, and say which are new."""
    labels = text.where(text.isin(known), _respelled(text, known))
    if len(new := labels[~labels.isin(known)]):
        say(
            f"{text.name!r} has categories that the fit did not see, "
            f"{on_lines(new.index)}: {listed(map(repr, new.unique()))}."
        )
    return labels
