"""Joint questions, against Gaussians, mixtures and compound laws that are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skcde.distributions import (
    Chained,
    Discretised,
    Distribution,
    GaussianMixtures,
    Kind,
    Rows,
    Steps,
    Support,
    TiltedFamily,
    Transformed,
    Units,
    WithAtoms,
    mixture_of,
)

INF, LINE = np.inf, Support.unbounded(1)
COV = np.array([[1, 1.6, 0.3], [1.6, 4, -0.2], [0.3, -0.2, 0.5]])
X = np.array([[0.0], [3.0]])


@dataclass
class Model:
    densities: object
    floats_per_row: int = 10


def distribution(densities, kind, X=X):
    return Distribution(Rows([Model(densities)], np.zeros(len(X), int), (X,)), kind)


def normal(mean, scale):
    zeros = np.zeros((len(mean), 1))
    return GaussianMixtures(zeros, mean[:, None, None], np.array(scale), LINE)


def chain(*factors, kind=None, X=X):
    kind = kind or Kind(Support.unbounded(len(factors)), list("abc")[: len(factors)])
    models = list(map(Model, factors))
    return distribution(lambda X: Chained.of(models, kind, X), kind, X)


def gaussian_chain(cov=COV, shift=0.0):
    """N(x + shift, cov), one column at a time."""

    def factor(X, earlier):
        j, centre = earlier.shape[1], X + shift
        slopes = np.linalg.solve(cov[:j, :j], cov[:j, j])
        scale = np.sqrt(cov[j, j] - slopes @ cov[:j, j])
        return normal(centre[:, 0] + (earlier - centre) @ slopes, scale)

    return chain(*[factor] * len(cov))


def gaussian_tilt(cov):
    """The same as an exponential family, which is normalised numerically."""
    d, precision = len(cov), np.linalg.inv(cov)
    family = TiltedFamily(
        lambda Y: Y,
        lambda Y: -0.5 * np.einsum("ni,ij,nj->n", Y, precision, Y),
        d,
        [(np.random.default_rng(0).normal(1.5, 2, (200, d)), np.ones(d))],
        Support.unbounded(d),
    )
    kind = Kind(family.support, list("abc")[:d])
    return distribution(lambda X: family.members(X * precision.sum(0)), kind)


def given(cov, known, values):
    """Return the other columns' mean and covariance, at x = 0."""
    rest = np.setdiff1d(np.arange(len(cov)), known)
    slopes = np.linalg.solve(cov[np.ix_(known, known)], cov[np.ix_(known, rest)]).T
    return slopes @ values, cov[np.ix_(rest, rest)] - slopes @ cov[np.ix_(known, rest)]


GAUSSIANS = pytest.mark.parametrize(
    ("make", "d", "error"),
    [
        (gaussian_chain, 2, 0.001),
        (gaussian_chain, 3, 0.003),
        (gaussian_tilt, 2, 0.005),
        (gaussian_tilt, 3, 0.02),
    ],
)


@GAUSSIANS
def test_probabilities_and_covariances_of_a_gaussian(make, d, error):
    cov, y = COV[:d, :d], np.array([[0.3, -0.5, 0.2], [2.5, 4, 3.5]])[:, :d]
    dist, truth = make(cov), stats.multivariate_normal(cov=cov, seed=0)
    assert_allclose(dist.cdf(y), truth.cdf(y - X), atol=error)
    assert_allclose(dist.sf(y), truth.cdf(X - y), atol=error)
    assert_allclose(dist[0].cdf(y - X), dist.cdf(y), atol=error)
    roots = np.sqrt(np.outer(cov.diagonal(), cov.diagonal()))
    assert_allclose(dist.cov() / roots, [cov / roots] * 2, atol=0.02 + error)
    assert_allclose(dist.cov().diagonal(0, 1, 2), dist.var())
    assert_array_equal(dist.cdf(y), dist.cdf(y))


def test_an_infinite_entry_leaves_its_column_out():
    dist = gaussian_chain()[0]
    y = [[0.5, INF, INF], [INF, 1, INF], [0.5, INF, 0.1], [INF] * 3, [-INF, 0, 0]]
    pair = stats.multivariate_normal(cov=COV[::2, ::2], seed=0).cdf([0.5, 0.1])
    expected = [stats.norm.cdf(0.5), stats.norm.cdf(0.5), pair, 1, 0]
    assert_allclose(dist.cdf(y), expected, atol=0.004)
    assert_allclose(dist.sf(-np.array(y)), expected, atol=0.004)


def test_a_rare_joint_event_keeps_its_relative_accuracy():
    cov = COV[:2, :2]
    z = np.linspace(-1, 9, 20001)
    truth = np.trapezoid(stats.norm.pdf(z) * stats.norm.sf(10, 1.6 * z, 1.2), z)
    assert_allclose(gaussian_chain(cov)[0].sf([-1, 10]), truth, rtol=0.02)


@pytest.mark.parametrize("make", [gaussian_chain, gaussian_tilt])
@pytest.mark.parametrize(
    ("known", "values"),
    [([0], [1.0]), ([2], [1.0]), ([1], [-2.0]), ([1, 2], [1, 0.5]), ([0, 2], [1, 1])],
)
def test_conditioning_a_gaussian_on_any_columns(make, known, values):
    mean, cov = given(COV, known, values)
    dist = make(COV).condition(
        {j: v + X[:, 0] for j, v in zip(known, values, strict=True)}
    )
    scales, d = np.sqrt(cov.diagonal()), len(cov)
    assert dist.columns == [c for j, c in enumerate("abc") if j not in known]
    assert_allclose((dist.mean().reshape(2, d) - X - mean) / scales, 0, atol=0.05)
    assert_allclose(
        dist.cov() / np.outer(scales, scales),
        [cov / np.outer(scales, scales)] * 2,
        atol=0.06,
    )
    y, truth = mean + 0.5 * scales, stats.multivariate_normal(mean, cov, seed=0)
    assert_allclose(dist.logpdf(y + X), truth.logpdf(y), atol=0.06)
    assert_allclose(dist.cdf(y + X), truth.cdf(y), atol=0.02)
    draws = dist[0].sample(4000, random_state=0).reshape(-1, d)
    assert len(np.unique(draws[:, 0])) > 3950
    assert (
        stats.kstest(draws[:, 0], stats.norm(mean[0], scales[0]).cdf).statistic < 0.03
    )


@pytest.mark.parametrize(("correlation", "value"), [(0.9999, 0.5), (0.9, 6.0)])
def test_conditioning_on_a_tight_link_or_a_far_value(correlation, value):
    dist = gaussian_chain(np.array([[1, correlation], [correlation, 1]]))[0]
    levels = [0.01, 0.25, 0.5, 0.99]
    z = dist.condition({"b": value}).quantile(levels)[0] - correlation * value
    assert_allclose(z / np.sqrt(1 - correlation**2), stats.norm.ppf(levels), atol=0.05)


def test_conditioning_finds_both_roots_in_their_proportions():
    dist = chain(
        lambda X, earlier: normal(X[:, 0] + 0.3, 1),
        lambda X, earlier: normal(earlier[:, 0] ** 2, 0.02),
    )[0].condition({"b": 2.25})
    heights = stats.norm.pdf([-1.5, 1.5], 0.3)
    assert_allclose(dist.cdf(0), heights[0] / heights.sum(), atol=0.005)
    assert_allclose(dist.hdr(0.95)[0].mean(1), [-1.5, 1.5], atol=0.005)


@pytest.mark.parametrize("columns", [["a", "b"], ["b", "a"], ["c", "a"], ["b", "c"]])
def test_the_marginal_of_a_list(columns):
    at = ["abc".index(c) for c in columns]
    dist = gaussian_chain().marginal(columns)[0]
    truth = stats.multivariate_normal(cov=COV[np.ix_(at, at)], seed=0)
    y = truth.rvs(200, random_state=0)
    assert dist.columns == columns
    assert np.median(np.abs(dist.logpdf(y) - truth.logpdf(y))) < 0.06
    assert_allclose(dist.cdf(y[:3]), truth.cdf(y[:3]), atol=0.004)
    draws = dist.sample(5000, random_state=0)[0]
    assert_allclose(np.cov(draws.T), truth.cov, atol=0.15)
    mean, cov = given(truth.cov, [1], [0.7])
    assert_allclose(dist.condition({1: 0.7}).mean(), mean, atol=0.05 * cov[0, 0] ** 0.5)


def test_a_mixture_of_chains_is_reweighted_by_what_is_given():
    cov = COV[:2, :2]
    parts = gaussian_chain(cov), gaussian_chain(cov, shift=2.0)
    dist = mixture_of(parts, np.array([0.7, 0.3]))[0]
    weights = [0.7, 0.3] * stats.norm.pdf(2.5, [0, 2], 2)
    means = np.array([0.4 * 2.5, 2 + 0.4 * 0.5])
    assert_allclose(
        dist.condition({1: 2.5}).mean(), weights @ means / weights.sum(), 0.005
    )
    assert_allclose(dist.cov()[0], cov + 0.21 * 4, rtol=0.02)


def test_mixtures_of_gaussians_are_exact_in_the_users_units():
    means, shares = np.array([[0.0, 0], [3, -2]]), np.array([0.25, 0.75])
    units, plane = Units(np.array([10.0, 0]), np.array([2.0, 5])), Support.unbounded(2)

    def densities(X):
        logs = np.tile(np.log(shares), (len(X), 1))
        return Transformed(
            GaussianMixtures(logs, means, np.ones(2), plane), units, plane
        )

    dist, parts = (
        distribution(densities, Kind(plane)),
        stats.norm(units.restore(means), units.scale),
    )
    assert dist.columns == [0, 1]
    assert_allclose(dist.cdf([15, -3]), shares @ parts.cdf([15, -3]).prod(1))
    assert_allclose(dist.sf([35, 30]), shares @ parts.sf([35, 30]).prod(1))
    weights = shares * parts.pdf([0, -4])[:, 1]
    assert_allclose(dist.condition({1: -4}).mean(), weights @ [10, 16] / weights.sum())
    assert_allclose(dist.cov()[:, 0, 1], 0.25 * 0.75 * 6 * -10)


def claims(rate):
    """A Poisson count, and an amount that is N(100 count, 20) or else exactly 0."""
    steps, counts = Steps(1.0, 0.0), np.arange(20.0)

    def count(X, earlier):
        logs = stats.poisson.logpmf(counts, X)
        peaks = GaussianMixtures(logs, counts[:, None], np.array(0.03), LINE)
        return Discretised(Transformed(peaks, Units.identity(1), LINE), steps, LINE)

    def amount(X, earlier):
        rest = Transformed(normal(100 * earlier[:, 0], 20), Units.identity(1), LINE)
        masses = np.where(earlier == 0, [1 - 1e-12, 1e-12], [1e-12, 1 - 1e-12])
        return WithAtoms(rest, np.zeros(1), masses)

    each = (steps, np.empty(0)), (None, np.zeros(1))
    kind = Kind(Support.unbounded(2), ["count", "amount"], each=each)
    return chain(count, amount, kind=kind, X=np.array([[rate]]))


@pytest.mark.parametrize("rate", [0.004, 0.1, 2.0])
def test_a_count_with_its_amount_however_rare(rate):
    dist, k = claims(rate), np.arange(1, 20)
    chances, amount = stats.poisson.pmf(k, rate), dist.marginal("amount")
    assert dist.resolution == [1, None]
    assert_allclose(1 - amount.pmf(0), chances.sum(), rtol=0.003)
    assert_allclose(dist.mean(), [[rate, 100 * rate]], rtol=0.005)
    assert_allclose(amount.sf(90), chances @ stats.norm.sf(90, 100 * k, 20), rtol=0.02)
    assert_allclose(
        dist.sf([1, 180]), chances[1:] @ stats.norm.sf(180, 100 * k[1:], 20), rtol=0.01
    )
    assert_allclose(dist.cdf([0, 0]), np.exp(-rate), rtol=1e-6)
    assert_allclose(dist.cov()[0, 0, 1], 100 * rate, rtol=0.02)
    assert_allclose(dist.condition({"count": 2}).mean(), 200, rtol=1e-4)
    assert dist.condition({"amount": 0}).pmf(0) > 0.999
    posterior = chances * stats.norm.pdf(160, 100 * k, 20)
    assert_allclose(
        dist.condition({"amount": 160}).pmf([1, 2]),
        posterior[:2] / posterior.sum(),
        atol=0.01,
    )


def test_to_frame_has_each_column_under_its_name():
    dist = gaussian_chain()
    frame = dist.to_frame([0.9])
    assert list(frame["b"].columns) == ["mean", "std", "q0.9"]
    assert_allclose(frame.xs("mean", axis=1, level=1), dist.mean())
    assert_allclose(frame["b"]["q0.9"], X[:, 0] + 2 * stats.norm.ppf(0.9), atol=0.03)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda d: d.marginal("size"), "no column 'size'.*'count', 'amount'"),
        (lambda d: d.marginal([0, "count"]), "none twice"),
        (lambda d: d.condition({"count": 1.5}), "'count' cannot be 1.5.*steps of 1"),
        (lambda d: d.condition({"amount": INF}), "cannot be inf"),
        (lambda d: d.condition({"amount": np.nan}), "NaN"),
        (lambda d: d.condition({0: 1, 1: 5}), "none is left"),
        (lambda d: d[[0, 0]].condition({0: [1, 2, 3]}), "each of the 2 rows"),
        (lambda d: d.quantile(0.5), r"marginal\(column\)"),
    ],
)
def test_bad_questions_name_their_cause(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(claims(1.0))


@pytest.mark.parametrize("total", [-2.5, 0.3])
def test_conditioning_on_an_exact_total_under_a_broad_tail(total):
    def summed(X, earlier):
        logs = np.tile(np.log([0.999, 0.001]), (len(X), 1))
        means = earlier.sum(1)[:, None, None]
        return GaussianMixtures(logs, means, np.array([[1e-7], [3.0]]), LINE)

    dist = chain(*[lambda X, earlier: normal(X[:, 0], 1)] * 2, summed)[0]
    one = dist.condition({"b": 1, "c": total + 1})
    assert_allclose(one.quantile([0.1, 0.9]), total, atol=0.02)
    both = dist.condition({"c": total})
    assert_allclose(both.mean(), total / 2, atol=0.05)
    assert_allclose(both.cov()[0], [[0.5, -0.5], [-0.5, 0.5]], atol=0.05)


def test_a_later_marginal_keeps_its_long_tail():
    dist = chain(
        lambda X, earlier: normal(X[:, 0], 1),
        lambda X, earlier: normal(np.exp(earlier[:, 0]), 0.01),
    )[0]
    truth, levels = stats.lognorm(1), np.array([0.99, 0.999, 0.9999])
    assert_allclose(dist.marginal(1).quantile(levels)[0], truth.ppf(levels), rtol=0.06)
    assert_allclose([dist.std()[0, 1], *dist.marginal(1).std()], truth.std(), rtol=0.05)


def test_a_named_row_is_read_by_its_names():
    dist, row = claims(2.0), {"amount": 300, "count": 1}
    assert dist.cdf(row) == dist.cdf(pd.Series(row)) == dist.cdf([1, 300])
    with pytest.raises(ValueError, match="each of its 2 columns"):
        dist.sf({"amount": 300})
