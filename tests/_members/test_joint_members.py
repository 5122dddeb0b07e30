"""The members that only a y of several columns has."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from skcde._learners import fit_mixture_regression
from skcde._members import densities_of
from skcde._members._sparse_line import sparse_line
from skcde.distributions import Support


def test_a_mixture_regression_finds_two_crossing_lines():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (1500, 1))
    y = rng.normal(rng.choice([-1, 1], 1500) * X[:, 0], 0.02)
    model = fit_mixture_regression(X[:1000], y[:1000], np.ones(1000), 8, rng)
    law = densities_of(model(X[1000:]), Support.unbounded(1))
    truth = stats.norm.pdf(y[1000:, None], X[1000:] * [-1, 1], 0.02).mean(1)
    assert law.logpdf(y[1000:, None, None]).mean() > np.log(truth).mean() - 0.1


def test_a_sparse_line_drops_idle_columns_and_keeps_the_others_whole():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 30))
    y = 3 + X[:, :2] @ [1, -0.5] + rng.normal(size=500)
    line = sparse_line(X, y, np.ones(500))
    least_squares = np.linalg.lstsq(np.c_[X[:, :2], np.ones(500)], y)[0]
    assert_allclose([*line.slopes[:2], line.intercept], least_squares, atol=0.02)
    assert (np.abs(line.slopes[2:]) > 1e-3).sum() <= 3
