from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from skcde._learners import fit_processes
from skcde._learners._learned_kernel import LearnedKernel, kernel_loss
from skcde._learners._rank_basis import RankBasis
from skcde._linalg import inverse_and_log_det


def problem(n=25):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=(n, 2)), rng.random(n) < 0.3])
    shapes = (3, 12), (3, 3), (3, 2), (4,), (3,), (2,)
    arrays = (rng.normal(0, 0.4, shape) for shape in shapes)
    kernel = LearnedKernel(*arrays, curved=np.arange(2))
    terms = RankBasis.of(X, np.ones(n))(X)
    return kernel, (
        terms,
        rng.normal(size=(n, 2)),
        rng.uniform(0.5, 2, n),
        np.arange(n) % 4,
    )


def folds_of(labels):
    return [
        (np.flatnonzero(labels != j), np.flatnonzero(labels == j)) for j in range(3)
    ]


def test_the_evidence_is_that_of_a_normal_law():
    kernel, (terms, Y, factors, groups) = problem()
    rows = kernel.embed(terms)
    K = kernel.add_noise(kernel(rows, rows), kernel.noise(rows) * factors, groups)
    expected = -multivariate_normal(cov=K).logpdf(Y.T).mean() - 12.5 * np.log(2 * np.pi)
    assert kernel_loss(kernel, terms, Y, factors, groups).value == pytest.approx(
        expected
    )


def test_the_local_loss_is_that_of_each_row_given_the_others():
    kernel, (terms, Y, factors, _) = problem()
    rows = kernel.embed(terms)
    K = kernel.add_noise(kernel(rows, rows), kernel.noise(rows) * factors, None)
    whole, expected = multivariate_normal(cov=K).logpdf(Y.T), -12.5 * np.log(2 * np.pi)
    for others in ~np.eye(25, dtype=bool):
        rest = multivariate_normal(cov=K[np.ix_(others, others)]).logpdf(Y[others].T)
        expected -= np.mean(whole - rest)
    assert kernel_loss(kernel, terms, Y, factors, None, 1).value == pytest.approx(
        expected
    )


@pytest.mark.parametrize("local_share", [0, 0.6])
def test_the_gradient_matches_finite_differences(local_share):
    kernel, arguments = problem()
    arguments = *arguments, local_share
    gradient = kernel_loss(kernel, *arguments).gradient
    for name, value in zip(vars(kernel), kernel.parameters, strict=False):
        for step in 1e-5 * np.eye(value.size).reshape(-1, *value.shape):
            up, down = (
                kernel_loss(replace(kernel, **{name: moved}), *arguments).value
                for moved in (value + step, value - step)
            )
            assert (up - down) / 2 == pytest.approx(
                (getattr(gradient, name) * step).sum(), abs=1e-10
            )


def test_a_singular_covariance_is_still_inverted():
    inverse, log_det = inverse_and_log_det(np.ones((5, 5), np.float32))
    assert np.isfinite(inverse).all() and log_det < -20


def test_leaving_a_row_out_equals_solving_without_it():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 2))
    Y = np.sin(2 * X[:, :1]) + rng.normal(0, 0.2, (40, 1))
    folds = folds_of(np.arange(40) % 3)
    model, held_out = fit_processes(
        X, Y, np.ones(40), None, folds, independent=True, rank=2, n_steps=10, seed=0
    )
    process = model.processes[0]  # Row 0 is in its fold.
    rows = process.kernel.embed(model.basis(X))
    K = process.kernel(rows, rows) + np.diag(process.noise)
    mean = model.center + K[0, 1:] @ np.linalg.solve(K[1:, 1:], Y[1:] - model.center)
    assert_allclose(held_out[0, 0], mean, atol=2e-3)


def test_out_of_fold_errors_are_not_flattered_by_many_columns():
    rng = np.random.default_rng(0)
    X, Y = (rng.random((150, 120)) < 0.3).astype(float), rng.normal(size=(150, 1))
    folds = folds_of(np.arange(150) % 3)
    _, held_out = fit_processes(
        X, Y, np.ones(150), None, folds, independent=True, rank=8, n_steps=40, seed=0
    )
    assert np.std(held_out[:, :1] - Y) > 0.95 * Y.std()


def test_a_held_out_group_is_not_predicted_from_itself():
    rng = np.random.default_rng(0)
    groups = np.arange(120) % 24
    X, Y = rng.normal(size=(24, 3))[groups], rng.normal(size=(24, 1))[groups]
    folds = folds_of(groups % 4)  # Some rows are never held out.
    _, held_out = fit_processes(
        X, Y, np.ones(120), groups, folds, independent=False, rank=0, n_steps=20, seed=0
    )
    assert (np.isnan(held_out[:, 0]) == (groups % 4 == 3)).all()
    assert np.nanstd(held_out[:, :1] - Y) > 0.7 * Y.std()


@pytest.mark.parametrize("independent", [True, False])
def test_the_compiled_means_are_those_of_the_plain_kernel(independent):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(300, 5)), rng.normal(0, 2, (50, 5))
    Y = np.sin(2 * X[:, :2]) + X[:, 2:4] + rng.normal(0, 0.1, (300, 2))
    data = X, Y, np.ones(300), None, folds_of(np.arange(300) % 2)
    options = {"independent": independent, "rank": 2, "n_steps": 10, "seed": 0}
    plain, plain_held_out = fit_processes(*data, **options)
    quick, held_out = fit_processes(*data, **options, has_variance=False)
    assert_allclose(quick(new)[:, :2], plain(new)[:, :2], atol=2e-3)
    assert_allclose(held_out[:, :2], plain_held_out[:, :2], atol=2e-3)
    if independent:  # The nearest row tells most of what the variance depends on.
        assert np.corrcoef(held_out[:, 2], plain_held_out[:, 2])[0, 1] > 0.8
        assert np.mean(held_out - plain_held_out, 0)[2] == pytest.approx(0, abs=0.05)
    assert_allclose(quick(new[7:8]), quick(new)[7:8], atol=1e-12)
