import tracemalloc

import numpy as np
import pytest
from estimators import noisy_sine
from numpy.testing import assert_allclose
from oracles import kernel
from scipy import stats
from sklearn import config_context
from sklearn.preprocessing import scale

from skcde import LSCDE, EpsilonKDE
from skcde._data import partition
from skcde.base import Background
from skcde.distributions import Support
from skcde.smoothers._lscde import RatioPath, RatioValidation

X, y = map(scale, noisy_sine(50))
X_NEW, Y_NEW = noisy_sine(10, seed=1)


@pytest.mark.parametrize("bounded", [False, True])
def test_lscde_matches_least_squares_on_a_grid(bounded):
    low, high = (y.min(), y.max()) if bounded else (-12, 12)
    grid = low + (high - low) * (np.arange(3000) + 0.5) / 3000

    def of_y(values):
        images = [y, 2 * low - y, 2 * high - y]
        return sum(kernel("gaussian", 0.4, values[:, None], v[:, None]) for v in images)

    Kx, Ky, step = kernel("gaussian", 0.8, X, X), of_y(grid), grid[1] - grid[0]
    H = (Kx.T @ Kx / 50) * (Ky.T @ Ky * step)
    weights = np.linalg.solve(H + 0.05 * np.eye(50), (Kx * of_y(y)).mean(0))
    assert (weights < 0).any()
    table = kernel("gaussian", 0.8, X_NEW, X) * weights.clip(0) @ Ky.T
    model = LSCDE(
        bandwidth=[0.8, 0.8, 0.4], alpha=0.05, support=(low, high) if bounded else None
    )
    density = model.fit(X, y).predict_distribution(X_NEW).pdf_grid(grid)
    assert_allclose(density, table / table.sum(1, keepdims=True) / step, atol=1e-8)


@pytest.mark.parametrize(("minimum", "expected"), [("auto", 1), (7, 7), (99, 50)])
def test_epsilon_kde_matches_a_loop(minimum, expected):
    model = EpsilonKDE(epsilon=0.5, bandwidth=0.3, min_neighbors=minimum).fit(X, y)
    for x, value in zip(np.vstack([X_NEW[1:], [50, 50]]), Y_NEW, strict=True):
        distances = np.linalg.norm(X - x, axis=1)
        near = distances <= max(0.5, np.sort(distances)[expected - 1])
        density = stats.norm.pdf(value, y[near], 0.3).mean()
        assert_allclose(model.log_density([x], [value]), np.log(density))


@pytest.mark.parametrize("cls", [LSCDE, EpsilonKDE])
def test_tuning_comes_close_to_the_true_density(cls):
    model = cls(random_state=0).fit(*noisy_sine(300))
    assert model.score(*noisy_sine(1000, seed=1)) > -stats.norm.entropy(0, 0.4) - 0.25


def test_weights_enter_the_smoothers_as_repeats():
    counts = 1 + np.arange(50) % 3
    A, b = scale(X.repeat(counts, axis=0)), scale(y.repeat(counts))
    U, v = A[np.cumsum(counts) - 1], b[np.cumsum(counts) - 1]
    Kx, Ky = (
        kernel("gaussian", 0.8, A, U),
        kernel("gaussian", 0.8, b[:, None], v[:, None]),
    )
    overlaps = (
        np.sqrt(np.pi) * 0.8 * kernel("gaussian", 0.8 * 2**0.5, *[v[:, None]] * 2)
    )
    H, h = Kx.T @ Kx / len(A) * overlaps, (Kx * Ky).mean(0)
    masses = kernel("gaussian", 0.8, X_NEW, U) * np.linalg.solve(
        H + 0.05 * np.eye(50), h
    ).clip(0)
    in_ball = np.linalg.norm(X_NEW[:, None] - U, axis=2) <= 2.5
    for model, shares in [
        (LSCDE(bandwidth=0.8, alpha=0.05), masses),
        (EpsilonKDE(epsilon=2.5, bandwidth=0.8), in_ball * counts),
    ]:
        densities = np.average(stats.norm.pdf(Y_NEW[:, None], v, 0.8), 1, shares)
        logs = model.fit(U, v, sample_weight=counts).log_density(X_NEW, Y_NEW)
        assert_allclose(logs, np.log(densities), atol=1e-6)


def test_lscde_slopes_match_finite_differences():
    weights, rng = np.linspace(0.5, 1.5, 50), np.random.RandomState(0)
    background = Background.of(y[:, None], weights, Support.unbounded(1))
    folds = partition(50, None, 3, rng)
    validation = RatioValidation(X, y[:, None], weights, folds, 20, background)

    def path(change):
        return RatioPath(validation, np.array([0.8, 1.0, 0.6]) * np.exp(change))

    steps = 1e-5 * np.eye(3)[:2]
    expected = [(path(h).score(0.01) - path(-h).score(0.01)) / 2e-5 for h in steps]
    assert_allclose(path(0).slopes(0.01), expected, atol=2e-3)


def test_balls_in_many_columns_match_a_loop():
    A = scale(np.random.default_rng(0).normal(size=(50, 9)))
    model = EpsilonKDE(epsilon=3, bandwidth=0.3, min_neighbors=4).fit(A, y)
    distances = np.linalg.norm(1.3 * A[:, None] - A, axis=2)
    near = distances <= np.maximum(3, np.sort(distances)[:, 3:4])
    assert_allclose(model.predict(1.3 * A), near @ y / near.sum(1), atol=1e-9)


def test_huge_balls_stay_within_blocks_and_change_no_answer():
    rng = np.random.default_rng(0)
    A, T = rng.normal(size=(3000, 1)), rng.normal(size=(300, 1))
    T[::3] = 1e12  # Every training row is as near to these as any other.
    model = EpsilonKDE(epsilon=0.005, bandwidth=0.3).fit(A, A[:, 0])
    model.predict(T[:2])
    with config_context(working_memory=16):
        tracemalloc.start()
        means = model.predict(T)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        some = model.predict_distribution(T[:40])
        answers = some.logpdf(0.3), some.cdf(0.3), some.median(), some.mode()
    assert peak < 6e6
    alone = [model.predict_distribution(T[[i]]) for i in range(4)]
    assert_allclose(means[:4], [d.mean().item() for d in alone])
    expected = [[d.logpdf(0.3), d.cdf(0.3), d.median(), d.mode()] for d in alone]
    assert_allclose(np.transpose(answers)[:4], np.squeeze(expected), atol=1e-4)


def test_balls_that_are_built_in_blocks_can_be_mixed():
    X, y = noisy_sine(300)
    model = EpsilonKDE(epsilon=0.5, bandwidth=0.3).fit(X, y)
    dist = model.predict_distribution([[np.nan, 0.0]])  # A mixture over the gap.
    with config_context(working_memory=0.01):
        median = dist.median()
    assert_allclose(dist.cdf(median), 0.5, atol=1e-9)


def test_groups_are_ignored_if_only_one_has_rows_beside_the_atoms():
    X, y = noisy_sine(60)
    groups = np.arange(60) // 20
    y = y * (groups == 0)
    model = EpsilonKDE(atoms=[0], random_state=0).fit(X, y, groups=groups)
    logs = model.log_density(X, y)
    assert np.isfinite(logs).all()
    assert_allclose(
        logs, EpsilonKDE(atoms=[0], random_state=0).fit(X, y).log_density(X, y)
    )
