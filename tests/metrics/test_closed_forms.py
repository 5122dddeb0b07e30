import numpy as np
import pytest
from pytest import approx
from scipy.stats import chi2, multivariate_normal, norm

from skcde import metrics

MEAN, SCALE = 1000.0, 50.0
Z = np.array([-40.0, -2.5, -0.3, 0.0, 0.05, 1.0, 3.0])
Y = MEAN + SCALE * Z
PAIR_MEAN, PAIR_SCALE = np.array([1.0, -20.0]), np.array([0.5, 8.0])
PAIR_Z = np.array([[0.1, 0.2], [1.0, -0.5], [-2.0, 1.0]])
PAIRS = PAIR_MEAN + PAIR_SCALE * PAIR_Z


@pytest.fixture
def normal(rows):
    return rows(len(Y), [MEAN], SCALE)


@pytest.fixture
def bivariate(rows):
    return rows(len(PAIRS), [PAIR_MEAN], PAIR_SCALE)


def mean_distance(mean, scale):
    """E|N(mean, scale^2)|."""
    z = mean / scale
    return scale * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z))


def test_log_likelihood(normal):
    expected = norm.logpdf(Y, MEAN, SCALE).mean()
    assert metrics.log_likelihood(Y, normal) == approx(expected)


@pytest.mark.parametrize("means", [[0.0], [0.0, 3.0], [0.0, 300.0]])
@pytest.mark.parametrize("y", [-40.0, 0.4, 2.0, 150.0])
def test_crps_of_normal_mixtures(rows, means, y):
    means = np.array(means)
    between = mean_distance(means[:, None] - means, np.sqrt(2)).mean()
    expected = mean_distance(y - means, 1.0).mean() - between / 2
    assert metrics.crps([y], rows(1, means, 1.0)) == approx(expected, rel=1e-5)


@pytest.mark.parametrize(("y", "expected"), [(0.5, 1 / 12), (0, 1 / 3), (3, 7 / 3)])
def test_crps_of_the_uniform(rows, y, expected):
    uniform = rows(1, [0.25, 0.75], 1.0, support=(0, 1))
    assert metrics.crps([y], uniform) == approx(expected, rel=1e-4)


@pytest.mark.parametrize("y", [175.0, -170.0, 190.0])
def test_crps_across_the_seam_is_that_of_the_line(rows, y):
    angles = rows(1, [178.0], 10.0, support=(-180, 180), periodic=True)
    expected = mean_distance(y % 360 - 178, 10) - mean_distance(0, 200**0.5) / 2
    assert metrics.crps([y], angles) == approx(expected, rel=1e-5)


def test_crps_of_the_uniform_on_a_circle(rows):
    uniform = rows(2, [-90.0, 90.0], 300.0, support=(-180, 180), periodic=True)
    assert metrics.crps([17.0, -180.0], uniform) == approx(360 / 8, rel=1e-3)


def test_cde_loss(normal):
    expected = 1 / (2 * np.sqrt(np.pi) * SCALE) - 2 * norm.pdf(Y, MEAN, SCALE).mean()
    assert metrics.cde_loss(Y, normal) == approx(expected, rel=1e-6)


def test_cde_loss_of_two_columns(bivariate):
    at_y = multivariate_normal(PAIR_MEAN, PAIR_SCALE**2).pdf(PAIRS).mean()
    expected = 1 / (4 * np.pi * PAIR_SCALE.prod()) - 2 * at_y
    assert metrics.cde_loss(PAIRS, bivariate) == approx(expected, rel=5e-3)


def test_pit_values(normal):
    assert metrics.pit_values(Y, normal) == approx(norm.cdf(Z))


def test_hpd_values(normal):
    assert metrics.hpd_values(Y, normal) == approx(chi2.cdf(Z**2, 1), abs=2e-3)


def test_hpd_values_see_the_gap_between_modes(rows):
    values = metrics.hpd_values([1.0, 150.0, 299.0], rows(3, [0.0, 300.0], 1.0))
    assert values == approx([0.6827, 1, 0.6827], abs=2e-3)


def test_hpd_values_of_two_columns(bivariate):
    expected = chi2.cdf((PAIR_Z**2).sum(1), 2)
    assert metrics.hpd_values(PAIRS, bivariate) == approx(expected, abs=0.01)


def test_interval_coverage_and_width(normal):
    assert metrics.interval_coverage(Y, normal, 0.9) == approx(4 / 7)
    assert metrics.interval_coverage(Y, normal, 0.5) == approx(3 / 7)
    assert metrics.interval_width(normal, 0.9) == approx(2 * SCALE * norm.ppf(0.95))


def test_an_interval_covers_across_the_seam(rows):
    angles = rows(4, [178.0], 10.0, support=(-180, 180), periodic=True)
    assert metrics.interval_coverage([170, -175, 545, 0], angles) == 0.75
    assert metrics.interval_width(angles) == approx(20 * norm.ppf(0.95), rel=1e-4)


def test_conditional_score_matching_loss(mixture):
    model = mixture([PAIR_MEAN], PAIR_SCALE)
    expected = ((PAIR_Z**2 / 2 - 1) / PAIR_SCALE**2).sum(1).mean()
    loss = metrics.score_matching_loss(model, np.zeros((3, 1)), PAIRS)
    assert loss == approx(expected, rel=1e-5)


def test_score_matching_refuses_a_bounded_target(mixture):
    with pytest.raises(ValueError, match="bounded"):
        metrics.score_matching_loss(mixture([1], 1, support=(0, 9)), [[0]], [1])


@pytest.mark.parametrize(
    "metric",
    [metrics.log_likelihood, metrics.crps, metrics.cde_loss, metrics.interval_coverage],
)
def test_weights_repeat_rows(metric, normal):
    weights = np.array([0, 2, 1, 0, 0, 3, 1])
    index = np.arange(7).repeat(weights)
    expected = metric(Y[index], normal[index])
    assert metric(Y, normal, sample_weight=weights) == approx(expected)


@pytest.mark.parametrize(
    "metric", [metrics.crps, metrics.pit_values, metrics.interval_coverage]
)
def test_one_column_metrics_point_to_the_marginal(metric, bivariate):
    with pytest.raises(ValueError, match="marginal"):
        metric(PAIRS, bivariate)


def test_bad_arguments(normal):
    with pytest.raises(TypeError, match="y_true and then a Distribution"):
        metrics.crps(normal, Y)
    with pytest.raises(ValueError, match="7 row"):
        metrics.crps(Y[:3], normal)
    with pytest.raises(ValueError, match="NaN"):
        metrics.hpd_values(Y * np.nan, normal)
