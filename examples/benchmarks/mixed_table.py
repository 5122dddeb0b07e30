"""DensityChain on a raw table: synthetic rows, their novelty, and imputation.

    SKCDE_DATA=... python examples/benchmarks/mixed_table.py [TABLE ...]

It is fitted to three quarters of a table, by default credit, and judged on the rest.
"""

import sys
import time

import numpy as np
import pandas as pd
from _data import read_table
from scipy.stats import norm
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.neighbors import KDTree
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import skcde

N_SAMPLES, N_REPEATS, N_IMPUTED = 10_000, 3, 300


def as_codes(frame, like):
    """Return numbers, with each category as its place among those of `like`."""
    text = like.select_dtypes(exclude="number")
    codes = {
        c: pd.Categorical(frame[c], sorted(text[c].dropna().unique())).codes
        for c in text
    }
    return frame.assign(
        **{c: np.where(v < 0, np.nan, v) for c, v in codes.items()}
    ).to_numpy(float)


def gaussian_copula(rows, n, rng):
    ranks = pd.DataFrame(rows).sample(frac=1, random_state=0).rank(method="first")
    correlation = np.corrcoef(norm.ppf(ranks / (len(rows) + 1)).T)
    levels = norm.cdf(
        rng.multivariate_normal(np.zeros(len(correlation)), correlation, n)
    )
    return np.take_along_axis(np.sort(rows, 0), (levels * len(rows)).astype(int), 0)


def sequential_trees(rows, is_text, n, rng):
    """Copy each value from a training row in the same leaf, as synthpop does."""
    out = rng.choice(rows[:, 0], (n, 1))
    for j in range(1, rows.shape[1]):
        cls = DecisionTreeClassifier if is_text[j] else DecisionTreeRegressor
        tree = cls(min_samples_leaf=5, random_state=0).fit(rows[:, :j], rows[:, j])
        leaves = tree.apply(rows[:, :j])
        out = np.c_[out, [rng.choice(rows[leaves == k, j]) for k in tree.apply(out)]]
    return out


def auc(synthetic, real, is_text):
    """Return how well gradient boosting tells them apart, over disjoint samples."""
    model = HistGradientBoostingClassifier(categorical_features=is_text, random_state=0)
    folds, n = StratifiedKFold(5, shuffle=True, random_state=0), len(real)
    labels = np.arange(2 * n) < n
    parts = (
        np.vstack([part, real])
        for part in np.split(synthetic[: N_REPEATS * n], N_REPEATS)
    )
    return np.mean(
        [cross_val_score(model, X, labels, cv=folds, scoring="roc_auc") for X in parts]
    )


def synthesis(chain, train, test, seconds):
    start = time.perf_counter()
    samples = chain.sample(N_SAMPLES, random_state=0, as_frame=True)
    seconds += time.perf_counter() - start
    is_text = [not pd.api.types.is_numeric_dtype(train[c]) for c in train]
    seen, real = (as_codes(part.dropna(), train) for part in (train, test))
    rng, n = np.random.default_rng(0), N_REPEATS * len(real)
    methods = {
        "DensityChain": as_codes(samples, train),
        "Gaussian copula": gaussian_copula(seen, n, rng),
        "sequential trees": sequential_trees(seen, is_text, n, rng),
    }
    tree = KDTree(seen / seen.std(0))

    def novelty(rows):
        return np.quantile(tree.query(rows[:n] / seen.std(0))[0], 0.05)

    for name, rows in methods.items():
        ratio = novelty(rows) / novelty(real)
        print(
            f"{name}: AUC {auc(rows, real, is_text):.3f}, nearest-row ratio {ratio:.2f}"
        )
    ours = methods["DensityChain"]
    is_bad = np.isnan(ours) | (ours < 0) & (seen >= 0).all(0)
    is_bad |= (ours % 1 != 0) & (seen % 1 == 0).all(0)
    print(f"Impossible values: {is_bad.sum()}")
    start = time.perf_counter()
    for j in range(seen.shape[1]):
        skcde.ResidualKCEF(random_state=0).fit(
            np.c_[0 * seen[:, 0], seen[:, :j]], seen[:, j] + rng.random(len(seen))
        )
    plain = time.perf_counter() - start
    print(f"Fit and samples: {seconds:.1f} s; a ResidualKCEF per column: {plain:.1f} s")


def imputation(chain, train, test):
    truth = test.dropna()[:N_IMPUTED]
    hidden = np.random.default_rng(0).random(truth.shape) < 0.1
    holed, start = truth.mask(hidden), time.perf_counter()
    ours = as_codes(chain.impute(holed), train)
    seconds = time.perf_counter() - start
    print(f"{hidden.sum()} cells of {len(truth)} rows: {seconds:.0f} s")
    seen, real = as_codes(train, train), as_codes(truth, train)
    is_text = np.array([not pd.api.types.is_numeric_dtype(train[c]) for c in train])
    both = pd.concat([train, holed])
    numeric = pd.get_dummies(both, dtype=float)
    for name in both.columns[is_text]:
        numeric.loc[
            both[name].isna().to_numpy(), numeric.columns.str.startswith(f"{name}_")
        ] = np.nan
    theirs = (
        IterativeImputer(random_state=0)
        .fit(numeric[: len(train)])
        .transform(numeric[len(train) :])
    )
    for name, filled in (
        ("DensityChain", ours[:, ~is_text]),
        ("IterativeImputer", theirs[:, : (~is_text).sum()]),
    ):
        errors = ((filled - real[:, ~is_text]) / np.nanstd(seen, 0)[~is_text])[
            hidden[:, ~is_text]
        ]
        rmse, mae = np.sqrt(np.mean(errors**2)), np.abs(errors).mean()
        print(f"{name}: RMSE {rmse:.3f}, MAE {mae:.3f} standard deviations")
    modes = pd.DataFrame(seen).mode().to_numpy()[:1]
    right = [(guess == real)[hidden & is_text].mean() for guess in (ours, modes)]
    print("Categories right: DensityChain {:.3f}, the mode {:.3f}".format(*right))


def report(name):
    print(name)
    train, test = train_test_split(read_table(name), test_size=0.25, random_state=0)
    skcde.DensityChain(infer_types=True).fit(train[:100]).sample(10)  # Compiles.
    start = time.perf_counter()
    chain = skcde.DensityChain(infer_types=True, random_state=0).fit(train)
    synthesis(chain, train, test, time.perf_counter() - start)
    imputation(chain, train, test)


if __name__ == "__main__":
    for table in sys.argv[1:] or ["credit"]:
        report(table)
