"""Write ``format_2_members.pickle.gz`` and ``answers_of_format_2.pickle.gz``.

The first holds the classes and the members of `AutoCDE` that the other files lack. The
second holds the tags of 0.2.0, and its replies to `questions.py` for all three files.
Both need skcde 0.2.0, pandas, matplotlib and pytest, and are never made again.
"""

import gzip
import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from make_format_2 import HERE, POSITIVE, hasty, raw_frame, record, rows
from objects import is_fitted
from questions import reply
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import TimeSeriesSplit
from users_classes import Line, Logarithm, OwnDensity

import skcde
from skcde import datasets, plot
from skcde._persistence._registry import _CLASSES


def members():
    rng = np.random.default_rng(0)
    X, y = rows(130)
    sides = rng.choice([-1, 1], 130)
    cases = {
        "networks": ({"effort": 0.6}, X, sides * X[:, 0] + 0.1 * rng.normal(size=130)),
        "classifier": (
            {"resolution": 1},
            X[:80],
            np.where(X[:80, 0] > 0, 3.0, 0) + 4 * (rng.random(80) < 0.3),
        ),
        "warped_residual": ({"effort": 0.2}, X[:60], np.exp(2 * y[:60])),
        "uniform": ({"support": (0, 1)}, X[:40], rng.random(40)),
    }
    for member, (settings, *data) in cases.items():
        model = hasty(skcde.AutoCDE, **settings).fit(*data)
        assert model.weights_.get(member, 0) > 0.05, (member, model.weights_)
        yield f"with {member}", model, data


def forecasts():
    X, y = rows(60)
    X[:, 1] = np.linspace(-2, 2, 60)
    y = y * np.linspace(1, 2, 60) + 2 * X[:, 1]
    for cls in skcde.AutoCDE, skcde.ResidualKCEF:
        yield "time series", hasty(cls, cv=TimeSeriesSplit(3)).fit(X, y), (X, y)


def wrappers():
    X, y = rows(24)
    Y, times = np.c_[y, X[:, 1] + y], np.exp(y)
    for label, kind, target in [
        ("regressor", {}, y),
        ("regressor, two columns", {}, Y),
        ("regressor, counts", POSITIVE | {"resolution": 1}, times.round()),
    ]:
        model = hasty(skcde.ResidualKCEF, estimator=Line(), **kind)
        yield label, model.fit(X, target), (X, target)
    pairs = hasty(skcde.ResidualKCEF).fit(X, Y).predict_distribution(X[:3])
    yield "a marginal", pairs.marginal(1), (Y[:, 1],)
    model = TransformedTargetRegressor(hasty(skcde.AutoCDE), transformer=Logarithm())
    laws = skcde.predict_distribution(model.fit(X, times), X[:3])
    yield "a transformed target", laws, (times,)
    table = raw_frame(X)[["colour", "size"]].assign(y=y)
    chain = hasty(skcde.DensityChain, estimator=hasty(skcde.AutoCDE))
    yield "of AutoCDE", chain.fit(table), (table,)
    X, y, _ = datasets.make_cosine_tasks(4, n_samples=12, random_state=0)
    meta = hasty(skcde.MetaCDE, task_column=0, embedding="forward", loss="nce")
    yield "forward", meta.fit(X, y), (X[::-5], y[::-5])


def results():
    yield "truth", datasets.make_ring(5, random_state=0)[1], ()
    yield "truth", datasets.make_grid(5, random_state=0)[1], ()
    yield "truth", datasets.make_cosine_tasks(2, random_state=0)[2], ()
    yield "truth", datasets.make_two_gp_tasks(2, random_state=0)[2], ()
    yield "plain", skcde.model_selection.FewShotSplit(5), ()
    yield "plain", skcde.metrics.get_scorer("neg_crps"), ()
    yield "unfitted", OwnDensity(2.0), ()
    walk = skcde.mcmc.random_walk(lambda x: -x @ x / 2, [0, 0], 20, random_state=0)
    yield "plain", walk, ()
    X, y = rows(24)
    model = hasty(skcde.LSCDE).fit(X, y)
    for display in (
        plot.PITDisplay.from_estimator(model, X, y),
        plot.CoverageDisplay.from_estimator(model, X, y),
        plot.ConditionalDensityDisplay.from_estimator(model, X, y),
        plot.DistributionDisplay.from_estimator(model, X[:2], y[:2]),
        plot.ContourDisplay.from_estimator(hasty(skcde.NystromKEF).fit(X), X),
    ):
        yield "plain", replace(display), ()  # A copy has no figure of matplotlib's.


def edited(X, cells):
    """Return a copy of an array or a dict of lists, with ``{(row, column): value}``."""
    if not isinstance(X, dict):
        X = X.astype(float)
        for place, value in cells.items():
            X[place] = value
        return X
    X = {name: list(values) for name, values in X.items()}
    for (row, column), value in cells.items():
        list(X.values())[column][row] = value
    return X


def questions(thing, data):
    """Yield a label and the arguments of each question that suits `thing`."""
    if isinstance(thing, skcde.Distribution):
        yield "seen", data
    if not (hasattr(thing, "fit") and is_fitted(thing)):
        return
    X, *y = data
    table = pd.DataFrame(X)
    yield "seen", data

    kinds = [dtype.kind for dtype in table.dtypes]
    has_tasks = getattr(thing, "task_column", None) is not None
    reals = [j for j, kind in enumerate(kinds) if kind in "fi" and j >= has_tasks]
    first, last, texts = (
        reals[0],
        reals[-1],
        [j for j, k in enumerate(kinds) if k == "O"],
    )
    unit = 1 if table.iloc[:, first].abs().max() < 4 else 100
    far = {(0, first): 3 * unit, (1, last): -6 * unit}
    yield "beyond", [edited(X, far | {(2, j): 40 * unit for j in reals}), *y]

    is_chain = isinstance(thing, skcde.DensityChain)
    if y or is_chain:
        gaps = {(0, first): np.nan, (1, last): np.nan, (2, first): np.nan}
        gaps |= {(1, j): None for j in texts}
        if is_chain:
            gaps[2, -1] = np.nan
        yield "gaps", [edited(X, gaps), *y]
    if texts:
        new = {(0, texts[0]): "new", (1, texts[-1]): "new"}
        yield "new category", [edited(X, new | {(2, j): "new" for j in texts}), *y]
    if is_chain:
        yield "sample", None
        row = table.dropna().to_dict("records")[0]
        for name in table.columns[[0, -1]].tolist():
            yield f"sample given {name}", {name: row[name]}


def write(name, content):
    path = HERE / f"{name}.pickle.gz"
    path.write_bytes(gzip.compress(pickle.dumps(content, protocol=5), mtime=0))
    print(f"{path.name}: {path.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    assert skcde.__version__ == "0.2.0"
    warnings.simplefilter("ignore", UserWarning)
    saved = {
        f"{type(thing).__name__}, {label}": record(thing, data)
        for part in (members, forecasts, wrappers, results)
        for label, thing, data in part()
    }
    write("format_2_members", saved)
    for name in "format_2", "format_2_parts":
        saved |= pickle.loads(
            gzip.decompress((HERE / f"{name}.pickle.gz").read_bytes())
        )
    replies = {}
    for name, (blob, data, _) in saved.items():
        thing = pickle.loads(blob)
        for question, asked in questions(thing, data):
            answer = reply(thing, question, asked)
            replies.setdefault(name, {})[question] = asked, answer
    for name in skcde.__all__:
        getattr(skcde, name)  # Importing a class registers its tag.
    write("answers_of_format_2", {"tags": sorted(_CLASSES), "replies": replies})
