"""ResidualKCEF on tables as they are: raw frames, clustered rows and time series.

    SKCDE_DATA=... OMP_NUM_THREADS=1 python examples/benchmarks/rows.py [parts]

The parts are frames, clusters and time. AutoCDE joins the last two.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from _data import frame_splits, read_table
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

import skcde
from skcde import AutoCDE, ResidualKCEF
from skcde.metrics import crps, interval_coverage

POSITIVE = 0, np.inf
CONTINUOUS = {"resolution": None, "atoms": None, "random_state": 0}
#: Each table's target, and what is declared of it.
FRAMES = {
    "credit": ("Amount", {"support": POSITIVE}),
    "medical_spending": ("med", {"support": POSITIVE, "atoms": [0]}),
    "schools": ("MathAch", {}),
}
ENCODERS = {
    "one-hot": OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    "target encoding": TargetEncoder(
        target_type="continuous", cv=KFold(shuffle=True, random_state=0)
    ),
}


def by_hand(encoder, model):
    """Return `model` behind an encoder of text and an imputer of numbers."""
    text = make_column_selector(dtype_exclude="number")
    imputer = SimpleImputer(strategy="median", add_indicator=True)
    return make_pipeline(
        make_column_transformer((encoder, text), remainder=imputer), model
    )


def frames(names=tuple(FRAMES)):
    """Return the log-likelihood on raw frames, and behind hand-built pipelines."""
    records = []
    for name in names:
        target, declared = FRAMES[name]
        table = read_table(name)
        table = table.astype({"School": str}) if name == "schools" else table
        for seed, (train, test) in enumerate(frame_splits(table)):
            model = ResidualKCEF(random_state=seed, **declared)
            models = {key: by_hand(encoder, model) for key, encoder in ENCODERS.items()}
            for key, model in ({"raw frame": model} | models).items():  # noqa: B020
                model.fit(train.drop(columns=target), train[target])
                logs = skcde.log_density(model, test.drop(columns=target), test[target])
                records.append((name, key, logs.mean()))
    table = pd.DataFrame(records, columns=["data", "features", "score"])
    return table.pivot_table("score", "data", "features")


def linear_gaussian(X, y, X_new):
    """Return the normal laws of a least-squares line at `X_new`."""
    line = LinearRegression().fit(X, y)
    residuals = y - line.predict(X)
    return stats.norm(line.predict(X_new), residuals.std(ddof=X.shape[1] + 1))


def simulated_clusters(n_clusters, size, rng):
    """Rows that share their cluster's x, nearly, and most of their noise."""
    groups = np.arange(n_clusters).repeat(size)
    centres, effects = rng.normal(size=(n_clusters, 3)), rng.normal(size=n_clusters)
    X = centres[groups] + 0.02 * rng.normal(size=(len(groups), 3))
    return X, X[:, 0] + effects[groups] + 0.1 * rng.normal(size=len(X)), groups


def cluster_problems():
    """Yield a name, training rows with their groups, and rows of new groups."""
    for n_clusters, size in (30, 10), (200, 10):
        for seed in range(5):
            rng = np.random.default_rng(seed)
            train = simulated_clusters(n_clusters, size, rng)
            yield f"{n_clusters} clusters", train, simulated_clusters(1000, 1, rng)[:2]
    table = read_table("parkinsons")
    groups, y = table["subject#"].to_numpy(), table["total_UPDRS"].to_numpy()
    X = table.drop(columns=["subject#", "motor_UPDRS", "total_UPDRS"]).to_numpy()
    for train, test in GroupKFold(6).split(X, y, groups):
        yield "parkinsons", (X[train], y[train], groups[train]), (X[test], y[test])


def clusters():
    """Return the coverage of 90% intervals and the log-likelihood in new clusters."""
    records = []
    for name, (X, y, groups), (X_new, y_new) in cluster_problems():
        for key, model in {
            "AutoCDE": AutoCDE(**CONTINUOUS).fit(X, y),
            "ResidualKCEF": ResidualKCEF(**CONTINUOUS).fit(X, y),
            "with groups": ResidualKCEF(**CONTINUOUS).fit(X, y, groups=groups),
        }.items():
            coverage = interval_coverage(y_new, model.predict_distribution(X_new))
            records.append((name, key, coverage, model.score(X_new, y_new)))
        line = linear_gaussian(X, y, X_new)
        covered = np.abs(line.cdf(y_new) - 0.5) < 0.45
        records.append((name, "a line", covered.mean(), line.logpdf(y_new).mean()))
    table = pd.DataFrame(records, columns=["data", "model", "coverage", "score"])
    return table.groupby(["data", "model"]).mean()


def normal_crps(law, y):
    z = (y - law.mean()) / law.std()
    size = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
    return law.std() * size


def series_problems():
    """Yield a name, a monthly series and its months. Its last year is to forecast."""
    y = read_table("cafe_spending")["value"].to_numpy()
    months = pd.date_range("1982-04-01", periods=len(y), freq="MS")
    for end in len(y) - 12 * np.arange(15):
        yield "cafe_spending", y[:end], months[:end]
    for seed in range(8):
        rng, t = np.random.default_rng(seed), np.arange(192)
        season, noise = 3 * np.sin(t * np.pi / 6), rng.normal(size=(2, len(t)))
        yield "trend and season", t / 10 + season + noise[0], months[t]
        yield "random walk", noise[1].cumsum() + season + noise[0] / 2, months[t]


def time():
    """Return the coverage of 90% intervals and the CRPS of a year's forecasts."""
    records = []
    for name, series, months in series_problems():
        X, t = pd.DataFrame({"month": months}), np.arange(len(series))[:, None]
        y, later = series[:-12], series[-12:]
        for key, model, features in [
            ("AutoCDE", AutoCDE(**CONTINUOUS), X),
            ("ResidualKCEF", ResidualKCEF(**CONTINUOUS), X),
            ("numbers and cv", ResidualKCEF(cv=TimeSeriesSplit(), **CONTINUOUS), t),
        ]:
            dist = model.fit(features[:-12], y).predict_distribution(features[-12:])
            records += [(name, key, interval_coverage(later, dist), crps(later, dist))]
        line = linear_gaussian(t[:-12], y, t[-12:])
        covered = np.abs(line.cdf(later) - 0.5) < 0.45
        records.append(
            (name, "a line", covered.mean(), normal_crps(line, later).mean())
        )
    table = pd.DataFrame(records, columns=["data", "model", "coverage", "CRPS"])
    return table.groupby(["data", "model"]).mean()


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "y looks discrete")
    for part in sys.argv[1:] or ["frames", "clusters", "time"]:
        result = {"frames": frames, "clusters": clusters, "time": time}[part]()
        print(f"\n{result.round(3).to_string()}", flush=True)
