"""A comparison as one HTML page that needs nothing else."""

import base64
import io
import warnings
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from scipy import stats

from .. import __version__
from .._compare import Comparison
from ..metrics import table_by_segment
from ..plot import DistributionDisplay, PITDisplay
from ._folds import Split
from ._held_out import are_covered, held_out_rows, importances
from ._picture import draw_density, most_informative
from ._problem import Problem
from ._table import Account

_COVERAGE, _COVERAGES = 0.9, (0.5, 0.8, 0.9, 0.95)
_N_SEGMENTED, _N_SAMPLES, _MOST_LABELS = 3, 6, 11
_CHANCE = 0.001  # Of a mark on a sound segment, on each side; there are dozens.


def _axes(height: float = 3.0) -> Any:
    return Figure((4.6, height), layout="constrained").subplots()


def _image(ax: Any) -> str:
    """Return a figure as an address. Its words are left for the browser to set."""
    file = io.BytesIO()
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        for mesh in ax.collections:
            mesh.set_rasterized(hasattr(mesh, "get_coordinates"))
        ax.figure.savefig(file, format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def _shown(value: Any, digits: int = 4) -> str:
    """Return a cell, or a segment's range, in few characters."""
    if isinstance(value, pd.Interval):
        ends = _shown(value.left, digits), _shown(value.right, digits)
        return " to ".join(dict.fromkeys(ends))
    if pd.isna(value):
        return "(missing)"
    if isinstance(value, float):
        return (
            f"{value:.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"
        )
    return str(value).removesuffix(":00").removesuffix(" 00:00")


def _quarter(hour: int) -> str:
    return f"{hour // 6 * 6:02} to {hour // 6 * 6 + 6:02} h"


def _segments(rows: pd.DataFrame, by: pd.Series) -> list[dict[str, Any]]:
    if by.dtype == "category":
        commonest = by.value_counts().index[:_MOST_LABELS]
        by = by.astype(object).where(by.isin(commonest) | by.isna(), "(all others)")
    elif by.dtype == object:  # Times of day, or dates in their own zones.
        by = by.map(
            lambda t: (
                t.replace(tzinfo=None) if hasattr(t, "year") else _quarter(t.hour)
            ),
            na_action="ignore",
        )
    y, mean, variance = rows[["observed", "predicted", "variance"]].to_numpy().T
    is_covered = are_covered(rows["pit"], _COVERAGE).to_numpy()
    table = table_by_segment(y, mean, is_covered, by, _COVERAGE)
    # Where all y are equal, as rare events make them, only the model knows the spread.
    claimed = table_by_segment(variance, variance, is_covered, by, _COVERAGE)[
        "observed"
    ]
    error = np.fmax(table["observed_se"], np.sqrt(claimed / table["rows"]))
    bias = (table["observed"] - table["predicted"]).abs() / error
    miss = (table["coverage"] - _COVERAGE).abs() / table["coverage_se"]
    limit = stats.t.isf(_CHANCE, table["rows"] - 1)
    table = table.assign(is_biased=bias > limit, is_missed=miss > limit)
    for digits in 4, 7, 15:
        labels = [_shown(segment, digits) for segment in table.index]
        if len(set(labels)) == len(labels):
            break
    return table.assign(label=labels).to_dict("records")


def _samples(
    problem: Problem, rows: pd.DataFrame, models: list[Any], names: list[str]
) -> Iterator[dict[str, Any]]:
    """Yield rows that span the predicted means, whatever was then observed."""
    places = (np.arange(_N_SAMPLES) + 0.5) * len(rows) / _N_SAMPLES
    lines = rows["predicted"].sort_values().index[np.unique(places.astype(int))]
    for line in lines:
        X, y, ax = problem.X.loc[[line]], problem.y.loc[[line]], _axes(2.0)
        model = models[rows["fold"][line]]
        DistributionDisplay.from_estimator(model, X, y, labels=[""], ax=ax)
        ax.set_yticks([])
        legend = ax.get_legend()
        scale = [t.get_text() for t in legend.get_texts() if "tallest" in t.get_text()]
        ax.set_title(" ".join(scale), size="medium", loc="right")
        legend.remove()
        cells = {name: _shown(X[name][line]) for name in names}
        yield {"line": line, "cells": cells, "y": y[line], "image": _image(ax)}


def _whole_density(problem: Problem, model: Any) -> dict[str, str] | None:
    X, ax = problem.used(problem.X), _axes(3.4)
    if (feature := most_informative(X, problem.y)) is None:
        return None
    draw_density(model, X, problem.y, feature, ax)
    ax.xaxis.label.set_wrap(True)
    return {"feature": feature, "image": _image(ax)}


def report(
    source: str, problem: Problem, split: Split, result: Comparison, account: Account
) -> str:
    """Return the page. All but its ranking is about the best method."""
    assert result.estimators is not None
    models = result.estimators[result.best]
    rows = held_out_rows(problem, split.folds, models)
    losses = importances(problem, split.folds, models)
    main = list(losses.index[:_N_SEGMENTED])
    columns = dict.fromkeys([*main, *filter(None, [problem.time])])
    segments: list[tuple[str | None, pd.Series]] = [(None, rows["predicted"])]
    segments += [(name, problem.X[name][rows.index]) for name in columns]
    ranking = result.plot(
        ax=_axes(1.2 + 0.3 * (len(result.scores) + len(result.errors)))
    )
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters["shown"] = _shown
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return pages.from_string(template).render(
        version=__version__,
        source=source,
        target=problem.y.name,
        n_rows=len(problem.y),
        n_tested=len(rows),
        is_weighted=problem.weights is not None,
        split=split,
        result=result,
        scores=result.to_frame().loc[list(result.scores)].to_dict("index"),
        ranking=_image(ranking),
        pit=_image(PITDisplay(rows["pit"].to_numpy()).plot(_axes()).ax_),
        coverages={
            share: are_covered(rows["pit"], share).mean() for share in _COVERAGES
        },
        segments=[(name, _segments(rows, by)) for name, by in segments],
        density=_whole_density(problem, models[-1]),
        samples=list(_samples(problem, rows, models, main)),
        losses=losses.to_dict("index"),
        account=account,
    )
