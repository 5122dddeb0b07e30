"""``skcde fit``."""

import pickle
from argparse import Namespace

from sklearn.model_selection import TimeSeriesSplit

from ..auto import AutoCDE
from ._kind_of_y import declared_kind
from ._output import replacing
from ._problem import problem_of
from ._table import Account, read_table


def run(options: Namespace) -> None:
    account = Account()
    table = read_table(options, [options.target], account)
    problem = problem_of(table, options, account)
    kind = declared_kind(problem.y, options.continuous, account.say)
    cv = TimeSeriesSplit() if problem.has_numeric_time else None
    model = AutoCDE(**kind, cv=cv, random_state=0, verbose=True).fit(
        problem.used(problem.X),
        problem.y,
        sample_weight=problem.used(problem.weights),
        groups=problem.used(problem.groups),
    )
    # Plain values only, so that the file opens wherever any other model's does.
    vars(model.set_params(verbose=False, cv=None))["file_"] = {
        "target": problem.y.name,
        "separator": table.grid.separator,
        "missing": options.missing,
        "columns": {name: own._asdict() for name, own in problem.types.items()},
    }
    with replacing(options.save) as draft:
        draft.write_bytes(pickle.dumps(model))
    print(f"Saved the model of {len(problem.y):,} rows to {options.save}.")
