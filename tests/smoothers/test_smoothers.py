import numpy as np
import pytest
from estimators import noisy_sine
from numpy.testing import assert_allclose
from oracles import kernel
from scipy import stats
from sklearn.preprocessing import scale

from skcde import LSCDE, EpsilonKDE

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
