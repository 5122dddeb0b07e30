"""Likelihoods against SciPy's, and backward passes against finite differences."""

import numpy as np
import pytest
from gradients import gradient_error
from scipy.special import softmax
from scipy.stats import norm

from skcde._nn import Parameter
from skcde.distributions import GaussianMixtures, Support
from skcde.neural._rnade import AutoregressiveNetwork
from skcde.neural._saddle import Adversary, RadialBasis
from skcde.neural._training import (
    mixture_likelihood,
    mixture_parameters,
)

FREE = Support.unbounded(3)
MIXED = Support(
    np.array([-2.0, -2.0, -2.0]), np.array([2.0, 2.0, np.inf]), np.arange(3) == 0
)
supports = pytest.mark.parametrize("support", [FREE, MIXED], ids=["free", "mixed"])
FLOOR = np.full(3, 0.05)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@supports
def test_the_training_likelihood_is_the_predicted_density(support, rng):
    outputs, Y = rng.normal(-0.7, 0.3, (6, 7, 4)), rng.uniform(-2, 2, (6, 3))
    logits, means, scales = mixture_parameters(outputs, FLOOR)
    expected = GaussianMixtures(logits, means.mT, scales.mT, support).logpdf(Y[:, None])
    logs, _ = mixture_likelihood(outputs, Y, Y, FLOOR, support.column_images())
    np.testing.assert_allclose(logs, expected[:, 0], atol=1e-6)


def intervals(rng):
    """Return bounds that are exact, steps, open on either side, in turn."""
    low = rng.uniform(-2, 1, (6, 1))
    high = low + np.array([[0, 0.01, 1, np.inf, 0.3, 0]]).T
    low[4] = -np.inf
    return low, high


@pytest.mark.parametrize("ends", [(-np.inf, np.inf), (-2, np.inf), (-2, 2)])
def test_the_training_likelihood_of_an_interval_is_its_predicted_mass(ends, rng):
    support = Support(*np.array(ends, float)[:, None], np.zeros(1, bool))
    outputs, (low, high) = (
        rng.normal(-0.7, 0.3, (6, 3, 4)),
        np.clip(intervals(rng), *ends),
    )
    logits, means, scales = mixture_parameters(outputs, FLOOR[:1])
    law = GaussianMixtures(logits, means.mT, scales.mT, support)
    mass = law.cdf(high) - law.cdf(low)
    expected = np.where(
        low == high, np.exp(law.logpdf(high.clip(-2, 2)[:, None])), mass
    )
    logs, _ = mixture_likelihood(outputs, low, high, FLOOR[:1], support.column_images())
    np.testing.assert_allclose(np.exp(logs), expected[:, 0], rtol=1e-5)


@pytest.mark.parametrize("support", [FREE, MIXED, FREE.column(0), MIXED.column(2)])
def test_mixture_gradient(support, rng):
    d = support.n_columns
    outputs = Parameter(rng.normal(0, 0.5, (6, 1 + 2 * d, 4)))
    low, high = intervals(rng) if d == 1 else [rng.uniform(-2, 2, (6, 3))] * 2
    low, images = np.maximum(low, support.low), support.column_images()

    def loss():
        logs, slopes = mixture_likelihood(outputs.value, low, high, FLOOR[:d], images)
        outputs.grad += slopes
        return logs.sum()

    assert gradient_error(loss, [outputs]) < 1e-6


@pytest.fixture
def rnade(rng):
    X = rng.normal(size=(8, 4))
    network = AutoregressiveNetwork(X, np.ones(8), 6, 2, np.random.RandomState(0))
    network.heads.value += rng.normal(0, 0.5, network.heads.value.shape)
    return network, X


def test_rnade_is_the_papers_recursion(rnade):
    network, X = rnade
    total, sums = 0.0, network.bias.value
    for j, x in enumerate(X[0]):
        hidden = np.maximum(network.gain.value[j] * sums, 0)
        outputs = hidden @ network.heads.value[j]
        outputs += network.head_bias.value.reshape(4, -1)[j]
        logits, means, log_scales = outputs.reshape(3, -1)
        densities = norm.pdf(x, means, network.floor[j] + np.exp(log_scales))
        total += np.log(softmax(logits) @ densities)
        sums = sums + 2 * np.arcsinh(x / 2) * network.weight.value[j, 0]
    assert network.log_likelihoods(X)[0] == pytest.approx(total)


def test_rnade_gradient(rnade):
    network, X = rnade

    def loss():
        return -network.log_likelihoods(X, backward=True).mean()

    assert gradient_error(loss, network.parameters) < 1e-5


def random_adversary(support, rng):
    adversary = Adversary(2, rng.normal(size=(50, 3)), 0.7, support, [5], rng)
    for network in adversary.sampler, adversary.dual:
        network.layers[-1].weight.value *= 50
    return adversary


@supports
def test_dual_gradient(support, rng):
    adversary = random_adversary(support, rng)
    X, (Y, base) = rng.normal(size=(20, 2)), rng.normal(size=(2, 20, 3))

    def loss():
        adversary.dual_backward(X, Y, base)
        return np.mean(
            np.exp(adversary.log_ratios(X, base)) - adversary.log_ratios(X, Y)
        )

    assert gradient_error(loss, adversary.dual.parameters) < 1e-5


@supports
def test_sampler_gradient(support, rng):
    adversary = random_adversary(support, rng)
    X, noise = rng.normal(size=(20, 2)), rng.normal(0, 2, (20, 3))
    basis = RadialBasis(rng.normal(size=(4, 3)), np.array([1.0, 2.0, 1.5]), support)
    weights = rng.normal(size=(20, 4))

    def loss():
        adversary.sampler_backward(
            X, np.arange(20), noise, lambda *at: basis.slope(weights, *at)
        )
        Y = support.fold(noise + 0.7 * adversary.sampler(np.hstack([X, noise])))
        return np.mean(adversary.log_ratios(X, Y) - (weights * basis(Y)).sum(1))

    assert gradient_error(loss, adversary.sampler.parameters) < 1e-5


def test_the_sampler_and_the_dual_reach_a_known_saddle_point(rng):
    # q0 = N(0, 1) and f = x y give N(x, 1), so nu = x y - x^2 / 2.
    adversary = Adversary(
        1, rng.normal(size=(9999, 1)), 1.0, Support.unbounded(1), [16], rng
    )
    X = np.array([[-1.0], [1.0]])
    for rate in np.linspace(0.02, 0.001, 100):
        adversary.follow(X, lambda rows, _: X[rows], rate)
    draws = adversary.draw(np.repeat(X, 2000, axis=0)).reshape(2, -1)
    np.testing.assert_allclose(draws.mean(1), [-1, 1], atol=0.2)
    np.testing.assert_allclose(draws.std(1), 1, atol=0.2)
    np.testing.assert_allclose(adversary.log_ratios(X, X), 0.5, atol=0.2)
