import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import explicit_score_matching
from scipy import stats
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

from skcde import KCEF, KernelExpFamily, NystromKEF
from skcde._kernels import Kernel
from skcde.distributions import Support
from skcde.exp_family._base_measure import gaussian_measure, gaussian_mixture
from skcde.exp_family._held_out import HeldOut, Nodes
from skcde.exp_family._paths import NystromPath, Validation
from skcde.exp_family._problem import Problem

POINTS = np.random.default_rng(1).normal(size=(15, 2))
FIXED = {"alpha": 0.01, "base_measure": "gaussian", "random_state": 0}


def repeated_rows():
    """Return distinct rows, their counts, and the repeats, which are standardised."""
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 4, 50)
    repeats = scale(rng.normal(size=(50, 2)).repeat(counts, axis=0))
    return repeats[np.cumsum(counts) - 1], counts, repeats


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (KernelExpFamily(solver="dense"), 1e-6),
        (KernelExpFamily(solver="cg"), 1e-6),
        (NystromKEF(), 0.05),
    ],
)
def test_a_whole_weight_repeats_the_row_in_the_objective(model, tolerance):
    Z, counts, repeats = repeated_rows()
    model.set_params(bandwidth=[1.2, 1.7], **FIXED).fit(Z, sample_weight=counts)
    f = explicit_score_matching(repeats, [0, 1], [1.2, 1.7], 0.01)
    gap = model.log_density(POINTS) - f(POINTS) + (POINTS**2).sum(1) / 8
    assert np.ptp(gap) < tolerance


@pytest.mark.filterwarnings("ignore:y looks discrete")
@pytest.mark.parametrize("is_weighted", [False, True])
def test_given_hyperparameters_make_kcef_the_papers_on_tied_y(is_weighted):
    Z, counts, _ = repeated_rows()
    counts = counts if is_weighted else np.ones_like(counts)
    repeats = scale(np.column_stack([Z[:, 0], Z[:, 1].round()]).repeat(counts, axis=0))
    Z = repeats[np.cumsum(counts) - 1]
    model = KCEF(bandwidth_x=1.2, bandwidth_y=1.7, n_components=None, **FIXED)
    model.fit(Z[:, :1], Z[:, 1], sample_weight=counts)
    f, other = explicit_score_matching(repeats, [1], [1.2, 1.7], 0.01), POINTS * [1, -1]
    ours = [model.log_density(P[:, :1], P[:, 1]) for P in (POINTS, other)]
    tolerance = 1e-6 if is_weighted else 1e-8  # Weights are held in single precision.
    assert_allclose(np.subtract(*ours), f(POINTS) - f(other), atol=tolerance, rtol=0)


@pytest.mark.parametrize(("kernel", "d"), [("gaussian", 1), ("rational_quadratic", 2)])
def test_slopes_match_finite_differences(kernel, d):
    rng = np.random.RandomState(0)
    X, weights = rng.normal(size=(60, 3)), rng.uniform(0.5, 2, 60)
    Y, bandwidths = X[:, :d] + rng.normal(size=(60, d)), np.full(3 + d, 1.5)
    kernels, base = [Kernel(kernel, bandwidths)] * 2, gaussian_measure(d)
    problem = Problem(X, Y, weights, *kernels, Support.unbounded(d), base)
    nodes, labels = Nodes.around(problem, base, False, rng), np.arange(60) % 3
    validation = Validation(
        problem,
        [np.flatnonzero(labels != k) for k in range(3)],
        [HeldOut(problem[labels == k], nodes) for k in range(3)],
    )

    def path(change):
        return NystromPath(validation, bandwidths * np.exp(change), 15, False)

    steps = 1e-4 * np.eye(3 + d)[:3]
    expected = [(path(h).score(0.01) - path(-h).score(0.01)) / 2e-4 for h in steps]
    assert_allclose(path(0).slopes(0.01), expected, atol=1e-4)


@pytest.mark.parametrize("shape", ["diag", "full"])
def test_the_mixture_is_scikit_learns_and_weights_move_it(shape):
    rng = np.random.default_rng(0)
    is_far = np.arange(200) < 100
    Z = 10 * rng.normal(size=(200, 3)) + 60 * is_far[:, None]
    options = {"reg_covar": 1.0, "init_params": "k-means++", "random_state": 0}
    theirs = GaussianMixture(3, covariance_type=shape, **options).fit(Z)
    ours = gaussian_mixture(Z, np.ones(200), 3, shape == "diag", 0)
    assert_allclose(ours.means, theirs.means_, atol=1e-9)
    weighted = gaussian_mixture(Z, 1.0 + 2 * is_far, 2, shape == "diag", 0)
    assert_allclose(np.sort(weighted.weights), [0.25, 0.75], atol=1e-3)


@pytest.mark.parametrize(("noise", "wild"), [(0.01, 0), (1e-4, 1e4), (0.1, 0)])
def test_nearly_collinear_columns_keep_their_mass_on_the_rows(noise, wild):
    a, b = np.random.default_rng(1).normal(size=(2, 700))
    X = np.column_stack([a, 2 * a + noise * b])
    X[0, 0] += wild
    model = NystromKEF(30, random_state=0).fit(X[:200])
    truth = (stats.norm.logpdf(a) + stats.norm.logpdf(b))[200:].mean() - np.log(noise)
    assert abs(model.score(X[200:]) - truth) < 0.2
    draws = model.sample(500, random_state=0)
    assert stats.kstest(draws[:, 0], "norm").statistic < 0.12
    assert stats.kstest(draws @ [-2, 1] / noise, "norm").statistic < 0.12
    step = np.array([0, 1e-4 * noise])
    rise = model.log_density(X[1:9] + step) - model.log_density(X[1:9] - step)
    assert_allclose(2 * model.grad_log_density(X[1:9]) @ step, rise, atol=1e-7)


def test_a_marginal_of_three_columns_keeps_narrow_modes_narrow():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(300, 1)), rng.normal(size=(300, 3))
    Y[:, 2] += rng.choice([0, 100], 300)
    model = KCEF(bandwidth_x=1, bandwidth_y=1, alpha=1e6, base_measure="mixture")
    joint = model.set_params(random_state=0).fit(X, Y).predict_distribution([[0.0]])
    draws, marginal = joint.sample(4000, random_state=0)[0, :, 2], joint.marginal(2)
    mass = (marginal.cdf(1) - marginal.cdf(-1)).item()
    assert abs(mass - np.mean(np.abs(draws) < 1)) < 0.03
