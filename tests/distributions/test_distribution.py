"""The distribution object, on families whose answers SciPy knows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning

from skcde._data import Outcome
from skcde.base import ObservedModel, distribution_of
from skcde.distributions import (
    GaussianMixtures,
    Support,
    TiltedFamily,
    Units,
)

# Each row is a mean and a deviation. One peak is a thousandth of the mesh's scale.
ROWS = np.array([[0.0, 1.0], [0.3, 0.001], [-2.0, 0.1]])
MEAN, STD = 1000 + 50 * ROWS[:, 0], 50 * ROWS[:, 1]
TRUTH = stats.norm(MEAN, STD)


class Mixture:
    floats_per_row = 8

    def __init__(self, support):
        self.support = support

    def densities(self, X):
        means, scales = (
            X[:, j, None, None] * np.ones(self.support.n_columns) for j in (0, 1)
        )
        return GaussianMixtures(np.zeros((len(X), 1)), means, scales, self.support)


class Tilt:
    def __init__(self, support):
        self.d = d = support.n_columns
        landmarks = [(np.zeros((1, d)), np.ones(d))]
        self.family = TiltedFamily(
            lambda Y: np.hstack([Y, Y**2]),
            lambda Y: 0 * Y[:, 0],
            2 * d,
            landmarks,
            support,
        )
        self.floats_per_row = self.family.floats_per_row

    def densities(self, X):
        natural = np.column_stack([X[:, 0], np.full(len(X), -0.5)]) / X[:, [1]] ** 2
        return self.family.members(natural.repeat(self.d, axis=1))


def distribution(model, d=1, support=None, rows=ROWS):
    units = Units(np.full(d, 1000.0), np.full(d, 50.0))
    support = support or Support.unbounded(d)
    target = Outcome(support, units)
    models = [ObservedModel(model(target.model_support), target)]
    return distribution_of(models, np.zeros(len(rows), int), (rows,), np.empty(0))


@pytest.fixture(params=[Mixture, Tilt])
def model(request):
    return request.param


def test_densities_and_probabilities(model):
    dist, y = distribution(model), MEAN + 0.7 * STD
    assert_allclose(dist.logpdf(y), TRUTH.logpdf(y), atol=1e-6)
    assert_allclose(dist.cdf(y), TRUTH.cdf(y), atol=1e-7)
    assert_allclose(dist.pdf(1010), TRUTH.pdf(1010), atol=1e-9)
    assert_allclose(dist.pdf_grid(y), TRUTH.pdf(y[:, None]).T, atol=1e-6)
    assert (dist.cdf(-np.inf) == 0).all() and (dist.cdf(np.inf) == 1).all()
    assert (dist.pdf(np.inf) == 0).all()


def test_quantiles_and_regions(model):
    dist, levels = distribution(model), np.array([1e-6, 0.05, 0.5, 0.999])
    errors = (dist.quantile(levels) - TRUTH.ppf(levels[:, None]).T) / STD[:, None]
    assert_allclose(errors, 0, atol=1e-4)
    assert (dist.quantile([0, 1]) == [-np.inf, np.inf]).all()
    central = np.column_stack(TRUTH.interval(0.8))
    assert_allclose((dist.interval(0.8) - central) / STD[:, None], 0, atol=1e-5)
    assert_allclose((np.vstack(dist.hdr(0.8)) - central) / STD[:, None], 0, atol=3e-3)


@pytest.mark.parametrize(("d", "tolerance"), [(1, 1e-5), (2, 1e-5), (3, 0.03)])
def test_several_columns(model, d, tolerance):
    dist, Y = distribution(model, d), np.tile(MEAN[:, None], d)
    assert_allclose(dist.logpdf(Y), d * TRUTH.logpdf(MEAN), atol=tolerance)
    for values in dist.mean(), dist.mode():
        assert_allclose((values.reshape(3, d) - Y) / STD[:, None], 0, atol=tolerance)
    assert_allclose(dist.var().reshape(3, d) / STD[:, None] ** 2, 1, atol=tolerance)
    assert_allclose(
        dist.marginal(-1).cdf(MEAN + STD), stats.norm.cdf(1), atol=tolerance
    )
    samples = dist.sample(1000, random_state=0)
    assert samples.shape == (3, 1000, d)[: 2 + (d > 1)]
    scores = (samples.reshape(3, -1) - MEAN[:, None]) / STD[:, None]
    assert stats.kstest(scores.ravel(), "norm").statistic < 0.03


@pytest.mark.parametrize("method", ["ppf", "quantile", "interval", "hdr"])
def test_what_is_for_one_column_points_to_marginal(method):
    with pytest.raises(ValueError, match=r"marginal\(column\)"):
        getattr(distribution(Mixture, 2), method)(0.5)


def test_rows_are_indexed_and_do_not_depend_on_blocks(model):
    dist = distribution(model)
    medians = dist.quantile(0.5)
    for index in 1, -1, slice(1, None), [2, 0], np.array([True, False, True]):
        assert_allclose(dist[index].quantile(0.5), np.atleast_2d(medians[index]))
    assert [len(row) for row in dist] == [1, 1, 1]
    assert dist[:0].mean().shape == (0,)
    samples = dist.sample(5, random_state=0)
    with config_context(working_memory=0.001):
        assert_allclose(dist.sample(5, random_state=0), samples)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda dist: dist.logpdf([1, 2]), "pdf_grid"),
        (lambda dist: dist.cdf(np.nan), "NaN"),
        (lambda dist: dist.quantile(95), "levels"),
        (lambda dist: dist.interval(90), "coverage"),
        (lambda dist: dist.sample(0), "n_samples"),
        (lambda dist: dist.marginal(1), "column"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(distribution(Mixture))


def box(low, high, periodic=False):
    return Support(
        np.array([low], float), np.array([high], float), np.array([periodic])
    )


@pytest.mark.parametrize(
    ("model", "high", "truth"),
    [
        (Mixture, np.inf, stats.foldnorm(0.5, 1000, 50)),
        (Tilt, np.inf, stats.truncnorm(-0.5, np.inf, 1025, 50)),
        (Tilt, 1050, stats.truncnorm(-0.5, 0.5, 1025, 50)),
    ],
)
def test_bounded_supports(model, high, truth):
    dist = distribution(model, support=box(1000, high), rows=np.array([[0.5, 1.0]]))
    assert_allclose(dist.pdf_grid([999, 1000, 1030])[0], truth.pdf([999, 1000, 1030]))
    assert_allclose(dist.quantile([0, 0.3, 0.9])[0], truth.ppf([0, 0.3, 0.9]))
    assert_allclose([dist.mean()[0], dist.std()[0]], [truth.mean(), truth.std()], 1e-5)


def test_a_wrapped_normal_on_the_seam():
    rows = np.array([[1.0, 0.1]])
    dist = distribution(Mixture, support=box(950, 1050, True), rows=rows)
    assert_allclose(dist.pdf_grid([955, 1045, 1055])[0], stats.norm.pdf(5, scale=5))
    assert_allclose(np.abs(dist.mean() - 1000), 50)
    assert_allclose(dist.std(), 5, rtol=1e-5)
    arc = [stats.norm(1050, 5).interval(0.9)]
    assert_allclose(dist.interval(0.9), arc)
    assert_allclose(dist.hdr(0.9)[0], arc, atol=0.02)


def test_the_region_of_a_flat_density_holds_its_coverage():
    dist = distribution(
        Mixture, support=box(990, 1010, True), rows=np.array([[0, 9.0]])
    )
    assert_allclose(np.diff(dist.hdr(0.5)[0]).sum(), 10, atol=0.1)


def wiggly(frequency):
    landmarks = [(np.zeros((1, 1)), np.ones(1))]
    family = TiltedFamily(
        lambda Y: np.cos(frequency * Y),
        lambda Y: 0 * Y[:, 0],
        1,
        landmarks,
        box(0, 2 * np.pi),
    )
    return family.members(np.array([[0.0], [3.0]]))


def test_a_mesh_that_is_too_coarse_refines_itself():
    assert_allclose(wiggly(20).log_normalisers, np.log(2 * np.pi * np.i0([0, 3])), 1e-6)


def test_a_density_that_no_mesh_resolves_is_warned_of():
    with pytest.warns(ConvergenceWarning, match="too irregular"):
        wiggly(5000).logpdf(np.zeros((1, 1, 1)))


def test_tails_keep_their_digits(model):
    dist = distribution(model)
    for z in -3, 0.5, 6, 12, 45:
        assert_allclose(dist.logsf(MEAN + z * STD), stats.norm.logsf(z), rtol=1e-5)
    assert_allclose(dist.sf(MEAN + 9 * STD), stats.norm.sf(9), rtol=1e-4)
    assert_allclose(dist.sf(-np.inf), 1, rtol=1e-12)
    assert not dist.sf(np.inf).any()
    assert not dist.pmf(MEAN).any()


def test_summaries_of_a_half_normal(model):
    support = Support(np.array([1000.0]), np.array([np.inf]), np.array([False]))
    dist, truth = (
        distribution(model, support=support, rows=ROWS[:1]),
        stats.halfnorm(1000, 50),
    )
    assert_allclose(dist.median(), truth.median())
    assert_allclose(dist.skew(), truth.stats("s"), rtol=1e-4)
    assert_allclose(dist.expect(np.log), truth.expect(np.log, ub=2000), rtol=1e-7)
    beyond = truth.expect(lb=truth.ppf(0.99), ub=2000, conditional=True)
    assert_allclose(dist.tail_mean(0.99), beyond, rtol=1e-6)
    frame = dist.to_frame([0.1])
    assert list(frame) == ["mean", "std", "q0.1"]
    assert_allclose(frame.iloc[0], [truth.mean(), truth.std(), truth.ppf(0.1)], 1e-5)
    assert stats.kstest(truth.rvs(500, random_state=0), dist.cdf).pvalue > 0.01


def test_levels_by_row_and_grids(model):
    dist, levels = distribution(model), np.array([0.1, 0.5, 0.99])
    assert_allclose(dist.ppf(levels), TRUTH.ppf(levels), rtol=1e-6)
    assert_allclose(dist.cdf_grid(MEAN), TRUTH.cdf(MEAN[:, None]).T, atol=1e-6)
    with pytest.raises(ValueError, match="use quantile"):
        dist.ppf([0.1, 0.2])
