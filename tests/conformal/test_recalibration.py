"""A conformal model's distribution, when the model itself is wrong."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import skcde
from skcde import ConformalRegion, EpsilonKDE, metrics

POSITIVE = {"support": (0, np.inf)}
KINDS = {
    "narrow": {},
    "far too narrow": {},
    "wide": {},
    "counts": POSITIVE | {"resolution": 1},
    "zeros": POSITIVE | {"atoms": [0]},
    "counts and zeros": POSITIVE | {"resolution": 1, "atoms": [0]},
}


@cache
def problem(kind):
    rng = np.random.default_rng(0)
    X, is_old = rng.uniform(-1, 1, (2000, 1)), np.arange(2000) < 400
    factor = {"far too narrow": 15, "wide": 0.3}.get(kind, 2.5)
    y = X[:, 0] + rng.normal(0, 0.3, 2000) * np.where(is_old, 1, factor)
    if "support" in KINDS[kind]:
        y = rng.poisson(3 * np.exp(y)) if "counts" in kind else np.exp(y)
    if "zeros" in kind:
        y = y * (rng.random(2000) < np.where(is_old, 0.8, 0.5))
    model = FrozenEstimator(EpsilonKDE(**KINDS[kind]).fit(X[:400], y[:400]))
    return ConformalRegion(model).fit(X[400:1200], y[400:1200]), X[1200:], y[1200:]


@pytest.mark.parametrize("kind", KINDS)
def test_the_pit_of_new_rows_is_uniform(kind):
    model, X, y = problem(kind)
    before, after = (
        stats.kstest(metrics.pit_values(y, m.predict_distribution(X)), "uniform")[0]
        for m in (model.estimator_, model)
    )
    assert after < 0.065 and before > 0.08
    assert model.score(X, y) > model.estimator_.score(X, y)


@pytest.mark.parametrize("kind", KINDS)
def test_the_methods_describe_one_proper_law(kind):
    model, X, _ = problem(kind)
    dist, levels = model.predict_distribution(X[:1]), np.array([0.001, 0.6, 0.9, 0.999])
    y = dist.ppf(levels)
    assert (dist.cdf(y) > levels - 1e-6).all()
    assert (dist.cdf(y) - dist.pmf(y) < levels + 1e-6).all()
    assert_allclose(dist.sf(y), 1 - dist.cdf(y), atol=1e-9)
    if dist.resolution:
        between = dist.pmf(np.arange(y[1] + 1, y[3] + 1)).sum()
    else:
        grid = np.linspace(y[1], y[3], 20_000)
        between = np.trapezoid(dist.pdf(grid), grid)
    assert between == pytest.approx(np.diff(dist.cdf(y[[1, 3]]))[0], abs=2e-3)
    quantiles = dist.quantile(np.arange(0.5, 4000) / 4000)
    assert dist.mean()[0] == pytest.approx(quantiles.mean(), abs=0.02 * quantiles.std())
    assert stats.ks_2samp(dist.sample(1000, 0)[0], quantiles[0])[0] < 0.05
    low, high = dist.hdr(0.8)[0].T
    mass = np.sum(dist.cdf(high) - dist.cdf(low) + dist.pmf(low))
    assert 0.79 < mass < (0.9 if dist.resolution else 0.81)


def test_scorers_and_regions_agree_through_a_pipeline():
    model, X, y = problem("narrow")
    wrapped = make_pipeline("passthrough", model)
    assert metrics.get_scorer("neg_coverage_error")(wrapped, X, y) > -0.03
    assert model.contains(X[:300], y[:300]).mean() == pytest.approx(0.9, abs=0.04)
    assert_allclose(skcde.log_density(wrapped, X, y).mean(), model.score(X, y))
    assert np.median(model.predict_distribution(X[:20]).std()) == pytest.approx(
        0.75, 0.15
    )


def test_a_model_that_is_right_is_left_as_it_is():
    normal = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [-1.0, 1.0])
    X, y = np.ones((500, 1)), np.random.default_rng(0).normal(1, 1, 500)
    assert ConformalRegion(FrozenEstimator(normal)).fit(X, y).recalibration_ is None


@pytest.mark.parametrize("n", [1, 5, 10, 25])
def test_a_few_rows_do_not_spoil_a_right_model(n):
    normal = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [-1.0, 1.0])
    for y in np.random.default_rng(0).normal(1, 1, (20, n)):
        model = ConformalRegion(FrozenEstimator(normal)).fit(np.ones((n, 1)), y)
        ends = model.predict_distribution([[1]]).interval(0.9)[0]
        assert np.diff(stats.norm.cdf(ends - 1)) > 0.8
