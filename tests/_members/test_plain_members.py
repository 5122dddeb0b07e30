"""The plain members, against slow obvious versions and known densities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import sample_of
from scipy import stats

from skcde._members import densities_of, fit_cells, fit_marginal, fit_ridge
from skcde._members._cells import count_cells
from skcde._members._errors import convex_weights


def held_out_logs(fit, sample):
    law = densities_of(fit.held_out.mixtures, sample.support)
    return sample.rows.log_likelihoods(law)


@pytest.mark.parametrize("groups", [None, np.arange(300) // 3])
def test_a_cell_leaves_out_its_own_row_or_group(groups):
    rng = np.random.default_rng(0)
    raw = rng.integers(4, size=(300, 2)) * 1.0
    labels = 1 * (rng.random(300) < np.where(raw[:, 1] == 2, 0.9, 0.1))
    rows = sample_of(raw, labels, groups).rows
    counts, held_out, _ = count_cells(raw, labels, 2, rows)
    ((columns, _, _, prior),) = counts.depths
    assert columns == [1]
    for i in range(5):
        others = rows.units != rows.units[i]
        outer = (labels[others].sum() + 0.5) / (others.sum() + 1)
        cell = labels[others & (raw[:, 1] == raw[i, 1])]
        expected = (cell.sum() + prior * outer) / (len(cell) + prior)
        assert_allclose(held_out[i, 1], expected)
    assert_allclose(counts(np.array([[0, 2.0], [0, 2.5]]))[1], [1, 0], atol=0.02)


def test_cells_find_a_pure_interaction_and_nothing_in_noise():
    rng = np.random.default_rng(0)
    raw, noise = rng.integers(2, size=(400, 3)) * 1.0, rng.normal(size=400)
    sample = sample_of(raw, 6 * (raw.sum(1) % 2) + noise)
    logs = held_out_logs(fit_cells(sample, {}), sample)
    assert logs.mean() > stats.norm.logpdf(noise).mean() - 0.15
    assert fit_cells(sample_of(raw, noise), {}) is None


def test_the_marginal_and_the_ridge_are_near_a_skewed_truth_and_no_better():
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(800, 2)), stats.gamma(3)
    errors = truth.rvs(800, random_state=0)
    for fit, y in (fit_marginal, errors), (fit_ridge, errors + 5 * X[:, 0]):
        sample = sample_of(X, y)
        gap = np.mean(truth.logpdf(errors) - held_out_logs(fit(sample, {}), sample))
        assert -0.005 < gap < 0.05


def test_the_marginal_keeps_about_one_rows_chance_for_the_unseen():
    y = np.random.default_rng(0).uniform(size=200)
    sample = sample_of(y[:, None], y)
    mixtures = fit_marginal(sample, {}).model(sample.features, {}).mixtures
    beyond = 1 - densities_of(mixtures, sample.support).cdf(np.array([[1.2, 3.0]]))[0]
    assert 1e-4 < beyond[0] < 1 / 200 and beyond[1] > 1e-7


def test_locations_are_weighed_by_the_precision_of_their_errors():
    errors = np.random.RandomState(0).randn(5000, 3) * [1, 2, 50]
    assert_allclose(convex_weights(errors, np.ones(5000)), [0.8, 0.2, 0], atol=0.05)
