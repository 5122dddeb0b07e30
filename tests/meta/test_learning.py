"""Trained meta-learners against known densities."""

import numpy as np
import pytest
from scipy.stats import norm

from skcde import MetaCDE, MetaNN, NeuralProcess
from skcde.datasets import make_cosine_tasks


def test_default_comes_near_the_true_density_of_new_cosine_tasks():
    X, y, truth = make_cosine_tasks(220, random_state=0)
    old = X[:, 0] < 200
    meta = MetaCDE(0, n_context=50, support=(0, 1), max_iter=150, random_state=0)
    score = meta.fit(X[old], y[old]).score(X[~old], y[~old])
    assert score == pytest.approx(truth.log_density(X[~old], y[~old]).mean(), abs=0.2)
    assert meta.loss_curve_[-1] < meta.loss_curve_[0]
    assert len(meta.validation_curve_) == len(meta.loss_curve_)


@pytest.mark.parametrize(
    "meta",
    [
        MetaCDE(loss="nce", max_iter=100),
        MetaCDE(embedding="forward", loss="nce", max_iter=120),
        MetaCDE(embedding="forward", alpha=1.0, max_iter=120),
        MetaNN(max_iter=120),
        NeuralProcess(max_iter=250),
    ],
    ids=repr,
)
def test_the_context_tells_the_sign_of_a_slope(meta):
    rng = np.random.default_rng(0)
    task, x = np.repeat(np.arange(70), 40), rng.uniform(-2, 2, 2800)
    y = rng.normal((-1) ** task * x, 0.4)
    X, old = np.column_stack([task, x]), task < 60
    meta.set_params(task_column=0, random_state=0).fit(X[old], y[old])
    # Ignoring the context costs 0.55 nats.
    assert meta.score(X[~old], y[~old]) > -norm(0, 0.4).entropy() - 0.25


def test_two_columns_of_which_one_is_an_angle_on_the_seam():
    rng = np.random.default_rng(0)
    task, x = np.repeat(np.arange(40), 30), rng.normal(size=1200)
    Y = np.column_stack([rng.normal(x, 0.5), rng.normal(180, 25, 1200) % 360 - 360])
    support = [(-np.inf, np.inf), (-180, 180)]
    meta = MetaCDE(
        0, support=support, periodic=[False, True], max_iter=80, random_state=0
    )
    meta.fit(np.column_stack([task, x]), Y)
    dist = meta.adapt(x[:20, None], Y[:20]).predict_distribution([[1.0]])
    axes = np.arange(-12, 12, 0.1), np.arange(-180, 180, 4)
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    assert dist.pdf_grid(grid).sum() * 0.4 == pytest.approx(1, abs=2e-3)
    assert dist.pdf([[1, 190]]) == pytest.approx(dist.pdf([[1, -170]]))
    assert np.abs(dist.mean()[0]) == pytest.approx([1, 180], rel=0.05, abs=0.3)


def test_training_on_noise_stops_early_and_shows_progress(capsys):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.repeat(np.arange(12), 10), rng.normal(size=120)])
    meta = MetaCDE(0, max_iter=400, random_state=0, verbose=True)
    assert meta.fit(X, rng.normal(size=120)).n_iter_ < 400
    assert "Training" in capsys.readouterr().err
