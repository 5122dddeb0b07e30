"""The array functions against slow, obvious versions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, log_expit, logsumexp
from scipy.stats import beta, kstest, multivariate_normal, norm

from skcde.distributions import BaseMeasure, GaussianMixtures, Support
from skcde.meta._atoms import logit_shifts
from skcde.meta._encoding import fit_encoding
from skcde.meta._episodes import Episode, EpisodeSampler, Rows, Tasks
from skcde.meta._marginal import fit_marginal
from skcde.meta._mixed_fit import best_mixed_model, fit_mixed_model
from skcde.meta._mixed_model import NormalScores
from skcde.meta._objectives import kde_negatives, nce_loss, ranking_loss
from skcde.meta._recalibrated import Recalibrated
from skcde.meta._scorers import ForwardEmbedding, TwoWayEmbedding
from skcde.meta._stacking import sharpening_coefficients, stacking_coefficients


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def scores_and_features(kind, rng):
    """Return s(x, y) on 5 x and 6 y given 7 context rows, and all their features."""
    scorer = kind((2, 3), [8], 4, 0.3, rng, np.float64)
    Xc, Yc, X, Y = (rng.normal(size=(1, *s)) for s in [(7, 2), (7, 3), (5, 2), (6, 3)])
    summary = scorer.summary(Xc, Yc, np.ones((1, 7)))[0]
    state = scorer.condition(summary, np.array([7.0]))[0]
    scores = scorer.weights(state, X)[0] @ scorer.basis(state, scorer.phi_y(Y))[0].mT
    phi_c, phi = (scorer.phi_x(each)[0, :, :4] for each in (Xc, X))
    return scorer, scores[0], phi_c, scorer.phi_y(Yc)[0], phi, scorer.phi_y(Y)[0]


def kernel_ridge(inputs, outputs, at):
    return at @ inputs.T @ np.linalg.solve(inputs @ inputs.T + 0.3 * np.eye(7), outputs)


def test_forward_score_is_the_papers_kernel_form(rng):
    _, scores, phi_c, psi_c, phi, psi = scores_and_features(ForwardEmbedding, rng)
    np.testing.assert_allclose(scores, kernel_ridge(phi_c, psi_c, phi) @ psi.T)


def test_two_way_score_is_its_formula(rng):
    scorer, scores, phi_c, psi_c, phi, psi = scores_and_features(TwoWayEmbedding, rng)
    a, b, c = scorer.hyperparameters(np.array([7.0]))[0][0, 2:]
    w = a * kernel_ridge(phi_c, psi_c, phi)  # The shared term starts at zero.
    explained = np.diag(kernel_ridge(psi_c, psi_c @ psi.T, psi))
    t = 1 / (1 + ((psi**2).sum(axis=1) - explained) / 0.3)
    misfit = ((phi[:, None] - kernel_ridge(psi_c, phi_c, psi)) ** 2).sum(axis=2)
    expected = (w + scorer.refine(w)) @ psi.T - b * t * misfit / 2 + c * np.log(t)
    np.testing.assert_allclose(scores, expected)


def test_nce_loss_with_ten_negatives_is_the_papers_logistic_loss(rng):
    true, negative = rng.normal(0, 3, (2, 3)), rng.normal(0, 3, (2, 3, 10))
    expected = -log_expit(true - np.log(10)) - log_expit(np.log(10) - negative).sum(
        axis=2
    )
    np.testing.assert_allclose(nce_loss(true, negative)[0], expected)


def test_ranking_loss_is_a_softmax_cross_entropy(rng):
    scores = rng.normal(0, 3, (2, 3, 9))
    expected = logsumexp(scores, axis=2) - np.log(9) - scores[..., 0]
    np.testing.assert_allclose(
        ranking_loss(scores[..., 0], scores[..., 1:])[0], expected
    )


def test_negatives_follow_the_kde_of_the_unmasked_rows(rng):
    Y = np.array([0.0, 1.0, 99.0, 3.0, 4.0, 99.0]).reshape(2, 1, 3, 1)
    episode = Episode(*(Rows(y, y, y, y, np.array([[1.0, 1, 0]])) for y in Y))
    negatives, log_density = kde_negatives(episode, np.array([np.inf]), 2000, rng)
    kde = norm([0, 1, 3, 4], np.std([0, 1, 3, 4]) * 4**-0.2)
    np.testing.assert_allclose(
        np.exp(log_density[0, 3:]), kde.pdf(negatives[0]).mean(axis=1)
    )
    assert kstest(kde.cdf(negatives[0]).mean(axis=1), "uniform").pvalue > 0.01


@pytest.mark.parametrize("period", [np.inf, 4.0])
def test_base_measure_draws_follow_its_density(rng, period):
    Y = 4 * rng.beta(1, 3, (400, 1))
    encoding = fit_encoding(Y, np.array([period]), 8, rng)
    support = Support(np.zeros(1), np.full(1, 4.0), np.isfinite([period]))
    base = fit_marginal(Rows(Y, Y, Y, Y, np.ones(400)), 10, encoding, support)
    grid = np.linspace(0, 4, 4001)
    cdf = np.cumsum(np.exp(base(grid[:, None])))
    draws = base.sample(20_000, rng)[:, 0] % period
    assert kstest(np.interp(draws, grid, cdf / cdf[-1]), "uniform").pvalue > 0.01


def sampler_of(task, groups, rng):
    row = np.arange(len(task), dtype=float)[:, None]
    rows = Rows(row, row, row, row, np.ones(len(task)))
    return EpisodeSampler(Tasks(rows, row, task, groups), 20, rng)


def rows_of(episode):
    """Yield the numbers of each task's context rows and of its targets."""
    for task in range(len(episode.context.X)):
        parts = episode.context.take(task), episode.target.take(task)
        yield [part.X[part.weights > 0, 0].astype(int) for part in parts]


@pytest.mark.parametrize("sizes", [[50], [1, 2, 9, 300], [1, 2, 3, *range(5, 45)]])
def test_episodes_keep_context_targets_and_held_out_rows_apart(rng, sizes):
    task = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    sampler = sampler_of(task, None, rng)
    trained = [pair for _ in range(60) for pair in rows_of(sampler.draw())]
    held_out = [pair for episode in sampler.held_out for pair in rows_of(episode)]
    for context, target in trained + held_out:
        assert len(target)
        assert len({*context, *target}) == len(context) + len(target)
        assert len(set(task[np.r_[context, target]])) == 1
    seen = {row for pair in trained for row in np.concatenate(pair)}
    assert seen.isdisjoint(np.concatenate([target for _, target in held_out]))
    assert len(seen) > 0.7 * len(task)


@pytest.mark.parametrize("n_tasks", [4, 40])
@pytest.mark.parametrize("kind", ["tasks", "of tasks", "within tasks", "across tasks"])
def test_episodes_keep_groups_whole(rng, n_tasks, kind):
    row = np.arange(40 * n_tasks)
    task, options = row // 40, {"tasks": 40, "of tasks": 80, "within tasks": 5}
    groups = row // options[kind] if kind in options else row % 8
    sampler = sampler_of(task, groups, rng)
    trained = [pair for _ in range(30) for pair in rows_of(sampler.draw())]
    seen = np.concatenate([rows for pair in trained for rows in pair])
    spared = [target for each in sampler.held_out for _, target in rows_of(each)]
    assert set(groups[seen]).isdisjoint(groups[np.concatenate(spared)])
    if kind in ("within tasks", "across tasks"):
        shared = [bool(set(groups[a]) & set(groups[b])) for a, b in trained]
        assert np.mean(shared) < 0.15  # Only if the context leaves no other group.


def test_the_loss_of_an_interval_is_its_probability_under_the_tilted_base(rng):
    # A standard normal base tilted by exp(y) is N(1, 1).
    negatives = norm.ppf((np.arange(4000) + 0.5) / 4000)[None, None]
    loss = ranking_loss(np.full((1, 1), 0.7), negatives, negatives > 0.5)[0]
    assert np.exp(-loss) * norm.sf(0.5) == pytest.approx(norm.sf(0.5, 1), rel=0.01)


def test_the_base_measure_sees_through_censoring(rng):
    y, ends = rng.normal(size=(2, 2000, 1))
    Y = np.minimum(y, ends)
    rows = Rows(Y, Y, Y, np.where(y < ends, y, np.inf), np.ones(2000))
    encoding = fit_encoding(Y, np.array([np.inf]), 20, rng)
    base = fit_marginal(rows, 100, encoding, Support.unbounded(1))
    points = np.array([[-1.0, 0, 1]])
    np.testing.assert_allclose(base.density.cdf(points), norm.cdf(points), atol=0.03)


def test_normal_scores_are_a_smooth_invertible_map_to_a_normal_law():
    means, line = np.array([[0.0], [1.0], [30.0]]), Support.unbounded(1)
    base = BaseMeasure.gaussians(np.r_[0.5, 0.3, 0.2], means, means / 10 + 0.3, line)
    warp, y = NormalScores.of(base), np.linspace(-9, 60, 500)[:, None]
    z = warp.standardise(y)
    np.testing.assert_allclose(warp.restore(z), y, atol=1e-8)
    np.testing.assert_allclose(norm.cdf(z.T), base.density.cdf(y.T), atol=0.05)
    exact = norm.ppf(base.density.cdf(warp.knots[None])[0])
    np.testing.assert_allclose(warp.standardise(warp.knots), exact, atol=1e-5)
    slopes = (warp.standardise(y + 1e-6) - warp.standardise(y - 1e-6))[:, 0] / 2e-6
    np.testing.assert_allclose(np.exp(warp.log_slope(y)), slopes, rtol=1e-4)


def as_tasks(X, Y, task):
    return Tasks(Rows(X, Y, Y, Y, np.ones(len(Y))), Y, task)


@pytest.mark.parametrize("grows", [False, True])
def test_the_mixed_model_finds_the_variances_and_conditions_as_a_gaussian(rng, grows):
    task, X = np.repeat(np.arange(200), 15), rng.integers(2, size=(3000, 1)) * 2.0 - 1
    sizes = np.exp(rng.normal(0, 0.5, 200))
    level, slope = rng.normal(0, [[0.8], [0.3]], (2, 200)) * sizes**grows
    noise = rng.normal(0, 0.4 * sizes[task, None])
    Y = level[task, None] + (0.5 + slope[task, None]) * X + noise
    identity = NormalScores(np.array([-1.0, 1]), np.array([-1.0, 1]))
    model = best_mixed_model(as_tasks(X, Y, task), identity)
    assert model.line_grows_with_noise == grows
    assert model.contextual is None
    noise = np.median(model.scales)
    found = [noise, *noise * np.sqrt(model.variances), model.beta[1]]
    np.testing.assert_allclose(found, [0.4, 0.8, 0.3, 0.5], rtol=0.15)

    model = replace(model, beta_covariance=np.zeros((2, 2)))

    def evidence(n):
        F = model.basis(X[:n])
        effects = (F * model.variances) @ F.T
        covariances = [
            c**2 * np.eye(n) + (c if grows else noise) ** 2 * effects
            for c in model.scales
        ]
        logs = [
            multivariate_normal.logpdf(Y[:n, 0], F @ model.beta, C) for C in covariances
        ]
        return logsumexp(model.log_prior + logs)

    moments = model.moments(X[:4], Y[:4], np.ones(4))
    prediction = model.predict(moments[None], X[None, 4:5])
    logs = model.densities(prediction, Support.unbounded(1)).logpdf(Y[None, 4:5])
    assert logs.item() == pytest.approx(evidence(5) - evidence(4))
    versions, before = np.c_[Y[:4], Y[:4] + 2], evidence(4)
    Y[:4] += 2
    change = np.diff(model.log_evidence(X[:4], versions, np.ones(4))).item()
    assert change == pytest.approx(evidence(4) - before)


def test_the_mixed_model_reads_a_tasks_level_from_its_mean_of_x(rng):
    task, centres = np.repeat(np.arange(200), 30), rng.normal(0, 0.5, 200)
    X = rng.normal(centres[task, None])
    Y = rng.normal(centres[task, None] + rng.normal(0, 0.1, 200)[task, None])
    model = fit_mixed_model(as_tasks(X, Y, task), None, False)[0]
    # With no context, x alone tells a fifth of the centre: 0.25 / (0.25 + 1).
    none, at = model.moments(X[:1], Y[:1], np.zeros(1)), np.array([[[-1.0], [1.0]]])
    means = model.predict(none[None], at).means[0, :, 0]
    assert np.diff(means).item() / 2 == pytest.approx(0.2, abs=0.04)


def test_the_mixed_model_learns_the_shape_in_which_tasks_differ(rng):
    task, X = np.repeat(np.arange(60), 30), rng.uniform(-2, 2, (1800, 1))
    Y = rng.normal(rng.normal(0, 1, 60)[task, None] * np.cos(2 * X), 0.05)
    model = fit_mixed_model(as_tasks(X, Y, task), None, False)[0]
    # One row at a crest gives the next trough, which no smoothness would.
    moments = model.moments(np.zeros((1, 1)), np.ones((1, 1)), np.ones(1))
    prediction = model.predict(moments[None], np.full((1, 1, 1), np.pi / 2))
    assert model.densities(prediction, Support.unbounded(1)).moments()[0] < -0.8


def test_logit_shifts_are_the_mode_of_their_posterior():
    counts = np.array([[[1.0, 0]] * 9 + [[0, 1.0]]])
    (shift,), _ = logit_shifts(np.zeros((1, 10, 2)), counts, 2.0)
    gaps = np.linspace(-5, 5, 10_001)  # The difference of two shifts has variance 4.
    logs = 9 * log_expit(gaps) + log_expit(-gaps) - gaps**2 / 8
    assert shift[0] - shift[1] == pytest.approx(gaps[logs.argmax()], abs=1e-3)


def test_stacking_recovers_the_share_of_a_mixture(rng):
    y = rng.normal(4 * (rng.random(4000) < 0.8))
    gains = norm.logpdf(y, 4) - norm.logpdf(y)
    logit = stacking_coefficients(gains, np.full(4000, 10), np.ones(4000))[0]
    assert expit(logit) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("a", [-0.8, 0.9])
def test_recalibration_mixes_in_the_median_of_three_draws(a, rng):
    one = np.ones((1, 1, 1))
    law = Recalibrated(GaussianMixtures(one[0], 0 * one, one, Support.unbounded(1)), a)
    y = np.linspace(-6, 5, 12)[None]
    u = norm.cdf(y)
    cdf = (1 - a) * u + a * beta.cdf(u, 2, 2)
    pdf = norm.pdf(y) * (1 - a + a * beta.pdf(u, 2, 2))
    np.testing.assert_allclose(law.cdf(y), cdf)
    np.testing.assert_allclose(np.exp(law.logpdf(y[..., None])), pdf)
    masses = np.exp(law.log_mass(y[:, :-1], y[:, 1:]))
    np.testing.assert_allclose(masses, np.diff(cdf), rtol=1e-6)
    np.testing.assert_allclose(law.quantile(cdf), y, atol=1e-6)
    variance = 1 - a * np.sqrt(3) / np.pi  # The median's is 1 - sqrt(3) / pi.
    assert law.moments()[1].item() == pytest.approx(variance)
    assert law.draw(rng.random((1, 9000, 2))).var() == pytest.approx(variance, rel=0.05)


def test_recalibrated_moments_see_spikes_and_tails_whatever_the_other_rows():
    logs = np.log([[0.6, 0.399, 0.001], [0.1, 0.1, 0.8]])
    means = np.array([[-2.0, 1, 0], [0, 0, 0]])[..., None]
    scales = np.array([[1e-3, 0.5, 30], [1, 1, 1]])[..., None]

    def law(rows):
        parts = logs[rows], means[rows], scales[rows], Support.unbounded(1)
        return Recalibrated(GaussianMixtures(*parts), 0.7)

    alone = law([0])
    edges = -2 + 1e-3 * np.sinh(np.linspace(-13, 13, 100_001))
    masses, y = np.diff(alone.cdf(edges[None])[0]), edges[1:] / 2 + edges[:-1] / 2
    expected = masses @ y, masses @ (y - masses @ y) ** 2
    np.testing.assert_allclose(np.ravel(alone.moments()), expected, rtol=1e-4)
    for row in 0, 1:
        together = np.array(law([0, 1]).moments())[:, [row]]
        np.testing.assert_allclose(together, law([row]).moments(), atol=1e-12)


def test_sharpening_recovers_the_share_of_medians(rng):
    u = np.where(rng.random(9000) < 0.6, rng.beta(2, 2, 9000), rng.random(9000))
    for levels in np.c_[u, u], (np.floor(4 * u)[:, None] + [0, 1]) / 4:
        found = sharpening_coefficients(levels, np.full(9000, 10), np.ones(9000))[0]
        assert np.tanh(found) == pytest.approx(0.6, abs=0.05)
