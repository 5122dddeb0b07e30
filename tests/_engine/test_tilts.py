"""The array functions behind the tilts, against slow or numerical versions."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime, nnls

from skcde._data import Responses
from skcde._engine._base_measure import fit_base_measure, fit_mixture
from skcde._engine._basis import Basis
from skcde._engine._descent import minimise
from skcde._engine._mesh import fitted_edges
from skcde._engine._scale import student_loss
from skcde._engine._tilt import Problem, Weights
from skcde._normal import truncated_normal
from skcde.distributions import Support

LINE = Support.unbounded(1)


@pytest.fixture
def rng():
    return np.random.RandomState(0)


def exact(y):
    return Responses(y, y, y, np.ones(len(y)))


def partly_known(z):
    """Return `z` with its rows exact, rounded and right-censored in turn."""
    kind, floor = np.arange(len(z)) % 3, np.floor(z)
    high = np.choose(kind, [z, floor + 1, np.inf])
    return Responses(z, np.where(kind, floor, z), high, 1 + np.arange(len(z)) % 2.0)


def test_base_measure_finds_a_small_far_mode(rng):
    z = np.append(rng.randn(950), 100 + 0.5 * rng.randn(50))
    base = fit_base_measure(exact(z), LINE)[0]
    assert base.density.cdf(np.array([[50.0]]))[0, 0] == pytest.approx(0.95, abs=0.003)
    assert np.exp(base(np.array([[0.0]])))[0] == pytest.approx(0.95 * 0.399, rel=0.1)


def test_the_mixture_of_censored_values_is_scipys_normal_fit(rng):
    z = rng.normal(1, 2, 400)
    rows = Responses(
        z.clip(max=1), z.clip(max=1), np.where(z < 1, z, np.inf), np.ones(400)
    )
    mixture = fit_mixture(rows, LINE)
    expected = stats.norm.fit(stats.CensoredData.right_censored(rows.low, z >= 1))
    assert_allclose(np.append(mixture.means, mixture.scales), expected, atol=0.06)


def test_truncated_normal_far_into_the_tails():
    low, high = np.array([[-np.inf, -1, 0.3, 30, -40], [0.5, 2, np.inf, np.inf, -39]])
    log_mass, *moments = truncated_normal(low, high)
    assert_allclose(moments, stats.truncnorm.stats(low, high), rtol=1e-5)
    assert_allclose(log_mass[2:4], stats.norm.logsf(low[2:4]))


def test_student_loss_is_the_likelihood_of_points_and_intervals(rng):
    rows, logs = partly_known(2 * rng.randn(30)), rng.randn(30)
    law, (values, slopes) = stats.t(5, scale=np.exp(logs)), student_loss(rows, logs)
    wide, masses = rows.low < rows.high, law.sf(rows.low) - law.sf(rows.high)
    assert_allclose(-values[wide], np.log(masses[wide]))
    assert np.ptp((values + law.logpdf(rows.y))[~wide]) < 1e-12
    assert_allclose(
        slopes, (student_loss(rows, logs + 1e-7)[0] - values) / 1e-7, atol=1e-5
    )


def test_descent_solves_non_negative_least_squares(rng):
    A, b = rng.randn(40, 10) / 6, rng.randn(40)

    def objective(x):
        return np.square(A @ x - b).sum() / 2, (A @ x - b) @ A

    assert_allclose(
        minimise(objective, np.ones(10), 10, 100, 1e-12), nnls(A, b)[0], atol=1e-4
    )


@pytest.fixture(params=[exact, partly_known])
def tilted(request, rng):
    rows = request.param(rng.gamma(3, size=40))
    basis = Basis.over(*fit_base_measure(rows, LINE))
    trees = basis.tree_tilts(rng.gamma(3, size=(40, 1, 10)))
    targets = basis(rows.y[:, None]) if rows.are_exact else basis.cell_shares(rows)[0]
    arrays = (
        basis.on_cells,
        basis.masses,
        rng.randn(40, 2),
        trees,
        rows.weights,
        targets,
    )
    return Problem(rows.are_exact, *arrays), basis, rows


def test_tilt_gradient(tilted, rng):
    problem = tilted[0]

    def loss(free):
        return problem.loss(Weights(free[2:].reshape(2, -1), free[:2]), 0.3)

    free = 0.3 * rng.rand(2 + 2 * problem.on_cells.shape[1])
    gradient = loss(free)[1]
    numerical = approx_fprime(free, lambda free: loss(free)[0], 1e-7)
    assert_allclose(np.append(gradient.a, gradient.W), numerical, atol=1e-4)


def test_the_fitted_likelihood_is_that_of_the_predicted_densities(tilted, rng):
    problem, basis, rows = tilted
    W = 0.3 * rng.randn(2, problem.on_cells.shape[1])
    gains = problem.gains(Weights(W, np.zeros(2)))[0]
    members = basis.family.members(problem.features @ W)
    if rows.are_exact:
        expected = members.logpdf(rows.y[:, None, None])[:, 0]
        assert_allclose(gains + basis.base(rows.y[:, None]), expected, atol=0.005)
    else:
        masses = np.diff(
            members.cdf(np.column_stack([rows.low, rows.high.clip(max=1e3)]))
        )
        fitted, wide = np.exp(gains) * basis.cell_shares(rows)[1], rows.low < rows.high
        assert_allclose(fitted[wide], masses[wide, 0], rtol=0.02)


def test_the_fitted_mesh_integrates_as_the_general_one_with_fewer_boxes(tilted, rng):
    basis = tilted[1]
    weights, y = rng.randn(20, basis.mixing.shape[1]), np.linspace(-5, 15, 50)[None]
    fitted = replace(basis, mesh_edges=fitted_edges(basis, weights[:10])).family
    expected = basis.family.members(weights).cdf(y)
    assert_allclose(fitted.members(weights).cdf(y), expected, atol=1e-4)
    assert len(fitted.nodes) < len(basis.family.nodes) / 1.5
