from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp
from scipy.stats import norm

from skcde._learners import MixtureHead, fit_networks
from skcde._learners._network import Inputs, Networks

HEAD = MixtureHead(2, 0.05, np.array([0.0, 1.0]), np.array([0.3, 0.5]))
# An exact value, a step, and censoring on each side.
LOW = np.array([[0.3, -0.5, 1.0, -np.inf]] * 2)
HIGH = np.array([[0.3, 0.5, np.inf, -1.0]] * 2)


def test_the_likelihood_is_a_density_or_an_intervals_probability():
    outputs = np.random.default_rng(0).normal(size=(2, len(HEAD.initial_bias), 4))
    log_weights, means, log_scales = HEAD(outputs)
    law, low, high = norm(means, np.exp(log_scales)), LOW[:, None], HIGH[:, None]
    each = np.where(low == high, law.pdf(low), law.cdf(high) - law.cdf(low))
    expected = np.log((np.exp(log_weights) * each).sum(1))
    assert_allclose(HEAD.log_likelihood(outputs, LOW, HIGH)[0], expected)


def plain_forward(nets, inputs, dropout):
    """The networks in double precision, with nothing compiled."""
    x = inputs.numeric[:, :, None]
    terms = np.concatenate([x, np.cos(nets.frequencies * x + nets.phases)], axis=2)
    embedded = (nets.embedding @ terms * nets.gates).reshape(2, -1, x.shape[-1])
    hidden = np.concatenate([embedded, inputs.binary * nets.binary_gates], axis=1)
    hidden = nets.first @ hidden + nets.first_bias
    hidden = nets.second @ (hidden * expit(hidden) * dropout[0]) + nets.second_bias
    return nets.last @ (hidden * expit(hidden) * dropout[1]) + nets.last_bias


def test_the_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    networks = Networks.initial(2, 3, 2, 5, HEAD.initial_bias, rng)
    inputs = Inputs(rng.normal(size=(2, 3, 4)), rng.normal(size=(2, 2, 4)))
    dropout = np.float32(1.25) * (rng.random((2, 2, 5, 4)) < 0.8)

    def total(**changed):
        outputs = plain_forward(replace(networks, **changed), inputs, dropout)
        return HEAD.log_likelihood(outputs, LOW, HIGH)[0].sum()

    outputs, tape = networks.forward(inputs, dropout)
    assert_allclose(outputs, plain_forward(networks, inputs, dropout), atol=1e-6)
    plain = plain_forward(networks, inputs, [1, 1])
    assert_allclose(networks.forward(inputs)[0], plain, atol=1e-6)
    slopes = HEAD.log_likelihood(outputs, LOW, HIGH)[1]
    gradient = networks.backward(inputs, tape, slopes)
    for name, value in vars(networks).items():
        step = rng.normal(0, 1e-6, value.shape)
        change = (total(**{name: value + step}) - total(**{name: value - step})) / 2
        assert change == pytest.approx((getattr(gradient, name) * step).sum(), rel=1e-5)


def test_a_narrow_step_has_its_probability():
    outputs = np.random.default_rng(0).normal(size=(2, len(HEAD.initial_bias), 4))
    log_weights, means, log_scales = HEAD(outputs)
    law, low = norm(means, np.exp(log_scales)), np.full((2, 4), 0.3)
    expected = np.log((np.exp(log_weights) * (law.cdf(0.31) - law.cdf(0.3))).sum(1))
    assert_allclose(
        HEAD.log_likelihood(outputs, low, low + 0.01)[0], expected, atol=1e-3
    )


def test_networks_learn_the_weighted_law_out_of_fold():
    rng = np.random.default_rng(0)
    X, is_junk = rng.normal(size=(600, 2)), rng.random(600) < 0.3
    truth = norm(np.abs(X[:, 0]) - 1, 0.2)
    y, weights = np.where(is_junk, 2, truth.rvs(random_state=0)), 1e-6 + ~is_junk
    labels = np.arange(600) % 3  # The last third is never held out.
    folds = [(np.flatnonzero(labels != j), np.flatnonzero(labels == j)) for j in (0, 1)]
    head = MixtureHead(2, 0.01, np.empty(0), np.empty(0))
    model = fit_networks(
        X, y, y, weights, folds * 2, head, width=16, n_steps=150, batch=64, seed=0
    )
    rows, (log_weights, means, log_scales) = model.out_of_fold(X, folds * 2)
    assert (rows == np.flatnonzero(labels < 2)).all()
    logs = logsumexp(
        log_weights + norm.logpdf(y[rows, None], means, np.exp(log_scales)), 1
    )
    # Ignoring the weights would alone cost -log(0.7) = 0.36 nats.
    assert abs((logs - truth.logpdf(y)[rows])[~is_junk[rows]].mean()) < 0.2
