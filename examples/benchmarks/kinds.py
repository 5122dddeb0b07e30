"""ResidualKCEF on counts, exact zeros and censored times.

    SKCDE_DATA=... OMP_NUM_THREADS=1 python examples/benchmarks/kinds.py [parts]

The parts are tables, few_rows, laws and survival; the last needs scikit-survival.
"""

import sys

import _textbook
import numpy as np
import pandas as pd
from _data import SEEDS, frame_splits, read_table
from scipy import stats

import skcde
from skcde import ResidualKCEF

POSITIVE, DECILES = (0, np.inf), np.arange(1, 10) / 10
#: What is declared of each table's target, and its textbook model.
TABLES = {
    "doctor_visits": ({"resolution": 1}, _textbook.negative_binomial),
    "medical_spending": ({"atoms": [0]}, _textbook.lognormal_hurdle),
    "rotterdam": ({}, _textbook.lognormal_survival),
}


def features_and_target(table):
    if "death" not in table:
        return table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
    days = table["dtime"].to_numpy(float)
    return table.iloc[:, :-2], skcde.censored(
        days, np.where(table["death"], days, np.inf)
    )


def fits(name, n_rows=None):
    """Yield each split's model, and its ``X, y, X_test, y_test``."""
    for seed, (train, test) in enumerate(frame_splits(read_table(name))):
        data = *features_and_target(train[:n_rows]), *features_and_target(test)
        model = ResidualKCEF(support=POSITIVE, random_state=seed, **TABLES[name][0])
        yield model.fit(*data[:2]), data


def randomised_pit(dist, y):
    """Return a uniform draw between the masses below and up to each recorded value."""
    if y.dtype.names:
        low = dist.cdf(y["low"])
        high = np.where(np.isinf(y["high"]), 1, low)
    else:
        high = dist.cdf(y)
        low = high - dist.pmf(y)
    return low + (high - low) * np.random.default_rng(0).random(len(y))


def tables(n_rows=None, names=tuple(TABLES)):
    """Return log-likelihoods, and the pooled PIT's largest error at a decile."""
    records = {}
    for name in names:
        ours, theirs, pits = [], [], []
        for model, data in fits(name, n_rows):
            X, y = data[2:]
            ours.append(model.score(X, y))
            theirs.append(TABLES[name][1](*data).mean())
            pits.append(randomised_pit(model.predict_distribution(X), y))
        error = np.abs((np.hstack(pits)[:, None] <= DECILES).mean(0) - DECILES).max()
        records[name] = np.mean(ours), np.mean(theirs), error
    return pd.DataFrame(records, ["ResidualKCEF", "textbook", "PIT error"]).T


def few_rows():
    return tables(n_rows=300)


def poisson(predictor, X, rng):
    law = stats.poisson(np.exp(predictor))
    y = law.rvs(random_state=rng)
    return y, law.logpmf(y), {"resolution": 1}


def zero_inflated(predictor, X, rng):
    law, zero = stats.poisson(np.exp(1 + predictor)), stats.logistic.cdf(X[:, 2] - 1)
    y = law.rvs(random_state=rng) * (rng.random(len(X)) > zero)
    logs = np.log((1 - zero) * law.pmf(y) + zero * (y == 0))
    return y, logs, {"resolution": 1, "atoms": [0]}


def censored_weibull(predictor, X, rng):
    law = stats.weibull_min(1.5, scale=np.exp(predictor))
    times, ends = law.rvs(random_state=rng), rng.uniform(0, 5, len(X))
    y = skcde.censored(np.minimum(times, ends), np.where(times < ends, times, np.inf))
    return y, np.where(times < ends, law.logpdf(times), law.logsf(ends)), {}


def laws(which=(poisson, zero_inflated, censored_weibull), seeds=SEEDS):
    """Return the nats by which fits to 5,000 rows fall short of the true law."""
    records = []
    for law in which:
        for seed in seeds:
            rng = np.random.default_rng(seed)
            X = rng.normal(size=(10_000, 4))
            y, logs, declared = law(
                0.5 + 0.5 * X[:, 0] + 0.4 * np.sin(2 * X[:, 1]), X, rng
            )
            model = ResidualKCEF(support=POSITIVE, random_state=seed, **declared)
            score = model.fit(X[:5000], y[:5000]).score(X[5000:], y[5000:])
            records.append((law.__name__, logs[5000:].mean() - score))
    return pd.DataFrame(records, columns=["law", "shortfall"]).groupby("law").mean()


def survival():
    """Return integrated Brier scores to 12 years, and distances from Kaplan-Meier."""
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.metrics import integrated_brier_score
    from sksurv.nonparametric import kaplan_meier_estimator
    from sksurv.util import Surv

    days, records = np.linspace(0.5, 12, 47) * 365.25, []
    forest = RandomSurvivalForest(min_samples_leaf=15, random_state=0)
    for model, (X, y, X_test, y_test) in fits("rotterdam"):
        train, test = (
            Surv.from_arrays(np.isfinite(v["high"]), v["low"]) for v in (y, y_test)
        )
        curves = {"ResidualKCEF": 1 - model.predict_distribution(X_test).cdf_grid(days)}
        A, B = _textbook.dummies(X, X_test)
        for name, peer in {"Cox": CoxPHSurvivalAnalysis(), "forest": forest}.items():
            curves[name] = [
                f(days) for f in peer.fit(A, train).predict_survival_function(B)
            ]
        times, alive = kaplan_meier_estimator(test["event"], test["time"])
        alive = alive[np.searchsorted(times, days, side="right") - 1]
        for name, curve in curves.items():
            brier = integrated_brier_score(train, test, np.array(curve), days)
            records.append((name, brier, np.mean(curve, axis=0) - alive))
    table = pd.DataFrame(records, columns=["model", "Brier", "gap"]).groupby("model")
    gaps = table["gap"].apply(lambda gap: np.abs(np.mean(list(gap), axis=0)).max())
    return pd.DataFrame({"Brier": table["Brier"].mean(), "from Kaplan-Meier": gaps})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, few_rows, laws, survival)}
    for part in sys.argv[1:] or parts:
        print(f"\n{part}\n{parts[part]().round(4).to_string()}", flush=True)
