"""Choose a table's usable columns, and turn them into numbers."""

import numpy as np
from _read_table import TableError
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

MOST_CATEGORIES = 25


def why_useless(column):
    """Return why a column cannot be a feature, or None if it can."""
    n_values = column.nunique()
    if n_values < 2:
        return "it is constant" if n_values else "it is empty"
    if column.dtype != float and n_values > min(MOST_CATEGORIES, len(column) / 2):
        return f"it is text with {n_values} values, such as {column.dropna().iloc[0]!r}"
    return None


def usable_features(X, say=print):
    """Return the columns of `X` that `encoder` can take, and say what it will do."""
    kept = {}
    for name, column in X.items():
        if reason := why_useless(column):
            say(f"Dropped the column {name!r}: {reason}.")
        elif column.dtype == float:
            kept[name] = column
            if n_missing := column.isna().sum():
                say(f"Filled {n_missing} missing value(s) of {name!r} with the median.")
        else:
            kept[name] = column.fillna("(missing)")
            levels = np.unique(kept[name]).tolist()
            say(f"Encoded the text column {name!r} as indicators of {levels}.")
    if not kept:
        raise TableError("No column is left to use as a feature.")
    return X[list(kept)].assign(**kept)


def encoder(X):
    """Return the transformer that goes before each estimator, to be fitted a fold."""
    numeric = list(X.select_dtypes("number"))
    return make_column_transformer(
        (SimpleImputer(strategy="median", keep_empty_features=True), numeric),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            [name for name in X if name not in numeric],
        ),
    )
