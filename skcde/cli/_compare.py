"""``skcde compare``."""

from argparse import Namespace
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import cpu_count
from sklearn.datasets import load_wine
from sklearn.model_selection import TimeSeriesSplit

from .._compare import Comparison, compare
from ._columns import Reading
from ._files import Grid, as_text
from ._folds import Split, chosen_rows, split_of
from ._held_out import coverage
from ._kind_of_y import declared_kind
from ._output import named_apart, predictions, replacing, write_table
from ._picture import picture
from ._problem import Problem, problem_of
from ._report import report
from ._table import Account, Table, read_table

_MOST_JOBS = 4


def _example(options: Namespace) -> Table:
    """Return wines whose flavanoids have one mode if weak, and two if strong."""
    options.file, options.target = Path("scikit-learn's wine data"), "flavanoids"
    cells = load_wine(as_frame=True).data[["alcohol", "flavanoids"]]
    text = pd.DataFrame({n: [*map(as_text, cells[n])] for n in cells}, dtype=object)
    return Table(Grid(cells, list(cells)), text, Reading())


def _estimator(name: str, kind: dict[str, Any], problem: Problem) -> Any:
    model = getattr(import_module("skcde"), name)(random_state=0, **kind)
    if problem.has_numeric_time and "cv" in model.get_params():
        model.set_params(cv=TimeSeriesSplit())
    return model


def _save_predictions(
    path: Path, table: Table, problem: Problem, split: Split, result: Comparison
) -> None:
    assert result.estimators is not None
    X = problem.X
    parts = [
        predictions(model, X[split.fold_of == k], verbose=len(X) > len(problem.y))
        for k, model in enumerate(result.estimators[result.best])
    ]
    added = named_apart(pd.concat(parts).reindex(X.index), f"{problem.y.name}_", table)
    lines = named_apart(pd.DataFrame({"line": X.index}, X.index), "", table)
    write_table(path, table, problem.types, added, lines)
    print(f"Saved {result.best}'s predictions to {path}.")
    if n_blank := (split.fold_of < 0).sum():
        print(f"The {n_blank:,} earliest or undated row(s) have none.")


def run(options: Namespace) -> None:
    account = Account()
    if options.file is None:
        table = _example(options)
    else:
        table = read_table(options, [options.target], account)
    problem = chosen_rows(problem_of(table, options, account), options, account.say)
    X, y = problem.used(problem.X), problem.y
    kind = declared_kind(y, options.continuous, account.say)
    can_tie = y.isin(kind["atoms"] or []) | (kind["resolution"] is not None)
    split = split_of(problem, can_tie)
    is_by_default = problem.time is not None and options.time is None
    print(split.words + " --shuffle tests on random rows." * is_by_default)
    result = compare(
        {name: _estimator(name, kind, problem) for name in options.methods},
        X,
        y,
        split.folds,
        problem.used(problem.groups),
        ["log_likelihood", "neg_crps", coverage],
        options.jobs or min(cpu_count(), _MOST_JOBS),
        sample_weight=problem.used(problem.weights),
        return_estimator=True,
    )
    print(f"\n{result}\ncoverage: of 90% intervals, so 0.9 is best.")
    if options.predictions:
        _save_predictions(options.predictions, table, problem, split, result)
    if options.output:
        with replacing(options.output) as draft:
            picture(result, X, y).savefig(draft, dpi=110)
        print(f"Saved the fitted densities to {options.output}.")
    if options.report:
        page = report(options.file.name, problem, split, result, account)
        with replacing(options.report) as draft:
            draft.write_text(page, encoding="utf-8", errors="replace")
        print(f"Saved the report to {options.report}.")
