import numpy as np
import pandas as pd
import pytest
import scoringrules
from pytest import approx
from scipy.stats import kstest

from skcde import EpsilonKDE, compare, metrics

CLAIMS = {"resolution": [1, None], "atoms": [None, [0]], "support": (0, np.inf)}


def kde(**kind):
    return EpsilonKDE(epsilon=1.0, bandwidth=0.3, **kind)


def claims(n, rate=0.7):
    rng = np.random.default_rng(0)
    count = rng.poisson(rate, n)
    return np.zeros((n, 1)), pd.DataFrame({"n": count, "amount": rng.gamma(3 * count)})


def oracle(y, draws):
    """Return the score of many draws, from those of independent batches."""
    batches = draws.reshape(-1, 20, draws.shape[-1])
    Y = np.tile(y, (len(batches), 1))
    return scoringrules.es_ensemble(
        Y, batches, estimator="fair", backend="numpy"
    ).mean()


@pytest.mark.parametrize("d, n_modes", [(2, 1), (2, 3), (5, 2)])
def test_energy_score_of_mixtures(rows, d, n_modes):
    rng = np.random.default_rng(0)
    means = rng.normal(0, 3, (n_modes, d))
    dist, y = rows(1, means, np.ones(d)), means[0] + 1
    draws = rng.choice(means, 100_000) + rng.normal(size=(100_000, d))
    score = metrics.energy_score([y], dist)
    assert score == approx(oracle(y, draws), rel=0.01)
    assert score == metrics.energy_score([y], dist)


def test_energy_score_of_one_column_is_the_crps(rows):
    dist, y, weights = rows(2, [0, 3], 1), [0.5, 4], {"sample_weight": [1, 3]}
    assert metrics.energy_score(y, dist, **weights) == metrics.crps(y, dist, **weights)


@pytest.mark.parametrize("unit", [1e-140, 1, 1e140])
def test_energy_score_takes_weights_and_any_units(rows, unit):
    dist = rows(2, [[0, 0]], np.full(2, unit))
    score = metrics.energy_score([[0, 0], [unit, 0]], dist, sample_weight=[1, 0])
    assert score / unit == approx(np.sqrt(np.pi / 2) - np.sqrt(np.pi) / 2, rel=0.005)


def test_energy_score_goes_the_short_way_round(rows):
    angle = {"support": [(0, 360), (-np.inf, np.inf)], "periodic": [True, False]}
    scale = np.full(2, 10.0)
    at_seam = metrics.energy_score([[-365, 3]], rows(1, [[2, 0]], scale, **angle))
    assert at_seam == approx(
        metrics.energy_score([[-5, 3]], rows(1, [[2, 0]], scale)), rel=0.005
    )


def test_energy_score_of_a_count_and_its_amount():
    X, Y = claims(300)
    dist = kde(**CLAIMS).fit(X, Y).predict_distribution(X[:1])
    expected = oracle([1, 4], dist.sample(20_000, 0)[0])
    assert metrics.energy_score([[1, 4]], dist) == approx(expected, rel=0.02)


@pytest.mark.parametrize("is_discrete", [True, False])
def test_hpd_values_are_uniform_despite_ties(is_discrete):
    X, Y = claims(300)
    model = (
        kde(resolution=1).fit(X, Y.round()) if is_discrete else kde(**CLAIMS).fit(X, Y)
    )
    dist = model.predict_distribution(X[:200])
    values = metrics.hpd_values(dist[0].sample(200, 0)[0], dist)
    assert kstest(values, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    "name, error",
    [
        ("log_likelihood", None),
        ("neg_energy_score", None),
        ("neg_cde_loss", None),
        ("neg_crps", "energy_score"),
        ("neg_score_matching_loss", "steps or atoms"),
        ("neg_coverage_error", "marginal"),
        ("neg_interval_width", "marginal"),
    ],
)
def test_scorers_answer_or_refuse_a_count_and_its_amount(name, error):
    X, Y = claims(100)
    arguments = kde(**CLAIMS).fit(X, Y), X[:3], Y[:3]
    if error is None:
        assert np.isfinite(metrics.get_scorer(name)(*arguments))
    else:
        with pytest.raises(ValueError, match=error):
            metrics.get_scorer(name)(*arguments)


@pytest.mark.filterwarnings("ignore:.*looks discrete")
def test_compare_reports_the_energy_score_for_several_columns():
    (X, Y), options = claims(40), {"cv": 2, "verbose": False}

    def names(*models, y=Y, **more):
        result = compare(models, X, y, **options, **more)
        assert not result.errors
        return list(result.scores[result.best])

    assert names(kde(**CLAIMS), kde(**CLAIMS)) == ["log_likelihood", "neg_energy_score"]
    assert names(kde(**CLAIMS), scoring="log_likelihood") == ["log_likelihood"]
    assert names(kde(atoms=[0]), y=Y[["amount"]]) == ["log_likelihood"]
    with pytest.warns(UserWarning, match="ranked by the energy score"):
        ranked_by = names(kde(**CLAIMS), kde(resolution=[1, None]))[0]
    assert ranked_by == "neg_energy_score"
