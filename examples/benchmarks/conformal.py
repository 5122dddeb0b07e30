"""Coverage and length of conformal 90% regions on a problem with two modes.

Each model is fitted once, on 1,000 rows. Each of 200 repeats then draws 99 new
calibration rows and 50 test rows.
"""

import numpy as np
from scipy.stats import sem
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.frozen import FrozenEstimator

from skcde import ConformalRegion, EpsilonKDE, ResidualKCEF

COVERAGE, N_REPEATS, N_CALIBRATION, N_TEST = 0.9, 200, 99, 50


def two_modes(n, rng):
    x = rng.uniform(0, 1, n)
    return x[:, None], rng.choice([-1, 1], n) * (1 + x) + rng.normal(0, 0.2 + 0.1 * x)


def quantile_regression(X, y):
    """Return conformalised quantile regression (Romano et al. 2019), as a method."""
    options = {"loss": "quantile", "max_depth": 2, "min_samples_leaf": 50}
    low, high = (
        GradientBoostingRegressor(alpha=level, **options, random_state=0).fit(X, y)
        for level in (0.5 - COVERAGE / 2, 0.5 + COVERAGE / 2)
    )

    def regions(X, y, X_test):
        excess = np.sort(np.maximum(low.predict(X) - y, y - high.predict(X)))
        margin = excess[round((len(y) + 1) * COVERAGE) - 1]
        ends = [low.predict(X_test) - margin, high.predict(X_test) + margin]
        return np.transpose(ends)[:, None]

    return regions


def highest_density(fitted):
    conformal = ConformalRegion(FrozenEstimator(fitted))
    return lambda X, y, X_test: conformal.fit(X, y).predict_region(X_test, COVERAGE)


def repeats(method):
    """Yield each repeat's coverage and mean length."""
    rng = np.random.default_rng(1)
    for _ in range(N_REPEATS):
        X_test, y_test = two_modes(N_TEST, rng)
        regions = method(*two_modes(N_CALIBRATION, rng), X_test)
        pairs = zip(regions, y_test, strict=True)
        hits = [((r[:, 0] <= y) & (y <= r[:, 1])).any() for r, y in pairs]
        yield np.mean(hits), np.mean([np.diff(region).sum() for region in regions])


def main():
    X, y = two_modes(1000, np.random.default_rng(0))
    misplaced = EpsilonKDE(epsilon=0.1, bandwidth=1).fit(X[:20], 5 + y[:20] / 100)
    methods = {
        "quantile regression": quantile_regression(X, y),
        "ResidualKCEF": highest_density(ResidualKCEF(random_state=0).fit(X, y)),
        "a spike at y = 5": highest_density(misplaced),
    }
    print(f"{'model':20}  {'coverage':15}  length")
    for name, method in methods.items():
        coverage, length = np.transpose(list(repeats(method)))
        shown = f"{coverage.mean():.3f} +/- {sem(coverage):.3f}"
        print(f"{name:20}  {shown}  {length.mean():6.2f}", flush=True)


if __name__ == "__main__":
    main()
