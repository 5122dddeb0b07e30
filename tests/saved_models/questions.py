"""All that a saved model is asked beyond the log densities of its training rows."""

import pickletools

import numpy as np
import pandas as pd

import skcde
from skcde import metrics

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


def _more_of_distribution(laws, y):
    if laws.n_columns > 1:
        yield "cdf", laws.cdf(y)
        yield "sf", laws.sf(y)
        yield "cov", laws.cov()
        yield "marginal", laws.marginal(1).quantile(LEVELS)
        yield "condition", laws.condition({0: np.asarray(y)[:, 0]}).quantile(LEVELS)
        return
    median = laws.median()
    yield "sf", laws.sf(median)
    yield "hdr", np.vstack(laws.hdr(0.8))
    if not laws.periodic[0]:
        yield "interval", laws.interval(0.8)
        yield "crps", metrics.crps(median, laws)


def _more_of_rows(thing, X, y=None):
    if hasattr(thing, "novelty"):
        yield "novelty", thing.novelty(X)
    if isinstance(thing, skcde.ConformalRegion):
        yield "contains", thing.contains(X, y, 0.5)
        yield "region_size", thing.region_size(X, 0.5)
        if np.ndim(y) == 1:
            yield "recalibrated", thing.predict_distribution(X).quantile(LEVELS)
    elif isinstance(thing, skcde.OutlierDetector):
        yield "decision_function", thing.decision_function(X)
    elif y is None:
        yield "sample", numbers(thing.sample(3, random_state=0))
        if hasattr(thing, "grad_log_density"):
            yield "gradient", thing.grad_log_density(X)
    elif hasattr(thing, "predict_distribution"):
        yield from _more_of_distribution(thing.predict_distribution(X), y)


def full_reply(thing, question, data):
    """Return `reply`, and for training rows also the answers that format 3 records."""
    has_old_answers = not isinstance(thing, skcde.OutlierDetector) and not (
        isinstance(thing, skcde.ConformalRegion) and np.ndim(data[1]) > 1
    )
    answers = reply(thing, question, data) if has_old_answers else {}
    if isinstance(thing, skcde.Distribution):
        return answers | dict(_more_of_distribution(thing, *data))
    if question == "seen" or not has_old_answers:
        return answers | dict(_more_of_rows(thing, *tables(data)))
    if hasattr(thing, "novelty"):
        answers["novelty"] = thing.novelty(tables(data)[0])
    return answers
