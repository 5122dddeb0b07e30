"""What the estimators that tune bandwidths have in common."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
from estimators import data_for, each
from numpy.testing import assert_allclose
from oracles import derivative, stretched_grid
from scipy import stats

from skcde import KCEF, LSCDE, EpsilonKDE, KernelExpFamily, NystromKEF

CONDITIONAL = [KCEF, LSCDE, EpsilonKDE]
ALL = [*CONDITIONAL, KernelExpFamily, NystromKEF]


def small(cls):
    model = cls(random_state=0)
    has_centres = "n_components" in model.get_params()
    return model.set_params(n_components=60) if has_centres else model


@each(ALL)
def test_weights_undo_a_sampling_bias(cls):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 1)), rng.normal(0.6, 1, 400)
    weights = stats.norm.pdf(y) / stats.norm.pdf(y, 0.6)
    model = small(cls)
    if cls in CONDITIONAL:
        mean = model.fit(X, y, sample_weight=weights).predict(X).mean()
    else:
        mean = model.fit(y[:, None], sample_weight=weights).sample(4000, 0).mean()
    assert abs(mean) < 0.17


@each(CONDITIONAL)
def test_groups_give_intervals_that_cover_new_clusters(cls):
    rng = np.random.default_rng(0)
    groups = np.arange(200).repeat(8)
    X = rng.normal(size=(200, 2))[groups] + 0.01 * rng.normal(size=(1600, 2))
    y = X[:, 0] + rng.normal(size=200)[groups] + 0.1 * rng.normal(size=1600)
    model = small(cls).fit(X[:400], y[:400], groups=groups[:400])
    low, high = model.predict_distribution(X[400::8]).interval(0.9).T
    assert 0.8 < np.mean((low < y[400::8]) & (y[400::8] < high)) < 0.99


@each(ALL)
@pytest.mark.parametrize("n_rows", [3, 8, 20])
def test_few_rows_give_a_humble_density_even_at_a_missed_mode(cls, n_rows):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(100, 2))
    y = X[:, 0] + 0.3 * rng.normal(size=100)
    model = cls(random_state=0)
    model.fit(*data_for(model, X[:n_rows], y[:n_rows]))
    assert model.score(*data_for(model, X[n_rows:], y[n_rows:])) > -7
    assert model.log_density(*data_for(model, X, y + 12)).min() > -30


def test_a_joint_density_with_a_share_for_its_base_is_consistent():
    X = np.random.default_rng(0).normal(size=(30, 1))
    model, grid = KernelExpFamily(random_state=0).fit(X), stretched_grid(0, 1)
    assert_allclose(
        np.trapezoid(np.exp(model.log_density(grid[:, None])), grid), 1, 1e-4
    )
    expected = derivative(model.log_density, 3 * X, 0)
    assert_allclose(model.grad_log_density(3 * X)[:, 0], expected, atol=1e-5)


@each(CONDITIONAL)
def test_a_sentinel_in_y_leaves_the_other_rows_alone(cls):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (200, 2))
    y = X[:, 0] + rng.normal(0, 0.3, 200)
    y[7] = 999_999_999
    interval = small(cls).fit(X, y).predict_distribution([[0, 0]]).interval(0.9)
    assert 0.7 < np.diff(interval).item() < 1.8


@each([LSCDE, EpsilonKDE])
def test_a_far_row_does_not_decide_between_given_bandwidths(cls):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(200, 1))
    y = X[:, 0] + 0.5 * rng.normal(size=200)
    y[150] = 50
    fits = (cls(bandwidth=b, random_state=0).fit(X[:130], y[:130]) for b in (0.3, 1, 3))
    assert np.argmax([model.score(X[130:], y[130:]) for model in fits]) == 0


def test_a_fit_never_sets_a_filter_that_ignores_warnings(monkeypatch):
    """Another thread would see it, and could restore it for good."""
    callers, original = [], warnings.catch_warnings.__enter__

    def enter(self):
        callers.append(sys._getframe(1).f_globals["__name__"])
        return original(self)

    monkeypatch.setattr(warnings.catch_warnings, "__enter__", enter)
    KernelExpFamily(random_state=0).fit(np.random.default_rng(0).normal(size=(30, 2)))
    assert not [name for name in callers if name.startswith("skcde")]


def test_kernels_work_without_compilation():
    code = (
        "import numpy as np; from skcde._kernels import Kernel;"
        "print(Kernel('gaussian', np.ones(1))(np.eye(1), np.zeros((1, 1))).item())"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment)
    assert_allclose(float(printed), np.exp(-0.5))
