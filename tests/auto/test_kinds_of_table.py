"""Kinds of table on which AutoCDE should come near the known law."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from skcde import AutoCDE
from skcde.metrics import crps, interval_coverage


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def distribution(X, y, n=400, **parameters):
    model = AutoCDE(effort=0.3, random_state=0, **parameters).fit(X[:n], y[:n])
    return model, model.predict_distribution(X[n:]), y[n:]


def test_a_product_of_powers_is_found_to_its_noise(rng):
    X = rng.lognormal(size=(600, 5))
    noise = rng.normal(0, 0.005, 600)
    _, dist, y = distribution(X, X[:, 0] * np.sqrt(X[:, 1]) / X[:, 2] * np.exp(noise))
    assert np.median(np.diff(np.log(dist.interval(0.9)))) < 1.3 * 3.29 * 0.005
    assert interval_coverage(y, dist) > 0.85


def test_a_sum_of_long_tailed_columns_is_found_despite_rare_extras(rng):
    X = rng.lognormal(5, 1, (600, 5))
    extras = rng.normal(0, 0.1, 600) + 100 * (rng.random(600) < 0.03)
    _, dist, y = distribution(X, X[:, :3].sum(1) + extras)
    assert np.median(np.abs(dist.median() - y)) < 0.1
    assert np.median(np.diff(dist.interval(0.5))) < 0.25


def test_a_category_of_many_levels_does_not_give_y_away(rng):
    towns = rng.integers(45, size=1500)
    X = pd.DataFrame({"town": towns.astype(str), "x": rng.normal(size=1500)})
    y = rng.normal(size=45)[towns] + rng.normal(0, 0.5, 1500)
    _, dist, y = distribution(X, y, n=700)
    assert 0.87 < interval_coverage(y, dist) < 0.95


def test_a_score_that_saturates_is_learned_from_all_its_rows(rng):
    X = rng.normal(size=(800, 8))
    y = 10 * np.rint(5 + 8 * X.sum(1) + rng.normal(0, 0.3, 800)).clip(0, 10)
    model, dist, y = distribution(X, y, n=500, support=(0, 100))
    assert_allclose(model.atoms_, [0, 100])
    assert_allclose(np.exp(dist.logpdf(100)), dist.pmf(100))
    assert len(model.model_.factors[0].outcome.heaps) == 2
    assert crps(y, dist) < 1.5


def test_zeros_with_a_cause_of_their_own_keep_their_classifier(rng):
    X = rng.normal(size=(800, 3))
    chance = expit(2 * X[:, 1])
    y = rng.poisson(np.exp(2 + 0.4 * X[:, 0])) * (rng.random(800) < chance)
    model, dist, _ = distribution(X, y, n=500)
    assert model.model_.factors[0].atoms is not None
    assert np.abs(dist.pmf(0) - (1 - chance[500:])).mean() < 0.07


def test_a_high_effort_fits_more_members(rng):
    X = rng.normal(size=(60, 2))
    y = np.sin(2 * X[:, 0]) + rng.normal(0, 0.1, 60)
    model = AutoCDE(effort=3, random_state=0).fit(X, y)
    members = model.model_.factors[0].stack.ensemble.members
    assert len(members["gaussian_process"].processes[0].processes) == 16
    assert np.abs(model.predict(X) - np.sin(2 * X[:, 0])).mean() < 0.08
