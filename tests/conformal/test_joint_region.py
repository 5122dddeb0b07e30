import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import gamma
from scipy.stats import chi2
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold

from skcde import ConformalRegion, EpsilonKDE
from skcde.distributions import Densities


def zeros(n):
    return np.zeros((n, 1))


def normals(means):
    """Return a frozen model of an equal mixture of N(mean, I), at x = 0."""
    Y = np.vstack([means, np.array(means)[:1] + 1.0])
    model = EpsilonKDE(epsilon=0.1, bandwidth=1 / Y.std(0))
    return FrozenEstimator(model.fit(np.r_[np.zeros(len(means)), 1][:, None], Y))


def calibrated(means, n, scale=1.0):
    rng = np.random.default_rng(0)
    Y = rng.choice(means, n) + rng.normal(0, scale, (n, len(means[0])))
    return ConformalRegion(normals(means)).fit(zeros(n), Y), Y


def ball(radius, d):
    return np.pi ** (d / 2) / gamma(d / 2 + 1) * radius**d


def claims(n, rng):
    x = rng.uniform(size=n)
    count = rng.poisson(0.5 + x)
    return x[:, None], pd.DataFrame({"count": count, "amount": rng.gamma(3 * count)})


def kde(**kind):
    return EpsilonKDE(epsilon=1.0, bandwidth=0.3, **kind)


@pytest.mark.parametrize("d", [1, 2, 3, 5])
def test_a_gaussians_region_is_its_ball(d):
    model, _ = calibrated([[0.0] * d], 1500)
    radius = np.sqrt(chi2.ppf(0.9, d))
    assert model.region_size(zeros(2)) == approx([ball(radius, d)] * 2, rel=0.12)
    Y = np.outer([0, 0.93, 1.07, 1e6], np.full(d, radius / np.sqrt(d)))
    assert model.contains(zeros(4), Y).tolist() == [True, True, False, False]


@pytest.mark.parametrize("coverage, scale", [(0.5, 1), (0.9, 1), (0.999, 1.1)])
def test_the_size_is_that_of_the_values_inside(coverage, scale):
    model, _ = calibrated([[0.0, 0.0], [30.0, 0.0]], 1500, scale)
    radii = np.linspace(0, 8, 401)
    radius = radii[model.contains(zeros(401), np.c_[0 * radii, radii], coverage)].max()
    assert radius < 6
    assert model.region_size(zeros(1), coverage) == approx(2 * ball(radius, 2), rel=0.1)


def test_a_far_too_narrow_model_still_covers_and_says_that_sizes_are_rough():
    model, Y = calibrated([[0.0, 0.0]], 999, scale=5)
    assert model.contains(zeros(999), Y).mean() == approx(900 / 999)
    with pytest.warns(UserWarning, match="extrapolated"):
        size = model.region_size(zeros(1))
    assert size == approx(ball(5 * np.sqrt(chi2.ppf(0.9, 2)), 2), rel=0.3)


@pytest.mark.parametrize(
    "kind",
    [{}, {"resolution": 1}, {"atoms": [0]}, {"support": (0, 6), "periodic": True}],
)
def test_one_column_agrees_with_its_intervals(kind):
    rng = np.random.default_rng(0)
    y = rng.normal(0.5, 1.5, 400)
    y = y.round() if "resolution" in kind else y.clip(0) if "atoms" in kind else y
    y = y % 6 if "periodic" in kind else y
    model = ConformalRegion(kde(**kind), random_state=0).fit(zeros(400), y)
    [region], size = model.predict_region(zeros(1)), model.region_size(zeros(1))
    assert size == approx((np.diff(region) + kind.get("resolution", 0)).sum())
    grid = np.arange(*kind.get("support", (-6, 6)), 0.05)
    assert 0.05 * model.contains(zeros(len(grid)), grid).sum() == approx(size, abs=0.15)


@pytest.mark.parametrize("how", ["plain", "weights", "groups", "cv"])
def test_coverage_with_a_count_and_its_amount(how):
    rng = np.random.default_rng(0)
    (X, Y), new = claims(400, rng), claims(300, rng)
    given = {
        "weights": {"sample_weight": rng.uniform(1, 2, 400)},
        "groups": {"groups": np.arange(400) // 4},
    }
    model = ConformalRegion(
        kde(resolution=[1, None], atoms=[None, [0]], support=(0, np.inf)),
        calibration_size=0.5,
        random_state=0,
        cv=KFold(2) if how == "cv" else None,
    ).fit(X, Y, **given.get(how, {}))
    assert model.contains(*new, 0.8).mean() == approx(0.8, abs=0.08)
    with pytest.raises(ValueError, match="same order"):
        model.contains(X, Y[["amount", "count"]])


def test_steps_count_their_width():
    rng = np.random.default_rng(0)
    Y = rng.poisson(2, (400, 2)) * [1, 0.5]
    model = ConformalRegion(kde(resolution=[1, 0.5], atoms=[None, [0]]), random_state=0)
    model.fit(zeros(400), Y)
    cells = np.mgrid[-1:9, -1:9].reshape(2, -1).T * [1, 0.5]
    area = 0.5 * model.contains(zeros(100), cells, 0.8).sum()
    assert model.region_size(zeros(1), 0.8) == approx(area, rel=0.1)
    assert model.contains(zeros(200), Y[:200], 0.8).mean() >= 0.75


def test_an_atom_counts_nothing_and_units_do_not_matter():
    rng = np.random.default_rng(0)
    Y = np.c_[rng.normal(size=300), rng.normal(5, 1, 300) * (rng.random(300) < 0.3)]
    inside, sizes = [], []
    for unit in 1, 1e4:
        model = ConformalRegion(kde(atoms=[None, [0]]), random_state=0)
        model.fit(zeros(300), Y * [1, unit])
        inside.append(model.contains(zeros(60), Y[:60] * [1, unit]))
        sizes.append(model.region_size(zeros(1))[0] / unit)
        assert model.region_size(zeros(1), 0.4) == 0
    assert (inside[0] == inside[1]).all()
    assert sizes[0] == approx(sizes[1], rel=0.02) and sizes[0] > 3


def test_too_few_rows_give_the_whole_support():
    Y = np.random.default_rng(0).uniform(0, 2, (20, 2))
    model = ConformalRegion(kde(support=(0, 2)), random_state=0).fit(zeros(20), Y)
    with pytest.warns(UserWarning, match="whole support"):
        assert model.region_size(zeros(1)) == 4
    with pytest.warns(UserWarning, match="whole support"):
        assert model.contains(zeros(2), [[0, 2], [1, 3]]).tolist() == [True, False]


def test_a_row_is_drawn_from_once(monkeypatch):
    (model, Y), rows, even_logs = calibrated([[0.0, 0.0]], 20), [], Densities.even_logs
    monkeypatch.setattr(
        Densities, "even_logs", lambda self: rows.append(len(self)) or even_logs(self)
    )
    model.contains(zeros(20), Y), model.region_size(zeros(20))
    assert sum(rows) == 40


def test_errors_name_the_cause():
    model, Y = calibrated([[0.0, 0.0]], 20)
    with pytest.raises(ValueError, match=r"contains.*region_size"):
        model.predict_region(zeros(1))
    with pytest.raises(ValueError, match="2 column"):
        model.contains(zeros(20), Y[:, 0])
    with pytest.raises(ValueError, match="NaN"):
        model.contains(zeros(1), [[0, np.nan]])
    with pytest.raises(ValueError, match="coverage"):
        model.region_size(zeros(1), 90)
