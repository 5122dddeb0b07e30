import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import derivative, explicit_score_matching
from scipy.optimize import check_grad
from sklearn import config_context
from sklearn.preprocessing import scale

from skcde import KCEF, KernelExpFamily, NystromKEF
from skcde._linalg import NotConverged, RidgeByIteration
from skcde.exp_family._reweighting import Masses, ranking_loss

rng = np.random.default_rng(0)
Z = scale(rng.normal(size=(60, 2)) @ [[1, 0.6], [0, 1]])
POINTS = rng.normal(size=(15, 2))
FIXED = {"alpha": 0.01, "base_measure": "gaussian", "random_state": 0}


@pytest.mark.parametrize("solver", ["dense", "cg"])
def test_exact_fit_matches_an_explicit_feature_solve(solver):
    model = KernelExpFamily(bandwidth=[1.2, 1.7], solver=solver, **FIXED).fit(Z)
    f = explicit_score_matching(Z, [0, 1], [1.2, 1.7], 0.01)
    gap = model.log_density(POINTS) - f(POINTS) + (POINTS**2).sum(1) / 8
    assert np.ptp(gap) < 1e-8


def test_exact_kcef_matches_an_explicit_feature_solve():
    model = KCEF(bandwidth_x=1.2, bandwidth_y=1.7, n_components=None, **FIXED)
    model.fit(Z[:, :1], Z[:, 1])
    f = explicit_score_matching(Z, [1], [1.2, 1.7], 0.01)
    # Two values of y at the same x share a normaliser.
    other = POINTS * [1, -0.5]
    ours = [model.log_density(P[:, :1], P[:, 1]) for P in (POINTS, other)]
    theirs = [f(P) - P[:, 1] ** 2 / 8 for P in (POINTS, other)]
    assert_allclose(np.subtract(*ours), np.subtract(*theirs), atol=1e-8, rtol=0)


@pytest.mark.parametrize("kernel", ["gaussian", "rational_quadratic"])
@pytest.mark.parametrize("base_measure", ["gaussian", "student", "mixture"])
@pytest.mark.parametrize("cls", [KernelExpFamily, NystromKEF])
def test_gradient_matches_finite_differences(cls, base_measure, kernel):
    X = (Z + 4 * (Z[:, :1] > 0)) * [3, 0.5]
    parameters = FIXED | {"base_measure": base_measure, "kernel": kernel}
    model = cls(bandwidth=0.8, **parameters).fit(X)
    expected = [derivative(model.log_density, POINTS, j) for j in range(2)]
    assert_allclose(model.grad_log_density(POINTS).T, expected, atol=1e-5)


@pytest.mark.parametrize("dimensions", ["all", "random"])
def test_nystrom_approaches_the_exact_fit(dimensions):
    X = np.random.default_rng(1).normal(size=(300, 2))
    exact = KernelExpFamily(bandwidth=1, **FIXED).fit(X).grad_log_density(POINTS)
    fits = (
        NystromKEF(m, bandwidth=1, dimensions=dimensions, **FIXED) for m in (5, 30, 300)
    )
    errors = [np.abs(m.fit(X).grad_log_density(POINTS) - exact).mean() for m in fits]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 2e-3


@pytest.mark.parametrize(
    "support",
    [
        {},
        {"support": (0, 1)},
        {"support": (0, np.inf)},
        {"support": (0, 1), "periodic": True},
    ],
)
@pytest.mark.parametrize("n_columns", [1, 2])
def test_nystrom_kcef_approaches_the_exact_fit(support, n_columns):
    rng = np.random.default_rng(1)
    X, Y = rng.normal(size=(200, 1)), rng.beta(2, 3, (200, n_columns))
    shared = {"bandwidth_x": 2, "bandwidth_y": 1.2} | FIXED | support
    exact, few, many = (
        KCEF(n_components=m, **shared).fit(X, Y).log_density(X[:20], Y[:20])
        for m in (None, 3, 200)
    )
    assert np.abs(many - exact).mean() < min(3e-3, np.abs(few - exact).mean() / 5)


def test_blocks_of_rows_change_nothing():
    model = NystromKEF(10, bandwidth=1, **FIXED)
    whole = model.fit(Z).grad_log_density(POINTS)
    with config_context(working_memory=0.05):
        assert_allclose(model.fit(Z).grad_log_density(POINTS), whole, atol=1e-9)


@pytest.mark.parametrize("kernel", ["gaussian", "rational_quadratic"])
@pytest.mark.parametrize("alpha", [1e-2, 1e-6])
def test_conjugate_gradients_match_the_dense_solve(kernel, alpha):
    X = np.random.default_rng(1).normal(size=(150, 5))
    dense, iterated = (
        KernelExpFamily(bandwidth=3, alpha=alpha, kernel=kernel, solver=solver)
        .fit(X)
        .grad_log_density(X + 0.1)
        for solver in ("dense", "cg")
    )
    assert_allclose(iterated, dense, atol=1e-6 * np.abs(dense).max())


def test_an_iteration_that_stalls_is_never_returned(monkeypatch):
    A = np.diag(np.geomspace(1e-9, 1, 400))
    solver = RidgeByIteration(A.dot, lambda: (A[:, -2:], A[-2:, -2:].copy()), 1e-10, 5)
    with pytest.raises(NotConverged):
        solver.solve(np.ones(400), 1e-9)

    def stall(*arguments):
        raise NotConverged("It stalled.")

    monkeypatch.setattr(RidgeByIteration, "solve", stall)
    X = np.random.default_rng(1).normal(size=(130, 10))
    with pytest.raises(NotConverged, match="Raise alpha"):
        KernelExpFamily(bandwidth=3, solver="cg", **FIXED).fit(X)
    auto, dense = (
        KernelExpFamily(bandwidth=3, solver=solver, **FIXED).fit(X).grad_log_density(X)
        for solver in ("auto", "dense")
    )
    assert_allclose(auto, dense)


def test_ranking_loss_gradient():
    rng = np.random.default_rng(0)
    masses = [Masses(rng.normal(size=n), rng.normal(size=(n, 4))) for n in (9, 6)]
    tables = *masses, rng.uniform(size=9)
    parts = (lambda z, i=i: ranking_loss(z, *tables)[i] for i in (0, 1))
    assert check_grad(*parts, rng.normal(size=4)) < 1e-6
