"""The fitted densities against known ones."""

import numpy as np
import pytest
from scipy.stats import kstest, norm, weibull_min

from skcde import censored
from skcde.neural import DDE, RNADE, MixtureDensityNetwork


@pytest.fixture(params=[DDE, MixtureDensityNetwork])
def model(request):
    if request.param is DDE:
        return DDE(n_components=100, max_iter=25, random_state=0)
    return MixtureDensityNetwork(max_iter=1000, random_state=0)


def two_branches(n_rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 2, n_rows)
    y = rng.choice([-1, 1], n_rows) * x + rng.normal(0, 0.3, n_rows)
    return x[:, None], y, np.log(norm.pdf(y, x, 0.3) / 2 + norm.pdf(y, -x, 0.3) / 2)


def test_two_branches_are_learned(model):
    X, y, truth = two_branches(1000, 1)
    assert model.fit(*two_branches(500, 0)[:2]).score(X, y) > truth.mean() - 0.1


def test_two_columns_are_learned(model):
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(-2, 2, (600, 1)), rng.normal(0, 0.4, (600, 2))
    Y = np.hstack([X, np.abs(X)]) + noise
    truth = norm.logpdf(noise[500:], scale=0.4).sum(1).mean()
    assert model.fit(X[:500], Y[:500]).score(X[500:], Y[500:]) > truth - 0.25


def test_an_angle_that_circles_with_x_is_learned(model):
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(-180, 180, 2000), rng.normal(0, 25, 2000)
    X, y = x[:, None], (x + noise) % 360 - 180
    model.set_params(support=(-180, 180), periodic=True).fit(X[:1500], y[:1500])
    assert (
        model.score(X[1500:], y[1500:]) > norm.logpdf(noise[1500:], 0, 25).mean() - 0.15
    )


def test_a_uniform_density_keeps_its_edges(model):
    X, y = np.split(np.random.default_rng(0).random((500, 2)), 2, axis=1)
    distribution = model.set_params(support=(0, 1)).fit(X, y).predict_distribution(X)
    np.testing.assert_allclose(distribution.pdf_grid([0, 1]).mean(0), 1, atol=0.25)


def test_far_modes_keep_their_weights(model):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 1)), rng.normal(size=400) + np.tile([0, 300], 200)
    distribution = model.fit(X, y).predict_distribution([[0.0]])
    assert len(distribution.hdr(0.9)[0]) == 2
    assert distribution.cdf(150)[0] == pytest.approx(0.5, abs=0.1)


def test_a_wild_training_row_spoils_little(model):
    (X, y, _), (X_new, y_new, truth) = two_branches(500, 0), two_branches(500, 1)
    X[0], y[1] = 1e4, 1e4
    assert model.fit(X, y).score(X_new, y_new) > truth.mean() - 0.15


def test_units_do_not_change_the_fit(model):
    X, y, _ = two_branches(100, 0)
    expected = model.fit(X, y).log_density(X, y) - np.log(1e-6)
    logs = model.fit(X + 1e6, 1e-6 * y).log_density(X + 1e6, 1e-6 * y)
    np.testing.assert_allclose(logs, expected, atol=1e-5)


def test_dde_uses_given_hyperparameters():
    X, y, _ = two_branches(50, 0)
    model = DDE(bandwidth_y=0.7, alpha=1e3, max_iter=5, random_state=0).fit(X, y)
    assert (model.bandwidth_y_.tolist(), model.alpha_) == ([0.7], 1e3)
    assert np.ptp(model.predict(X)) < 1e-3


@pytest.mark.parametrize("sizes", [(0,), (2.5,), ("a",)])
def test_bad_layer_sizes_are_named(model, sizes):
    with pytest.raises(ValueError, match="hidden_layer_sizes must be positive"):
        model.set_params(hidden_layer_sizes=sizes).fit(*two_branches(20, 0)[:2])


def test_rnade_has_one_hidden_layer():
    with pytest.raises(ValueError, match="one hidden layer"):
        RNADE(hidden_layer_sizes=(8, 8)).fit(two_branches(20, 0)[0])


@pytest.fixture(scope="module")
def rnade():
    table = np.column_stack(two_branches(800, 0)[:2])
    return RNADE(max_iter=1000, random_state=0).fit(table)


def test_rnade_learns_two_branches(rnade):
    X, y, truth = two_branches(1000, 1)
    assert rnade.score(np.column_stack([X, y])) > truth.mean() - np.log(2) - 0.15


def test_rnade_integrates_to_one_and_its_samples_agree(rnade):
    a, b = np.linspace(-2, 4, 300), np.linspace(-6, 6, 300)
    points = np.stack(np.meshgrid(a, b, indexing="ij"), -1).reshape(-1, 2)
    mass = np.exp(rnade.log_density(points)) * (a[1] - a[0]) * (b[1] - b[0])
    assert mass.sum() == pytest.approx(1, abs=2e-3)

    def statistic(points):
        return np.abs(points[:, 1]) - points[:, 0]

    order = np.argsort(statistic(points))
    knots, levels = statistic(points)[order], mass[order].cumsum()
    draws = statistic(rnade.sample(2000, random_state=0))
    assert kstest(draws, lambda t: np.interp(t, knots, levels)).pvalue > 0.01


def biased_sample(n_rows):
    """Return y ~ N(x, 1) with positive noise kept a fifth as often, and weights."""
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(-2, 2, n_rows), rng.normal(size=n_rows)
    chance = np.where(noise > 0, 0.21, 1)
    kept = rng.random(n_rows) < chance
    return x[kept, None], (x + noise)[kept], 1 / chance[kept]


def test_weights_undo_a_sampling_bias(model):
    X, y, weights = biased_sample(2000)
    shares = model.fit(X, y, weights).predict_distribution(X[:200]).cdf(X[:200, 0])
    assert shares.mean() == pytest.approx(0.5, abs=0.06)  # 0.83 without the weights


def test_weights_undo_a_sampling_bias_in_rnade():
    X, y, weights = biased_sample(2000)
    model = RNADE(max_iter=500, random_state=0).fit(np.c_[X, y], sample_weight=weights)
    draws = model.sample(4000, random_state=0)
    assert np.mean(draws[:, 1] > draws[:, 0]) == pytest.approx(0.5, abs=0.06)


def test_groups_keep_intervals_wide_enough_for_new_clusters(model):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(240), 12)
    X = rng.normal(size=(240, 4))[group] + rng.normal(0, 0.02, (len(group), 4))
    y = X[:, 0] + rng.normal(size=240)[group] + rng.normal(0, 0.2, len(group))
    old = group < 80
    model.fit(X[old], y[old], groups=group[old])
    levels = model.predict_distribution(X[~old][::12]).cdf(y[~old][::12])
    assert np.mean(np.abs(levels - 0.5) < 0.45) > 0.8


def test_the_network_learns_a_weibull_law_from_censored_times():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 1))
    law = weibull_min(1.5, scale=np.exp(0.5 * X[:, 0]))
    times, ends = law.rvs(random_state=rng), rng.exponential(1.5, 4000)
    y = censored(np.minimum(times, ends), np.where(times < ends, times, np.inf))
    model = MixtureDensityNetwork(support=(0, np.inf), max_iter=800, random_state=0)
    score = model.fit(X[:2000], y[:2000]).score(X[2000:], times[2000:])
    assert score > law.logpdf(times)[2000:].mean() - 0.04


def test_the_network_can_put_nearly_all_mass_on_one_step():
    x = np.random.default_rng(0).uniform(0, 3, 600)
    model = MixtureDensityNetwork(resolution=1, max_iter=600, random_state=0)
    model.fit(x[:, None], np.floor(x))
    assert model.log_density([[0.5], [1.5], [2.5]], [0, 1, 2]).min() > -0.01
