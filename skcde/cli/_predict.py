"""``skcde predict``."""

import pickle
from argparse import Namespace
from pathlib import Path
from typing import Any

from ._columns import NUMBERS, ColumnType, check_units, read_columns
from ._output import named_apart, predictions, write_table
from ._table import Account, read_table
from ._text import columns_named, on_lines


def _load(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            model = pickle.load(file)
    except OSError as error:
        raise OSError(f"{path}: Cannot read it: {error.strerror}") from None
    except Exception as error:  # A damaged pickle may raise anything.
        raise ValueError(f"{path}: It is no model from skcde fit: {error}") from None
    if not isinstance(getattr(model, "file_", None), dict):
        raise ValueError(f"{path}: It is no model from skcde fit.")
    return model


def run(options: Namespace) -> None:
    model, account = _load(options.model), Account()
    fitted = model.file_
    labels = [s for own in fitted["columns"].values() for s in own["labels"] or ()]
    table = read_table(options, list(fitted["columns"]), account, labels)
    names = columns_named(list(fitted["columns"]), list(table.text))
    known = {
        name: ColumnType(**fields)
        for name, fields in zip(names, fitted["columns"].values(), strict=True)
    }
    reading = table.reading._replace(missing=fitted["missing"] + options.missing)
    if table.grid.separator != fitted["separator"]:  # Its decimal mark may differ too.
        for name, own in known.items():
            if own.kind == NUMBERS:
                known[name] = own._replace(style=None)
            if own.style == ",":
                reading = reading._replace(may_group_by_points=True)
    X, types = read_columns(table.text, known, reading, account.say)
    check_units(X, types, known)
    account.add_types(types | {n: t for n, t in known.items() if t.labels is not None})
    account.show(len(X), options.file)

    X = X.set_axis(list(fitted["columns"]), axis=1)
    answers = predictions(model, X, verbose=True)
    added = named_apart(answers, f"{fitted['target']}_", table)
    write_table(options.output, table, types, added)
    if len(far := X.index[answers["novelty"] == 1]):
        print(f"Rows that lie beyond all of the fit's (novelty 1): {on_lines(far)}.")
    print(
        f"Saved {options.output}, with the new columns {', '.join(map(repr, added))}."
    )
