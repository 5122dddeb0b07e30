"""The weights of a mixture, where the true ones are known."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime

from skcde._engine import Scores, fit_weights
from skcde._engine._weights import mixture_loss

PRIOR = np.full(3, 2.0)


def test_weights_are_recovered_and_few_rows_draw_them_together():
    rng = np.random.default_rng(0)
    y = rng.normal(6 * (rng.random(5000) < 0.2))
    logs, ones = stats.norm.logpdf(y[:, None], [0, 6, 50]), np.ones(5000)
    assert_allclose(fit_weights(Scores(logs), ones, PRIOR), [0.8, 0.2, 0], atol=0.015)
    assert fit_weights(Scores(logs[:6]), ones[:6], PRIOR).min() > 0.15
    assert_allclose(fit_weights(Scores(logs), 1 + 3.0 * (y > 3), PRIOR)[:2], 0.5, 0.06)


def test_a_member_is_judged_only_where_its_gate_is_open():
    y, is_open = np.random.default_rng(0).normal(size=1000), np.arange(1000) < 500
    logs = stats.norm.logpdf(y[:, None], 0, [3, 1])
    logs[~is_open, 1] = -100
    scores = Scores(logs, np.c_[np.ones(1000), is_open])
    assert fit_weights(scores, np.ones(1000), PRIOR[:2])[1] > 0.96


def test_a_sliver_that_costs_no_likelihood_is_kept_from_ruling_the_variance():
    y, scales = np.random.default_rng(0).normal(size=(500, 1)), np.array([1, 1.1, 1e3])
    scores = Scores(stats.norm.logpdf(y, 0, scales))
    moments = scores._replace(errors=-y + 0 * scales, variances=0 * y + scales**2)
    before, after = (fit_weights(s, np.ones(500), PRIOR) for s in (scores, moments))
    assert before @ scales**2 > 1000
    assert after @ scales**2 < 1.5


def test_the_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    logs, errors = rng.normal(size=(2, 20, 3))
    gates, variances = rng.random((2, 20, 3))
    data, logits = (Scores(logs, gates, errors, variances), rng.random(20)), logs[0]
    expected = approx_fprime(logits, lambda x: mixture_loss(x, *data)[0])
    assert_allclose(mixture_loss(logits, *data)[1], expected, atol=1e-5)
