"""DensityChain keeps the links between columns, whatever their levels and gaps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.dummy import DummyClassifier

from skcde import DensityChain, EpsilonKDE

QUICK = EpsilonKDE(epsilon=0.3, bandwidth=0.2)


def places(n=2000):
    rng = np.random.default_rng(0)
    city = rng.integers(300, size=n)
    country = rng.permutation(300)[city] // 6
    return pd.DataFrame(
        {
            "city": [f"c{i}" for i in city],
            "country": [f"k{i}" for i in country],
            "region": [f"r{i // 5}" for i in country],
            "postcode": rng.choice(90_000, 300, replace=False)[city],
            "prefix": country,
            "height": 10 * country + rng.uniform(0, 10, n),
        }
    )


def quick_chain(table):
    """Return a chain whose classifiers ignore the parents, so only counts link them."""
    text = table.select_dtypes(exclude="number")
    factors = {c: DummyClassifier() if c in text else QUICK for c in table}
    return DensityChain(factors, infer_types=True, random_state=0).fit(table)


def share_seen(rows, table):
    return pd.MultiIndex.from_frame(rows).isin(pd.MultiIndex.from_frame(table)).mean()


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize(
    "columns",
    [
        "city country region",
        "region country city",
        "region city country",
        "postcode prefix",
        "prefix postcode",
    ],
)
def test_nested_levels_stay_nested(columns, gaps):
    table = places()[columns.split()]
    holed = table.mask(np.random.default_rng(1).random(table.shape) < gaps)
    rows = quick_chain(holed).sample(2000, 0, as_frame=True)
    assert share_seen(rows, table) > 0.97


def test_the_default_keeps_a_city_in_its_country():
    table = places(900)[["region", "city"]]
    rows = DensityChain(random_state=0).fit(table).sample(1000, 0, as_frame=True)
    assert share_seen(rows, table) > 0.97


def test_a_number_gives_the_category_whose_range_it_is_in():
    table = places()[["height", "country"]]
    rows = quick_chain(table).sample(2000, 0, as_frame=True)
    rows = rows[rows["height"].between(0, 500)]
    assert (rows["height"] // 10 == rows["country"].str[1:].astype(int)).mean() > 0.96


def test_unlinked_columns_get_no_link():
    table = places()[["city", "country"]]
    table["country"] = np.random.default_rng(1).permutation(table["country"])
    rows = quick_chain(table).sample(2000, 0, as_frame=True)
    assert share_seen(rows, table) < 0.17  # By chance, 1 - exp(-2000 / 15000) = 0.125.


def test_counted_probabilities_sum_to_one_and_agree_with_the_draws():
    rng = np.random.default_rng(0)
    shop = rng.integers(40, size=1000)
    price = np.where(
        rng.random(1000) < 0.7, rng.permutation(40)[shop], rng.poisson(20, 1000)
    )
    chain = quick_chain(pd.DataFrame({"shop": shop.astype(str), "price": price / 4}))
    grid = pd.DataFrame({"shop": "3", "price": np.arange(200) / 4})
    own = price[shop == 3]
    masses = np.exp(chain.log_density_by_column(grid)[:, 1]) / 4
    assert_allclose(masses[:40], np.bincount(own, minlength=40) / len(own), atol=0.15)
    assert_allclose(masses.sum(), 1, atol=1e-3)
    draws = chain.sample(4000, 0, given={"shop": "3"})[:, 1].astype(float)
    shares = np.bincount((4 * draws).astype(int), minlength=200) / 4000
    assert_allclose(shares.cumsum(), masses.cumsum(), atol=0.025)


@pytest.mark.parametrize("columns", ["city country", "country city", "postcode prefix"])
def test_a_gap_among_many_levels_is_summed_out_and_filled(columns):
    table = places()[columns.split()]
    chain = quick_chain(table)
    for gap, known in table.columns, table.columns[::-1]:
        holed = table[:30].assign(**{gap: None})
        shares = table[known].value_counts(normalize=True)[holed[known]]
        assert np.abs(chain.log_density(holed) - np.log(shares)).mean() < 0.15
        assert share_seen(chain.impute(holed), table) == 1


def test_columns_that_are_empty_for_one_group_do_not_shift_another():
    rng = np.random.default_rng(0)
    owns = rng.random(400) < 0.4
    table = pd.DataFrame(
        {
            "tenure": np.where(owns, "owner", "tenant"),
            "loan": np.where(owns, rng.normal(200, 40, 400), np.nan),
            "bank": np.where(owns, rng.choice(["a", "b"], 400), None),
            "income": rng.normal(30 + 20 * owns, 5),
        }
    )
    chain, tenants = DensityChain(random_state=0).fit(table), table[~owns][:30]
    incomes = chain.sample(2000, 0, as_frame=True).groupby("tenure")["income"]
    assert_allclose(incomes.agg(["mean", "std"]), [[50, 5], [30, 5]], atol=1)
    truth = np.log(0.6) + stats.norm(30, 5).logpdf(tenants["income"])
    assert np.abs(chain.log_density(tenants) - truth).mean() < 0.2
    assert_allclose(
        chain.impute(tenants[:1].assign(income=None))["income"].item(), 30, atol=1
    )


def test_gaps_that_depend_on_a_later_column_shift_neither():
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 800)
    X[X[:, 1] + rng.normal(size=800) > 0, 0] = np.nan  # The rest have a mean of -0.45.
    draws = DensityChain(random_state=0).fit(X).sample(4000, 0)
    assert_allclose(draws.mean(0), 0, atol=0.12)
    assert_allclose(np.corrcoef(draws.T)[0, 1], 0.8, atol=0.06)


def test_imputed_values_do_not_hide_that_an_end_is_never_before_its_start():
    rng = np.random.default_rng(0)
    start = rng.integers(0, 50, 400)
    X = np.c_[start, start + rng.poisson(1.0, 400), rng.normal(size=400)]
    X[:, :2][rng.random((400, 2)) < 0.05] = np.nan
    draws = DensityChain(QUICK, infer_types=True, random_state=0).fit(X).sample(2000, 0)
    assert (draws[:, 1] - draws[:, 0]).min() == 0
