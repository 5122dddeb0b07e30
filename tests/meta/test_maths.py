"""The array functions against slow, obvious versions."""

import numpy as np
import pytest
from scipy.special import log_expit, logsumexp
from scipy.stats import kstest, norm

from skcde.distributions import Support
from skcde.meta._encoding import fit_encoding
from skcde.meta._episodes import Curriculum, Episode, Rows
from skcde.meta._losses import kde_fakes, nce_loss, ranking_loss
from skcde.meta._marginal import fit_marginal
from skcde.meta._scorers import ForwardEmbedding, TwoWayEmbedding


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
    a, b, c = scorer.settings(np.array([7.0]))[0][0, 2:]
    w = a * kernel_ridge(phi_c, psi_c, phi)  # The shared term starts at zero.
    explained = np.diag(kernel_ridge(psi_c, psi_c @ psi.T, psi))
    t = 1 / (1 + ((psi**2).sum(axis=1) - explained) / 0.3)
    misfit = ((phi[:, None] - kernel_ridge(psi_c, phi_c, psi)) ** 2).sum(axis=2)
    expected = (w + scorer.refine(w)) @ psi.T - b * t * misfit / 2 + c * np.log(t)
    np.testing.assert_allclose(scores, expected)


def test_nce_loss_with_ten_fakes_is_the_papers_logistic_loss(rng):
    true, fake = rng.normal(0, 3, (2, 3)), rng.normal(0, 3, (2, 3, 10))
    expected = -log_expit(true - np.log(10)) - log_expit(np.log(10) - fake).sum(axis=2)
    np.testing.assert_allclose(nce_loss(true, fake)[0], expected)


def test_ranking_loss_is_a_softmax_cross_entropy(rng):
    scores = rng.normal(0, 3, (2, 3, 9))
    expected = logsumexp(scores, axis=2) - np.log(9) - scores[..., 0]
    np.testing.assert_allclose(
        ranking_loss(scores[..., 0], scores[..., 1:])[0], expected
    )


def test_fakes_follow_the_kde_of_the_unmasked_rows(rng):
    Y = np.array([0.0, 1.0, 99.0, 3.0, 4.0, 99.0]).reshape(2, 1, 3, 1)
    episode = Episode(*(Rows(y, y, np.array([[1.0, 1, 0]])) for y in Y))
    fakes, log_density = kde_fakes(episode, np.array([np.inf]), 2000, rng)
    kde = norm([0, 1, 3, 4], np.std([0, 1, 3, 4]) * 4**-0.2)
    np.testing.assert_allclose(
        np.exp(log_density[0, 3:]), kde.pdf(fakes[0]).mean(axis=1)
    )
    assert kstest(kde.cdf(fakes[0]).mean(axis=1), "uniform").pvalue > 0.01


@pytest.mark.parametrize("period", [np.inf, 4.0])
def test_base_measure_draws_follow_its_density(rng, period):
    Y = 4 * rng.beta(1, 3, (400, 1))
    encoding = fit_encoding(Y, np.array([period]), 8, rng)
    base = fit_marginal(
        Y, encoding, Support(np.zeros(1), np.full(1, 4.0), np.zeros(1, bool))
    )
    grid = np.linspace(0, 4, 4001)
    cdf = np.cumsum(np.exp(base(grid[:, None])))
    draws = base.sample(20_000, rng)[:, 0] % period
    assert kstest(np.interp(draws, grid, cdf / cdf[-1]), "uniform").pvalue > 0.01


@pytest.mark.parametrize("sizes", [[50], [1, 2, 9, 300], [1, 2, 3, *range(5, 45)]])
def test_episodes_keep_context_targets_and_held_out_rows_apart(rng, sizes):
    task = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    row = np.arange(len(task), dtype=float)[:, None]
    curriculum = Curriculum(row, row, task, 20, rng)

    def rows_used(episode):
        used = []
        for Xc, _, in_context, Xt, _, in_target in zip(
            *episode[0], *episode[1], strict=True
        ):
            rows = np.r_[Xc[in_context > 0, 0], Xt[in_target > 0, 0]].astype(int)
            assert in_target.any()
            assert len(set(rows)) == len(rows)
            assert len(set(task[rows])) == 1
            used.extend(rows)
        return used

    trained = {row for _ in range(60) for row in rows_used(curriculum.draw())}
    for episode in curriculum.held_out:
        assert rows_used(episode)
        assert trained.isdisjoint(episode.target.X[episode.target.mask > 0, 0])
    assert len(trained) > 0.7 * len(task)
