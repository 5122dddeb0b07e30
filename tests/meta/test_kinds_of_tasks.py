"""Meta-learners on weighted rows, counts, atoms, censored times and skewed y."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm, poisson

from skcde import MetaCDE, MetaNN, NeuralProcess, censored

TASK = np.repeat(np.arange(70), 40)
OLD = TASK < 50


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def tasks(rng, spread=0.7):
    """Return X, and a location that is linear in x about each task's own level."""
    x = rng.uniform(-1, 1, len(TASK))
    return np.c_[TASK, x], rng.normal(0, spread, 70)[TASK] + 0.5 * x


def fitted(kind, X, y, weights=None, max_iter=100, **options):
    model = kind(0, max_iter=max_iter, random_state=0, **options)
    return model.fit(X[OLD], y[OLD], None if weights is None else weights[OLD])


def on_new_tasks(model, X, y, answer, n_context=20, weights=None):
    """Return ``answer(distribution, row numbers)`` for the last rows of new tasks."""
    answers = []
    for rows in np.flatnonzero(~OLD).reshape(-1, 40):
        context, target = rows[:n_context], rows[20:]
        own = None if weights is None else weights[context]
        adapted = model.adapt(X[context, 1:], y[context], own)
        answers.append(answer(adapted.predict_distribution(X[target, 1:]), target))
    return np.concatenate(answers)


def regret(model, X, y, values, truth, **options):
    def losses(distribution, rows):
        return truth[rows] - distribution.logpdf(values[rows])

    return on_new_tasks(model, X, y, losses, **options).mean()


def test_the_score_rises_with_the_context_from_the_pooled_density(rng):
    X, location = tasks(rng, spread=1.0)
    y = rng.normal(location, 0.5)
    model, truth = fitted(MetaCDE, X, y), norm.logpdf(y, location, 0.5)
    regrets = [regret(model, X, y, y, truth, n_context=n) for n in (0, 1, 5, 20)]
    assert (np.diff(regrets) < 0).all()
    assert regrets[-1] < 0.07
    pooled = norm.logpdf(y, 0.5 * X[:, 1], np.sqrt(1.25))
    assert regrets[0] == pytest.approx((truth - pooled)[~OLD].mean(), abs=0.08)
    levels = on_new_tasks(model, X, y, lambda law, rows: law.cdf(y[rows]), 5)
    assert 0.85 < np.mean(np.abs(levels - 0.5) < 0.45) < 0.95
    far = model.adapt(X[:20, 1:], y[:20] + 10).predict(X[20:40, 1:])
    assert np.mean(far - location[20:40]) > 5


@pytest.mark.parametrize("kind", [MetaCDE, MetaNN, NeuralProcess])
def test_weights_undo_a_sampling_bias(kind, rng):
    X, location = tasks(rng, spread=0.3)
    is_above = rng.random(len(X)) < 0.2
    y = location + np.where(is_above, 1, -1) * np.abs(rng.normal(size=len(X)))
    weights = np.where(is_above, 4.1, 1)
    model = fitted(kind, X, y, weights)
    below = on_new_tasks(
        model, X, y, lambda law, rows: law.cdf(location[rows]), weights=weights
    )
    assert below.mean() == pytest.approx(0.5, abs=0.08)  # 0.8 without the weights


@pytest.mark.parametrize("kind", [MetaCDE, NeuralProcess])
def test_counts(kind, rng):
    X, location = tasks(rng)
    y = rng.poisson(np.exp(location))
    model = fitted(kind, X, y, max_iter=200, support=(0, np.inf), resolution=1)
    assert regret(model, X, y, y, poisson.logpmf(y, np.exp(location))) < 0.12


@pytest.mark.parametrize("kind", [MetaCDE, NeuralProcess])
def test_censored_times_give_the_law_of_the_true_ones(kind, rng):
    X, location = tasks(rng)
    y, ends = rng.normal(location, 0.6), rng.normal(0.3, 1, len(X))
    seen = censored(np.minimum(y, ends), np.where(y < ends, y, np.inf))
    model = fitted(kind, X, seen, max_iter=250)
    levels = on_new_tasks(model, X, seen, lambda law, rows: law.cdf(y[rows]))
    assert levels.mean() == pytest.approx(0.5, abs=0.05)  # 0.65 if taken as exact
    assert regret(model, X, seen, y, norm.logpdf(y, location, 0.6)) < 0.2
    assert np.isfinite(model.score(X[~OLD], seen[~OLD]))


@pytest.mark.parametrize("model", [MetaCDE(0, loss="nce"), MetaNN(0)], ids=repr)
def test_contrastive_losses_refuse_censoring(model, rng):
    X, y = tasks(rng)
    seen = censored(y, np.where(y < 0, y, np.inf))
    with pytest.raises(ValueError, match="censored"):
        model.fit(X, seen)
    with pytest.raises(ValueError, match="censored"):
        model.set_params(max_iter=1).fit(X, y).adapt(X[:, 1:], seen)


@pytest.mark.parametrize("spread", [0, 2])
def test_atoms_follow_a_task_as_far_as_tasks_differ(spread, rng):
    X, logits = tasks(rng, spread)
    is_zero = (rng.random(len(X)) < expit(logits)) | (spread > 0) & (TASK == 0)
    y = np.where(is_zero, 0, rng.lognormal(size=len(X)))
    model = fitted(MetaCDE, X, y, max_iter=10, support=(0, np.inf), atoms=[0])
    masses = on_new_tasks(
        model, X, y, lambda law, rows: law.pmf(0) - expit(logits[rows])
    )
    assert np.abs(masses).mean() < (0.1 if spread else 0.04)
    only_zeros = model.adapt(X[:20, 1:], np.zeros(20)).predict_distribution([[0.0]])
    assert only_zeros.pmf(0) == pytest.approx(0.95 if spread else 0.5, abs=0.1)
    assert np.isfinite(only_zeros.logpdf(1.0))
    assert (model.predict_distribution(X[:1]).pmf(0) > 0.9) == (spread > 0)


def test_a_y_that_spans_decades(rng):
    X, location = tasks(rng, spread=3)
    logs = rng.normal(location, 0.7)
    y, truth = np.exp(logs), norm.logpdf(logs, location, 0.7) - logs
    assert regret(fitted(MetaCDE, X, y, support=(0, np.inf)), X, y, y, truth) < 0.08


def test_one_wild_value_widens_no_interval(rng):
    X, location = tasks(rng)
    y = rng.normal(location, 0.3)
    y[3] = 999_999_999
    adapted = fitted(MetaCDE, X, y).adapt(X[40:60, 1:], y[40:60])
    assert np.diff(adapted.predict_distribution([[0.0]]).interval(0.9)) < 1.5
