"""Estimators of a y whose columns are of different kinds, and linked."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import LinearRegression

from skcde import (
    KCEF,
    LSCDE,
    AutoCDE,
    EpsilonKDE,
    MetaCDE,
    ResidualKCEF,
    StackedCDE,
    metrics,
)

KINDS = {"support": (0, np.inf), "resolution": "auto", "atoms": "auto"}
MODELS = {
    "AutoCDE": AutoCDE(effort=0.3, random_state=0, **KINDS),
    "ResidualKCEF": ResidualKCEF(random_state=0, **KINDS),
    "round a regressor": ResidualKCEF(LinearRegression(), random_state=0, **KINDS),
    "EpsilonKDE": EpsilonKDE(**KINDS),
    "StackedCDE": StackedCDE(
        [("a", EpsilonKDE(**KINDS)), ("b", EpsilonKDE(epsilon=9))], cv=2
    ),
}


def claims(n=500):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (n, 1))
    count = rng.poisson(0.3 + 2 * X[:, 0])
    return X, pd.DataFrame({"count": count, "amount": rng.gamma(4 * count, 25)})


@pytest.mark.parametrize("columns", [["count", "amount"], ["amount", "count"]])
@pytest.mark.parametrize("name", MODELS)
def test_an_amount_is_zero_just_when_its_count_is(name, columns):
    X, Y = claims()
    dist = MODELS[name].fit(X, Y[columns]).predict_distribution([[0.5]])
    draws = pd.DataFrame(dist.sample(2000, random_state=0)[0], columns=dist.columns)
    assert dist.columns == columns
    assert (draws["count"] % 1 == 0).all()
    assert ((draws["count"] == 0) == (draws["amount"] == 0)).mean() > 0.985
    assert_allclose(dist.marginal("amount").pmf(0), np.exp(-1.3), atol=0.07)
    assert_allclose(dist.marginal("count").pmf(0), np.exp(-1.3), atol=0.07)
    assert dist.condition({"amount": 0}).pmf(0) > 0.98
    assert_allclose(dist.condition({"count": 2}).mean(), 200, rtol=0.15)
    limits = pd.DataFrame({"count": [1], "amount": [250]})[columns]
    assert_allclose(dist.sf(limits), (draws > limits.iloc[0]).all(axis=1).mean(), 0.2)
    assert_array_equal(pickle.loads(pickle.dumps(dist)).cdf(limits), dist.cdf(limits))


@pytest.mark.parametrize("estimator", [ResidualKCEF, KCEF, LSCDE])
def test_declared_kinds_give_a_normalised_density(estimator):
    X, Y = claims(150)
    model = estimator(support=(0, np.inf), resolution=[None, 1], atoms=[[0], None])
    dist = model.fit(X, Y[["amount", "count"]]).predict_distribution([[0.5]])
    assert model.resolution_ == [None, 1]
    assert [each.tolist() for each in model.atoms_] == [[0], []]
    for amount in 0, 150:
        grid = np.column_stack([np.full(400, amount), np.arange(400)])
        total = dist.marginal("amount").pdf(amount)
        assert_allclose(dist.pdf_grid(grid).sum(), total, rtol=0.002)
    assert dist.logpdf([150, 1.3]) == dist.logpdf([150, 1])


def test_a_value_between_steps_counts_as_the_nearest_for_later_columns_too():
    dist = EpsilonKDE(**KINDS).fit(*claims()).predict_distribution([[0.5]])
    assert dist.logpdf([0.4, 20]) == dist.logpdf([0, 20])


def test_rare_claims_keep_their_share_of_the_hpd_values():
    rng = np.random.default_rng(0)
    count = rng.poisson(0.006, 6000)
    X, Y = (
        rng.normal(size=(6000, 1)),
        np.column_stack([count, rng.gamma(4 * count, 25)]),
    )
    dist = EpsilonKDE(**KINDS).fit(X, Y).predict_distribution([[0.0]])
    assert dist.marginal(0).pmf(0) <= metrics.hpd_values([[1, 100]], dist) + 1e-6 < 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"resolution": [1]}, "resolution must have one entry for each of the 2"),
        ({"resolution": [1, -1]}, "positive number"),
        ({"atoms": [0, 1, 2]}, "atoms must have one entry for each of the 2"),
        ({"resolution": 1}, "y's column 'amount' are not on steps"),
    ],
)
def test_a_wrong_declaration_names_its_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        EpsilonKDE(**settings).fit(*claims(50))


def test_a_meta_learner_says_that_it_takes_steps_in_one_column():
    X, Y = claims(60)
    with pytest.raises(ValueError, match="in a y of one column"):
        MetaCDE(resolution=[1, None]).fit(np.c_[np.arange(60) % 3, X], Y)


def test_errors_that_lie_on_a_curve_are_found_behind_a_strong_mean():
    rng = np.random.default_rng(0)
    X, (u, v) = rng.uniform(-5, 5, (900, 2)), rng.normal(size=(2, 900))
    Y = X + 0.1 * np.column_stack([u, u**2 + 0.3 * v])
    truth = stats.norm.logpdf([u, v]).sum(0)[600:].mean() - np.log(0.1 * 0.03)
    model = ResidualKCEF(random_state=0).fit(X[:600], Y[:600])
    assert model.score(X[600:], Y[600:]) > truth - 0.25  # Without them it is 0.9 less.
    assert np.isfinite(model.log_density([[np.nan, 1.0]], [[0.0, 1.0]])).all()


def test_a_later_column_follows_its_trend_beyond_the_training_rows():
    rng = np.random.default_rng(0)
    X = np.linspace(0, 1, 300)[:, None]
    Y = X * [5, -10] + 0.2 * rng.standard_t(3, (300, 1)) * rng.normal(1, 0.5, (300, 2))
    dist = AutoCDE(effort=0.3, random_state=0).fit(X, Y).predict_distribution([[1.2]])
    assert_allclose(dist.mean(), [[6, -12]], atol=0.6)


def test_the_link_holds_beyond_the_largest_count():
    X, Y = claims(300)
    dist = MODELS["ResidualKCEF"].fit(X, Y).predict_distribution([[0.5]])
    assert (
        dist.condition({"count": Y["count"].max() + np.arange(1, 4)}).pmf(0) < 0.03
    ).all()


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_joint_mode_is_at_a_heavy_atom_in_any_units(unit):
    X, Y = claims(300)
    model = EpsilonKDE(atoms=[None, [0]]).fit(
        X, np.c_[np.sin(99 * X), unit * Y["amount"]]
    )
    assert model.predict_distribution([[0.1]]).mode()[0, 1] == 0


def test_a_member_without_density_at_the_given_value_has_no_say():
    rng = np.random.default_rng(0)
    X, Y = rng.uniform(size=(100, 1)), rng.exponential(size=(100, 2))
    members = [
        ("a", ResidualKCEF(support=(0, np.inf), random_state=0)),
        ("b", EpsilonKDE()),
    ]
    model = StackedCDE(members, cv=2).fit(X, Y)
    whole, own = (
        m.predict_distribution([[0.5]]) for m in (model, model.estimators_[1])
    )
    assert_allclose(whole.condition({1: -0.1}).mean(), own.condition({1: -0.1}).mean())
