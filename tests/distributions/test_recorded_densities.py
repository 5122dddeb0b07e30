"""Steps, atoms and warps round a normal density, against SciPy."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skcde import metrics
from skcde._data import Outcome
from skcde.base import ObservedModel, distribution_of
from skcde.distributions import GaussianMixtures, LogWarp, Steps, Support, Units

POSITIVE = Support(np.zeros(1), np.full(1, np.inf), np.array([False]))
PLAIN = Units.identity(1)
LOG = LogWarp(1.0, 0.0, 1e-12, 1e12, PLAIN)
LEVELS = np.array([1e-4, 0.03, 0.4, 0.6, 0.97, 0.9999])


@dataclass
class Normal:
    """Each row is a mean and a deviation."""

    support: Support
    floats_per_row = 8

    def densities(self, X):
        means, scales = X.T[..., None, None]
        return GaussianMixtures(np.zeros((len(X), 1)), means, scales, self.support)


def recorded(target, mean, scale, masses=()):
    """Return one row's law, with `masses` on the target's atoms."""

    def atoms(X):
        return np.tile([*masses, 1 - sum(masses)], (len(X), 1))

    model = ObservedModel(
        Normal(target.model_support), target, atoms if masses else None
    )
    rows = np.array([[mean, scale]])
    return distribution_of([model], np.zeros(1, int), (rows,), np.empty(0))


def assert_is_discrete_law(dist, values, pmf):
    cdf = np.cumsum(pmf)
    assert_allclose(dist.pmf(values), pmf, atol=1e-12)
    assert not dist.pmf(values + 0.1).any()
    for offset in 0, 0.1:
        assert_allclose(dist.cdf(values + offset), cdf, atol=1e-12)
        assert_allclose(dist.sf(values + offset), 1 - cdf, atol=1e-9)
    assert_array_equal(dist.ppf(LEVELS), values[np.searchsorted(cdf, LEVELS)])
    mean = values @ pmf
    assert_allclose(dist.mean(), mean, rtol=1e-6)
    assert_allclose(dist.var(), (values - mean) ** 2 @ pmf, rtol=1e-5)
    assert dist.mode() == values[pmf.argmax()]
    draws = dist.sample(5000, random_state=0)[0]
    assert np.isin(draws, values).all()
    assert_allclose((draws <= values[:, None]).mean(1), cdf, atol=0.025)
    order = np.argsort(-pmf)
    likeliest = order[: np.searchsorted(np.cumsum(pmf[order]), 0.8) + 1]
    (region,) = dist.hdr(0.8)
    held = ((region[:, :1] <= values) & (values <= region[:, 1:])).any(0)
    assert_array_equal(np.flatnonzero(held), np.sort(likeliest))
    crps = np.sum((cdf - (values >= values[3])) ** 2) * (values[1] - values[0])
    assert_allclose(metrics.crps(values[[3]], dist), crps, rtol=1e-4)


@pytest.mark.parametrize(("size", "origin"), [(1.0, 0.0), (0.5, 0.0), (5.0, 2.5)])
def test_steps_are_a_rounded_normal(size, origin):
    target = Outcome(Support.unbounded(1), PLAIN, steps=Steps(size, origin))
    values, latent = origin + size * np.arange(-60, 80), stats.norm(7.2, 3)
    pmf = latent.cdf(values + size / 2) - latent.cdf(values - size / 2)
    dist = recorded(target, 7.2, 3)
    assert_is_discrete_law(dist, values, pmf)
    assert_allclose(dist.pdf(values), pmf / size, atol=1e-12)


@pytest.mark.parametrize("masses", [(), (0.3,)], ids=["plain", "inflated"])
def test_counts_are_a_rounded_folded_normal(masses):
    atoms = np.full(len(masses), 5.0)
    target = Outcome(POSITIVE, PLAIN, steps=Steps(1.0, 0.0), atoms=atoms)
    values = np.arange(40.0)
    pmf = np.diff(stats.foldnorm(2.7 / 2, -0.5, 2).cdf(np.arange(41) - 0.5))
    if masses:
        pmf *= 0.7 / (1 - pmf[5])
        pmf[5] = 0.3
    assert_is_discrete_law(recorded(target, 2.2, 2, masses), values, pmf)


def test_an_atom_on_the_first_step_is_a_hurdle():
    target = Outcome(POSITIVE, PLAIN, steps=Steps(1.0, 0.0), atoms=np.zeros(1))
    rest = np.diff(stats.foldnorm(2.7 / 2, 0.5, 2).cdf(np.arange(40) + 0.5))
    dist = recorded(target, 3.2, 2, (0.25,))
    assert_is_discrete_law(dist, np.arange(40.0), np.append(0.25, 0.75 * rest))


def test_steps_on_a_circle_are_a_rounded_wrapped_normal():
    day = Support(np.zeros(1), np.full(1, 24.0), np.array([True]))
    dist = recorded(Outcome(day, PLAIN, steps=Steps(1.0, 0.0)), 22.8, 2)
    turns = np.arange(25) - 0.5 + 24 * np.arange(-1, 3)[:, None]
    pmf = np.diff(stats.norm.cdf(turns, 22.8, 2)).sum(0)
    assert_allclose(dist.pmf(np.arange(48.0)), np.tile(pmf, 2), atol=1e-12)
    assert_allclose(dist.cdf(np.arange(24.0)), np.cumsum(pmf))
    assert dist.mode() == 23


@pytest.mark.parametrize("sign", [1.0, -1.0], ids=["lower bound", "upper bound"])
def test_a_log_warp_gives_a_lognormal(sign):
    low, high = np.sort([0, sign * np.inf])[:, None]
    warp = LogWarp(sign, 0.0, 1e-12, 1e12, Units(np.full(1, sign), np.full(1, 2.0)))
    dist = recorded(Outcome(Support(low, high, np.array([False])), warp), 0, 0.4)
    truth = stats.lognorm(0.8, scale=np.e)
    y, below = sign * truth.ppf(LEVELS), LEVELS if sign > 0 else 1 - LEVELS
    assert_allclose(dist.logpdf(y), truth.logpdf(sign * y))
    assert_allclose(dist.cdf(y), below)
    assert_allclose(dist.ppf(below), y, rtol=1e-6)
    assert_allclose(dist.mean(), sign * truth.mean(), rtol=1e-4)
    assert_allclose(dist.std(), truth.std(), rtol=1e-3)
    assert_allclose(dist.mode(), sign * np.exp(1 - 0.8**2), rtol=1e-4)
    assert dist.pdf(-sign) == 0
    draws = sign * dist.sample(2000, random_state=0)[0]
    assert stats.kstest(draws, truth.cdf).pvalue > 0.001


def test_an_atom_beside_a_log_warp_gives_a_zero_inflated_lognormal():
    dist = recorded(Outcome(POSITIVE, LOG, atoms=np.zeros(1)), 1, 0.8, (0.3,))
    rest = stats.lognorm(0.8, scale=np.e)
    y = rest.ppf(LEVELS)
    assert_allclose([dist.pmf(0), dist.pdf(0), dist.cdf(0)], 0.3)
    assert dist.cdf(-1e-9) == dist.ppf(0.29) == dist.mode() == 0
    assert_allclose(dist.pdf(y), 0.7 * rest.pdf(y))
    assert_allclose(dist.sf(y), 0.7 * rest.sf(y), rtol=1e-6)
    assert_allclose(dist.ppf(0.3 + 0.7 * LEVELS), y, rtol=1e-6)
    assert_allclose(dist.mean(), 0.7 * rest.mean(), rtol=1e-4)
    draws = dist.sample(5000, random_state=0)[0]
    assert_allclose(np.mean(draws == 0), 0.3, atol=0.025)
    assert stats.kstest(draws[draws > 0], rest.cdf).pvalue > 0.001
    ((point, ends),) = dist.hdr(0.9)
    assert point.tolist() == [0, 0]
    assert_allclose(0.3 + 0.7 * np.diff(rest.cdf(ends)), 0.9, atol=2e-3)
    assert_allclose(*rest.pdf(ends), rtol=0.02)
