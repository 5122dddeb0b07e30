"""Awkward data, for every estimator with its default settings."""

import warnings
from functools import cache

import numpy as np
import pytest
from estimators import (
    ALL,
    CONDITIONAL,
    UNCONDITIONAL,
    data_for,
    default,
    each,
    hasty,
    noisy_sine,
)
from numpy.testing import assert_allclose
from oracles import stretched_grid, stretched_rule
from scipy import stats
from scipy.integrate import cumulative_simpson, simpson
from sklearn.model_selection import GridSearchCV

import skcde

ORIGIN = np.zeros((1, 1))


def fit_to(cls, y, **parameters):
    """Fit to y alone, or to y beside a feature that says nothing about it."""
    model = default(cls, **parameters)
    if cls in UNCONDITIONAL:
        return model.fit(y[:, None])
    return model.fit(np.random.default_rng(9).normal(size=(len(y), 1)), y)


def density_at(model, grid):
    if hasattr(model, "predict_distribution"):
        return model.predict_distribution(ORIGIN).pdf_grid(grid)[0]
    return np.exp(model.log_density(np.reshape(grid, (-1, 1))))


@cache
def shared_default_fit(cls):
    """Return a fit to a y of about 1000 +- 50, which tests leave as it is, X and y."""
    (X, y), model = noisy_sine(50), default(cls)
    y = 1000 + 50 * y
    return model.fit(*data_for(model, X, y)), X, y


@each(ALL)
def test_units_change_only_the_jacobian(cls):
    model, X, y = shared_default_fit(cls)
    before = model.log_density(*data_for(model, X, y))
    # Both move by a million deviations, and then one shrinks and the other grows.
    moved = data_for(model, np.add(X, [1e6, 0]) * [1e-6, 1], (y + 50e6) * 1e6)
    jacobian = np.log(1e6 * (1e-6 if cls in UNCONDITIONAL else 1))
    after = default(cls).fit(*moved).log_density(*moved)
    assert_allclose(after + jacobian, before, atol=1e-4)


@each(CONDITIONAL)
def test_cdf_quantiles_samples_and_moments_agree(cls):
    model, X, _ = shared_default_fit(cls)
    dist = model.predict_distribution(X[:1])
    grid = stretched_grid(1000, 50, 8001, reach=7)
    density = dist.pdf_grid(grid)[0]
    integral = cumulative_simpson(density, x=grid, initial=0)
    cdf = dist.cdf_grid(grid[::40])[0]
    assert_allclose(cdf, integral[::40], atol=1e-4)
    assert_allclose(cdf[[0, -1]], [0, 1], atol=1e-4)
    levels = np.array([0.01, 0.3, 0.5, 0.99])
    assert_allclose(dist[[0] * 4].cdf(dist.quantile(levels)[0]), levels, atol=1e-7)
    samples = dist.sample(2000, random_state=0)[0]
    assert stats.kstest(samples, lambda t: np.interp(t, grid, integral)).pvalue > 1e-3
    mean = simpson(grid * density, x=grid) / integral[-1]
    assert_allclose(dist.mean(), mean, atol=0.05)
    assert_allclose(
        dist.var(), simpson((grid - mean) ** 2 * density, x=grid), rtol=0.01
    )
    assert dist.pdf(dist.mode()) >= density.max() * (1 - 1e-5)


def with_outlier(rng, n):
    y = rng.normal(size=n)
    y[0] = 50
    return y


@each(ALL)
@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (with_outlier, stats.norm()),
        (lambda rng, n: rng.standard_t(2, n), stats.t(2)),
        (lambda rng, n: rng.lognormal(size=n), stats.lognorm(1)),
    ],
    ids=["outlier", "student", "lognormal"],
)
def test_heavy_tails_leave_the_bulk_useful(cls, draw, truth):
    model = fit_to(cls, draw(np.random.default_rng(0), 120))
    grid, weights = stretched_rule(0, 2, 4001)
    assert_allclose(density_at(model, grid) @ weights, 1, atol=1e-3)
    bulk = truth.ppf(np.linspace(0.05, 0.95, 50))
    assert np.log(density_at(model, bulk) / truth.pdf(bulk)).mean() > -0.5


@each(CONDITIONAL)
def test_an_outlier_in_x_leaves_its_column_useful(cls):
    (X, y), test = noisy_sine(120), noisy_sine(200, seed=1)
    X[5, 0] = -9999
    assert default(cls).fit(X, y).score(*test) > -0.95  # Ignoring x gives -1.15.


@each(CONDITIONAL)
def test_a_feature_that_was_constant_is_ignored(cls):
    X, y = noisy_sine(40)
    model = hasty(cls).fit(np.c_[X, np.full(40, 2020)], y)
    then, later = (model.log_density(np.c_[X, np.full(40, v)], y) for v in (2020, 3e6))
    assert_allclose(later, then)


def test_regions_end_exactly_on_a_bound():
    for seed in range(20):
        X, y = noisy_sine(40, seed)
        model = skcde.EpsilonKDE(epsilon=9, bandwidth=0.5, support=(0, 1))
        model.fit(X, np.abs(y) ** 3 / np.abs(y).max() ** 3)
        assert model.predict_distribution(X[:1]).hdr(0.9)[0][0, 0] == 0


@each(ALL)
@pytest.mark.parametrize(
    "y",
    [
        np.array([1.0, 1, 1, 1, 2]),
        np.append(np.zeros(64), np.random.default_rng(0).exponential(size=16)),
        np.random.default_rng(0).integers(1, 6, 80).astype(float),
    ],
    ids=["tiny", "zeros", "ratings"],
)
def test_discrete_targets_warn_once_and_make_no_spike(cls, y):
    with warnings.catch_warnings(record=True, action="always") as caught:
        continuous = {"resolution": None, "atoms": None} if cls is skcde.AutoCDE else {}
        model = fit_to(cls, y, **continuous)
    assert ["looks discrete" in str(w.message) for w in caught] == [True]
    heights = density_at(model, np.unique(y)) * y.std()
    assert np.isfinite(heights).all() and heights.max() < 6


@each(ALL)
def test_repeated_rows_warn_once_and_make_no_spike(cls):
    X, y = (part.repeat(3, axis=0) for part in noisy_sine(40))
    model = default(cls)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(*data_for(model, X, y))
    assert ["looks discrete" in str(w.message) for w in caught] == [True]
    fresh = np.median(model.log_density(*data_for(model, *noisy_sine(100, seed=1))))
    assert model.score(*data_for(model, X, y)) < fresh + 1


@each(CONDITIONAL)
@pytest.mark.parametrize(
    "widen",
    [
        lambda X: np.column_stack([X, X[:, 0], np.full(len(X), 0.1)]),
        lambda X: np.tile(X, 20) + np.cos(np.arange(40) * X[:, :1]),
        lambda X: np.ones((len(X), 1)),
    ],
    ids=["redundant", "wide", "constant"],
)
def test_degenerate_features_give_a_sensible_fit(cls, widen):
    (X, y), (X_new, y_new) = noisy_sine(30), noisy_sine(100, seed=1)
    logs = default(cls).fit(widen(X), y).log_density(widen(X_new), y_new)
    assert np.isfinite(logs).all()
    assert (
        np.median(logs) > np.median(stats.norm.logpdf(y_new, y.mean(), y.std())) - 0.5
    )


@each(UNCONDITIONAL)
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("other", [np.copy, np.ones_like], ids=["repeated", "constant"])
def test_degenerate_columns_keep_a_joint_density_on_their_line(cls, other):
    y = noisy_sine(30)[1]
    X = np.column_stack([y, other(y)])
    model = default(cls).fit(X)
    logs = model.log_density(X)
    assert np.isfinite(logs).all()
    # The mass is on the rows' line: above a round normal law there, and lower off it.
    assert logs.mean() > stats.norm.logpdf(X, X.mean(0), y.std()).sum(1).mean() - 0.3
    assert model.score(np.add(X, [0, 3])) < logs.mean() - 2


@each([c for c in CONDITIONAL if c is not skcde.NeuralProcess])  # It has one mode.
def test_distant_modes_give_two_intervals(cls):
    y = np.random.default_rng(0).normal(size=200) + 300 * (np.arange(200) % 2)
    dist = fit_to(cls, y).predict_distribution(ORIGIN)
    (region,) = dist.hdr(0.9)
    assert region.shape == (2, 2)
    mass = np.diff(dist[[0] * 4].cdf(region.ravel()))[::2]
    assert_allclose(mass, 0.45, atol=0.12)
    assert_allclose(mass.sum(), 0.9, atol=5e-3)


@each(CONDITIONAL)
def test_a_uniform_target_keeps_its_density_at_the_edges(cls):
    y = np.random.default_rng(0).permutation(np.linspace(0, 1, 200))
    dist = fit_to(cls, y, support=(0, 1)).predict_distribution(ORIGIN)
    assert_allclose(dist.pdf_grid([0, 1]), 1, atol=0.35)
    grid = np.linspace(0, 1, 1001)
    assert_allclose(simpson(dist.pdf_grid(grid), x=grid), 1, atol=1e-3)
    assert dist.logpdf(-1e-9) == dist.logpdf(1.001) == -np.inf
    assert np.abs(dist.sample(500, random_state=0) - 0.5).max() <= 0.5
    with pytest.raises(
        ValueError, match=r"outside support.*\[1\.5\] in row\(s\) \[200\]"
    ):
        fit_to(cls, np.append(y, 1.5), support=(0, 1))


@each(CONDITIONAL)
def test_angles_on_the_seam(cls):
    y = (np.random.default_rng(0).normal(0, 20, 250) % 360) - 180
    model = fit_to(cls, y, support=(-180, 180), periodic=True)
    dist = model.predict_distribution(ORIGIN)
    assert_allclose(dist.pdf(-180), dist.pdf(180 - 1e-6), rtol=1e-4)
    assert_allclose(dist.pdf(190), dist.pdf(-170))
    assert abs(dist.mean()[0]) > 168
    ((low, high),) = dist.hdr(0.9)[0]
    assert 120 < low < 165 and 195 < high < 240
    grid = np.linspace(-180, 180, 1001)
    assert_allclose(simpson(dist.pdf_grid(grid), x=grid), 1, atol=1e-3)


@pytest.mark.parametrize(
    ("cls", "name"),
    [
        (c, n)
        for c in ALL
        for n in ("bandwidth", "bandwidth_y")
        if n in c().get_params()
    ],
)
def test_a_search_prefers_the_sensible_bandwidth(cls, name):
    X, y = np.random.default_rng(0).normal(size=(2, 200, 1))
    data = (X, y) if cls in CONDITIONAL else (X,)
    search = GridSearchCV(default(cls), {name: [0.001, 0.3, 100]}, cv=2, refit=False)
    assert np.isfinite(search.fit(*data).cv_results_["mean_test_score"]).all()
    assert search.best_params_[name] == 0.3


def test_periodic_without_a_support_means_radians():
    X, y = noisy_sine()
    dist = skcde.EpsilonKDE(periodic=True).fit(X, y).predict_distribution(X[:3])
    assert_allclose(dist.pdf(1), dist.pdf(1 + 2 * np.pi))
    with pytest.raises(ValueError, match=r"radians.*support=\(-180, 180\)"):
        skcde.EpsilonKDE(periodic=True).fit(X, 100 * y)
