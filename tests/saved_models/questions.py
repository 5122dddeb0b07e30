"""All that a saved model is asked beyond the log densities of its training rows."""

import pickletools

import numpy as np
import pandas as pd

import skcde

LEVELS = [0.02, 0.5, 0.9]


def tags_in(blob):
    """Return the strings of a pickle, among them the tag of each saved object."""
    return {value for _, value, _ in pickletools.genops(blob) if type(value) is str}


def tables(data):
    return [pd.DataFrame(part) if isinstance(part, dict) else part for part in data]


def numbers(table):
    """Return a table as floats, with each text as the sum of its bytes."""
    cells = pd.DataFrame(table).map(
        lambda cell: sum(cell.encode()) if isinstance(cell, str) else cell
    )
    return cells.to_numpy(float)


def _of_distribution(laws, y, is_brief=False):
    yield "logpdf", laws.logpdf(y)
    yield "sample", laws.sample(2, random_state=0)
    if is_brief:
        return
    yield "mean", laws.mean()
    yield "std", laws.std()
    if laws.n_columns == 1:
        quantiles = laws.quantile(LEVELS)
        yield "quantile", quantiles
        yield "cdf", laws.cdf(y if np.asarray(y).dtype.kind == "f" else quantiles[:, 1])


def _of_chain(chain, X):
    yield "log_density", chain.log_density(X)
    yield "log_density_by_column", chain.log_density_by_column(X)
    yield "impute", numbers(chain.impute(X))


def _of_rows(thing, X, y=None, *, is_brief):
    if isinstance(thing, skcde.DensityChain):
        yield from _of_chain(thing, X)
    elif isinstance(thing, skcde.StatisticRegressor):
        yield "predict", thing.predict(X)
    elif isinstance(thing, skcde.ConformalRegion):
        yield "predict_region", np.vstack(thing.predict_region(X, 0.5))
    elif y is None:
        yield "log_density", thing.log_density(X)
    else:
        yield from _of_distribution(thing.predict_distribution(X), y, is_brief)


def reply(thing, question, data):
    """Return ``{method: array}`` for one question, as the fixture stores it."""
    if question == "sample":
        return {"sample": numbers(thing.sample(4, random_state=0))}
    if question.startswith("sample given"):
        return {"sample": numbers(thing.sample(4, random_state=0, given=data))}
    if isinstance(thing, skcde.Distribution):
        return dict(_of_distribution(thing, *data))
    # A gap that training never saw makes a mixture of many rows, with slow summaries.
    is_brief = question == "gaps" and not isinstance(data[0], dict)
    return dict(_of_rows(thing, *tables(data), is_brief=is_brief))
