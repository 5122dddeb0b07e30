"""Write each row's out-of-fold predictions beside the file's own cells."""

import pandas as pd
from _read_table import looks_numeric

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


def summary(model, X):
    dist, names = model.predict_distribution(X), [f"q{level}" for level in LEVELS]
    frame = pd.DataFrame(dist.quantile(LEVELS), X.index, names)
    frame.insert(0, "mean", dist.mean())
    return frame


def out_of_fold(models, X, fold_of):
    """Return the mean and quantiles of each row, by the model of its fold."""
    parts = [
        summary(model, rows)
        for k, model in enumerate(models)
        if len(rows := X[fold_of == k])
    ]
    return pd.concat(parts).reindex(X.index)


def as_text(cells):
    """Return cells with an apostrophe before those that a spreadsheet would run."""
    is_formula = cells.str.match(r"(?s)[=+\-@].") & ~looks_numeric(cells)
    return cells.mask(is_formula, "'" + cells)


def write_predictions(path, table, predictions):
    """Write the table's rows in their order, with their line numbers."""
    columns = [table.text.apply(as_text), predictions.add_prefix(f"{table.y.name}_")]
    frame = pd.concat(columns, axis=1)
    frame.to_csv(
        path,
        sep=";" if table.decimal == "," else ",",
        decimal=table.decimal,
        header=as_text(pd.Series(frame.columns, dtype=object)).tolist(),
        index_label="line",
        encoding="utf-8-sig",  # Without the mark, Excel garbles what is not ASCII.
        lineterminator="\r\n",
    )
