"""How soon a default model is fitted, loaded and answers, on real tables.

    python two_commits.py --repeats 1 1abac0d . python speed_answers.py [NAME ...]
    python speed_answers.py --model quantile-forest

Run it on an idle machine, with no thread variable set. Each time is the best of a few,
and starts from the raw rows. Only ``starts`` counts compiling and importing.
``columns`` and ``million`` run only if they are named.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from _data import read_table
from speed import peak_gb, regression, seconds

import skcde

LOAD = """
import pickle, sys
model, row = pickle.load(open(sys.argv[1], "rb"))
model.predict_distribution(row).interval()
"""
FIRST_FIT = """
import pickle, sys
model, X, y = pickle.load(open(sys.argv[1], "rb"))
model.fit(X, y).predict_distribution(X[:1]).interval()
"""


class QuantileForest:
    """quantile-forest with its defaults, on indicators, and asked as skcde is."""

    def fit(self, X, y):
        from quantile_forest import RandomForestQuantileRegressor

        self.columns = pd.get_dummies(X).columns
        self.forest = RandomForestQuantileRegressor(random_state=0)
        self.forest.fit(self.encoded(X), y)
        return self

    def encoded(self, X):
        X = pd.get_dummies(X).reindex(columns=self.columns, fill_value=0)
        return X.fillna(-1).to_numpy(float)

    def predict(self, X, quantiles="mean"):
        return self.forest.predict(self.encoded(X), quantiles=quantiles)

    def predict_distribution(self, X):
        return SimpleNamespace(
            interval=lambda: self.predict(X, [0.05, 0.95]),
            to_frame=lambda: (self.predict(X), self.predict(X, [0.05, 0.5, 0.95])),
        )


def table(name, target, n_rows):
    """Return the training features and targets, and 2,000 other rows' own."""
    rows = read_table(name).drop_duplicates().sample(frac=1, random_state=0)
    X, y = rows.drop(columns=target), rows[target]
    return X[:n_rows], y[:n_rows], X[-2000:], y[-2000:]


def report(label, work, repeats=3, per=1):
    print(f"{label}: {seconds(work, repeats=repeats)[0] / per:.4g} s", flush=True)


def one_column(label, make, X, y, X_test, y_test):
    make().fit(X[:200], y[:200]).predict_distribution(X[:2]).interval()
    model = make()
    report(f"{label}, fit", lambda: model.fit(X, y), repeats=1 + (len(X) < 1000))
    laws = model.predict_distribution
    report(f"{label}, 2,000 intervals", lambda: laws(X_test).interval())
    report(f"{label}, one interval", lambda: laws(X_test[:1]).interval(), 20)
    print(f"{label}, saved: {len(pickle.dumps(model)) / 1e6:.3g} MB")
    report(f"{label}, to_frame", lambda: laws(X_test).to_frame(), 2)
    if hasattr(model, "log_density"):
        print(f"{label}, held-out {model.score(X_test, y_test):.3f}", file=sys.stderr)
    return model


def small(make):
    data = table("credit", "Price", 750)
    model = one_column("credit", make, *data)
    new = data[2].dropna()[:1].assign(Records="unheard of")
    report("credit, a new category", lambda: model.predict_distribution(new).interval())


def large(make):
    target = read_table("protein_casp").columns[-1]
    one_column("protein", make, *table("protein_casp", target, 8000))


def counts(make):
    X, y, X_test, y_test = table("doctor_visits", "visits", 2000)
    model = make(support=(0, np.inf), resolution=1).fit(X, y)
    report("counts, a mean", lambda: model.predict(X_test[:1000]), 2, per=1000)
    if hasattr(model, "log_density"):
        laws = model.predict_distribution
        report("counts, an hdr", lambda: laws(X_test[:200]).hdr(), 2, per=200)
        print(f"counts, held-out {model.score(X_test, y_test):.3f}", file=sys.stderr)


def joint(make):
    targets = list(read_table("protein_casp").columns[[0, 3, 5, 9]])
    X, Y, X_test, Y_test = table("protein_casp", targets, 1000)
    model = make().fit(X, Y)
    one, some = (model.predict_distribution(X_test[:n]) for n in (1, 4))
    one.sample(2)
    report("joint, 10,000 draws", lambda: one.sample(10_000), 2)
    report(
        "joint, hpd_values", lambda: skcde.metrics.hpd_values(Y_test[:4], some), 2, 4
    )
    print(f"joint, held-out {model.score(X_test, Y_test):.3f}", file=sys.stderr)
    if hasattr(one, "condition"):
        y, last = Y_test.iloc[0], targets[-1]
        report("joint, means", some.mean, per=4)
        report("joint, cdf", lambda: some.cdf(y), per=4)
        report("joint, cov", some.cov, per=4)
        report("joint, to_frame", some.to_frame, per=4)
        report("joint, given the last", some.condition({last: y[last]}).mean, 1, 4)


def columns(make):
    """Compare a fit of ten columns with a fit of each of them."""
    rng = np.random.default_rng(0)
    X, shared = rng.normal(size=(1000, 10)), rng.normal(size=(1000, 1))
    Y = np.sin(X @ rng.normal(0, 0.4, (10, 10))) + 0.2 * rng.normal(shared, 1, X.shape)
    report("ten columns together", lambda: make().fit(X, Y), 1)
    report("ten columns apart", lambda: [make().fit(X, y) for y in Y.T], 1)


def million(make):
    """Ten times the rows, both to fit and to answer."""
    for n in 100_000, 1_000_000:
        (X, y), model = regression(n), make()
        report(f"{n:,} rows, fit", partial(model.fit, X, y), 1)
        laws = partial(model.predict_distribution, X + 1e-3)
        report(f"{n:,} rows, intervals", lambda laws=laws: laws().interval(), 1)
        print(f"{n:,} rows, peak: {peak_gb():.2f} GB", flush=True)


def starts(make):
    X, y, X_test, _ = table("credit", "Price", 750)
    large = table("protein_casp", read_table("protein_casp").columns[-1], 8000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.pickle")
        cached = os.environ | {"NUMBA_CACHE_DIR": folder}

        def run(code):
            command = [sys.executable, "-W", "ignore", "-c", code, path]
            subprocess.run(command, env=cached, cwd=folder, check=True)

        path.write_bytes(pickle.dumps((make(), X, y)))
        report("first fit and answer after installing", lambda: run(FIRST_FIT), 1)
        path.write_bytes(pickle.dumps((make().fit(X, y), X_test[:1])))
        report("credit, a fresh process loads and answers", lambda: run(LOAD))
        path.write_bytes(pickle.dumps((make().fit(*large[:2]), large[2][:1])))
        report("protein, a fresh process loads and answers", lambda: run(LOAD))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = small, large, counts, joint, starts, columns, million
    parts = {f.__name__: f for f in parts}
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("names", nargs="*", help=", ".join(parts))
    models = "AutoCDE", "ResidualKCEF", "quantile-forest"
    parser.add_argument("--model", choices=models, default="AutoCDE")
    options = parser.parse_args()

    def make(**settings):
        if options.model == "quantile-forest":
            return QuantileForest()
        return getattr(skcde, options.model)(random_state=0, **settings)

    is_peer = options.model == "quantile-forest"
    for name in options.names or list(parts)[: 3 if is_peer else 5]:
        parts[name](make)
