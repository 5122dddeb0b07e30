"""AutoCDE(exposure=) on simulated policies, beside scikit-learn's regressions.

    python examples/benchmarks/exposure.py

Each law has 10,000 training rows with exposures of 0.1 to 1.9. The log of its rate is
a line in the features, or is bent in one of them. The regressions fit the rate,
weighted by the exposure. Every mean is in proportion to the exposure, so its error is
the same at any.
"""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import PoissonRegressor, TweedieRegressor

import skcde

N_ROWS, SEEDS = 10_000, range(3)


def policies(rng, is_bent, years=None):
    """Return X, and the claims that each row expects."""
    X = pd.DataFrame(rng.normal(size=(N_ROWS, 2)), columns=["age", "idle"])
    X["power"], X["area"] = rng.uniform(-1, 1, N_ROWS), rng.choice(list("pqr"), N_ROWS)
    X["years"] = years or rng.uniform(0.1, 1.9, N_ROWS)
    power = 0.8 * np.sin(3 * X["power"]) if is_bent else 0.5 * X["power"]
    logs = 0.4 * X["age"] + power + 0.4 * (X["area"] == "q")
    return X, (0.4 * np.exp(logs) * X["years"]).to_numpy()


#: The law of the number of claims, and that of a claim's size, whose mean is 1.
LAWS = {
    "Poisson": (stats.poisson, None),
    "negative binomial": (lambda mean: stats.nbinom(2, 2 / (2 + mean)), None),
    "gamma claims": (stats.poisson, stats.gamma(2, scale=0.5)),
    "lognormal claims": (stats.poisson, stats.lognorm(1, scale=np.exp(-0.5))),
}


def drawn(rng, law, events):
    number, size = LAWS[law]
    counts = number(events).rvs(random_state=rng)
    if size is None:
        return counts
    claims = size.rvs(counts.sum(), random_state=rng)
    return np.bincount(np.arange(N_ROWS).repeat(counts), claims, N_ROWS)


def features(X):
    return pd.get_dummies(X.drop(columns="years"), dtype=float)


def measure(law, is_bent, seed):
    rng, (number, size) = np.random.default_rng(seed), LAWS[law]
    X, events = policies(rng, is_bent)
    y = drawn(rng, law, events)
    model = skcde.AutoCDE(exposure="years", random_state=seed).fit(X, y)
    peer = (
        TweedieRegressor(power=1.5, alpha=1e-4)
        if size
        else PoissonRegressor(alpha=1e-4)
    )
    peer.fit(features(X), y / X["years"], X["years"])
    X, events = policies(rng, is_bent)
    y, theirs = drawn(rng, law, events), peer.predict(features(X)) * X["years"]
    row = {
        "mean's error": np.abs(model.predict(X) / events - 1).mean(),
        "peer's": np.abs(theirs / events - 1).mean(),
    }
    if size is None:
        truth = number(events).logpmf(y).mean()
        row["nats lost"] = truth - model.score(X, y)
        row["by the peer"] = truth - stats.poisson.logpmf(y, theirs).mean()
    for years in 0.02, 4:
        X, events = policies(rng, is_bent, years)
        dist, counts = model.predict_distribution(X), number(events)
        spread = np.sqrt(counts.var() + (size.var() * events if size else 0))
        row[f"std's error at {years}"] = np.abs(dist.std() / spread - 1).mean()
        row[f"P(0)'s at {years}"] = np.abs(dist.pmf(0) - counts.pmf(0)).mean()
    return row


if __name__ == "__main__":
    table = {
        (law, "bent" if is_bent else "line"): pd.DataFrame(
            [measure(law, is_bent, seed) for seed in SEEDS]
        ).mean()
        for law in LAWS
        for is_bent in (False, True)
    }
    print(pd.DataFrame(table).T.round(3).to_string())
