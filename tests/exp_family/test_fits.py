import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import stretched_rule
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from skcde import KCEF, KernelExpFamily, NystromKEF
from skcde.datasets import make_ring
from skcde.exp_family import _annealing, _models


@pytest.mark.parametrize("cls", [KernelExpFamily, NystromKEF])
def test_defaults_learn_the_ring(cls):
    X, truth = make_ring(500, random_state=0)
    test = make_ring(2000, random_state=1)[0]
    model = cls(random_state=0).fit(X)
    errors = model.grad_log_density(test) - truth.grad_log_density(test)
    assert (errors**2).sum(1).mean() / 2 <= 12
    assert model.score(test) > truth.log_density(test).mean() - 0.3
    axis, weights = stretched_rule(0, 4, 321, reach=4.4)
    grid = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    density = np.exp(model.log_density(grid)).reshape(321, 321)
    assert_allclose(weights @ density @ weights, 1, atol=1e-3)
    radii = np.linalg.norm(model.sample(2000, random_state=0), axis=1)
    assert_allclose(
        np.histogram(radii, [0, 2, 4, 6])[0] / 2000, [1 / 9, 3 / 9, 5 / 9], atol=0.07
    )


def test_the_likelihood_step_finds_the_weights_of_separate_modes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1)) + 14 * (np.arange(400) < 40)[:, None]
    shares = [
        np.mean(
            KernelExpFamily(bandwidth=0.5, alpha=0.01, likelihood_weight=weight)
            .fit(X)
            .sample(4000, random_state=0)
            > 7
        )
        for weight in (0, 30)
    ]
    assert abs(shares[0] - 0.1) > 0.05
    assert abs(shares[1] - 0.1) < 0.02


def test_tuning_refuses_a_density_that_explodes_far_from_the_rows():
    Z = np.random.default_rng(0).normal(size=(1200, 2))
    X = np.column_stack([Z[:, 0], Z[:, 0] ** 2 + 0.4 * Z[:, 1]])
    truth = stats.norm.logpdf(Z[200:]).sum(1).mean() - np.log(0.4)
    assert NystromKEF(50, random_state=0).fit(X[:200]).score(X[200:]) > truth - 0.3


def three_columns(**parameters):
    X = np.random.default_rng(0).normal(size=(150, 3)) @ np.triu(np.ones((3, 3)))
    shared = {
        "bandwidth": 2,
        "alpha": 1e-3,
        "base_measure": "gaussian",
        "random_state": 0,
    }
    return X, NystromKEF(20, **shared | parameters).fit(X)


@pytest.mark.parametrize("budget", _annealing._BUDGETS[:2])
def test_the_normaliser_of_three_columns_is_within_its_error(budget, monkeypatch):
    monkeypatch.setattr(_annealing, "_BUDGETS", [budget])
    X, model = three_columns()
    error = model.log_normalizer()[1]
    axes = [np.linspace(-9, 9, 61) * s for s in X.std(0)]
    grid = np.stack(np.meshgrid(*axes), -1).reshape(-1, 3)
    mass = np.exp(model.log_density(grid)) * np.prod([a[1] - a[0] for a in axes])
    assert 0 < error < 0.05
    assert abs(np.log(mass.sum())) < 3.5 * error
    covariance = np.cov(grid.T, aweights=mass)
    assert_allclose(np.cov(model.sample(3000, 0).T), covariance, rtol=0.2, atol=0.1)


def test_gradients_need_no_normaliser_and_a_poor_one_is_warned_of(monkeypatch):
    calls = []

    def poor_chains(*arguments):
        calls.append(1)
        return _annealing.Chains(np.zeros((3, 3)), np.array([0.0, -9, -9]), np.ones(3))

    monkeypatch.setattr(_models, "annealed_chains", poor_chains)
    X, model = three_columns(alpha="auto")
    model.grad_log_density(X)
    assert not calls
    with pytest.warns(ConvergenceWarning, match="standard error"):
        model.score(X)
    model.score(X)
    assert len(calls) == 1


def test_given_values_are_used_as_given():
    X, y = np.random.default_rng(0).normal(size=(2, 40, 2))
    model = KCEF(bandwidth_x=[1, 2], bandwidth_y=0.7, alpha=0.3).fit(X, y)
    assert list(model.bandwidth_x_) == [1, 2] and list(model.bandwidth_y_) == [0.7, 0.7]
    assert (model.alpha_, model.base_measure_, model.n_components_) == (
        0.3,
        "student",
        None,
    )


def test_kcef_learns_changing_noise_and_ignores_a_useless_column():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1500, 2))
    truth = stats.norm(np.sin(3 * X[:, 0]), 0.25 + 0.15 * X[:, 0])
    y = truth.rvs(random_state=0)
    model = KCEF(n_components=100, random_state=0).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > truth.logpdf(y)[500:].mean() - 0.12
    assert model.bandwidth_x_[1] > 2 * model.bandwidth_x_[0]


def test_kcef_of_three_columns_is_normalised():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1))
    Y = X + 0.5 * rng.normal(size=(200, 3))
    shared = {"base_measure": "gaussian", "n_components": 30, "random_state": 0}
    model = KCEF(bandwidth_x=2, bandwidth_y=2, alpha=1e-3, **shared).fit(X, Y)
    axis = np.linspace(-7, 7, 57)
    grid = np.stack(np.meshgrid(axis, axis, axis), -1).reshape(-1, 3)
    mass = model.predict_distribution([[0.0], [1.0]]).pdf_grid(grid).sum(1) / 4**3
    assert_allclose(mass, 1, atol=0.03)


def test_two_columns_with_mode_weights_are_normalised_on_their_first_mesh():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (220, 1))
    upper = rng.random((220, 1)) < stats.logistic.cdf(3 * X)
    Y = upper * [4, -3] + 0.5 * rng.normal(size=(220, 2))
    model = KCEF(n_components=60, random_state=0).fit(X[:200], Y[:200]).model_
    assert model.mode_weights is not None
    members = model.densities(X[200:] / 2)
    logs, family = members.log_normalisers, model.family
    assert "_finer" not in vars(family)
    assert_allclose(
        logs, family._finer.members(members.weights).log_normalisers, atol=1e-3
    )
