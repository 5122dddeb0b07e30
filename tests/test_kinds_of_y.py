"""Counts, atoms, censoring and log scales, for every conditional estimator."""

import warnings

import numpy as np
import pytest
from estimators import CONDITIONAL, each, hasty, noisy_sine
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import simpson
from sklearn.model_selection import cross_val_score

import skcde
from skcde import metrics

POSITIVE = (0, np.inf)
KINDS = {
    "counts": {"support": POSITIVE, "resolution": 1},
    "inflated": {"support": POSITIVE, "resolution": 1, "atoms": [0, 5]},
    "zeros": {"support": POSITIVE, "atoms": [0]},
    "hours": {"support": (0, 24), "periodic": True, "resolution": 1},
}


def rows_of(kind, n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 1))
    rate, is_zero = np.exp(1.3 + X[:, 0]), rng.random(n) < 0.3 - 0.2 * X[:, 0]
    if kind == "hours":
        return X, np.round(rng.normal(3 * X[:, 0], 2)) % 24
    y = rng.lognormal(X[:, 0], 1.2) if kind == "zeros" else rng.poisson(rate)
    return X, 1.0 * y * ~(is_zero & (kind != "counts"))


def inside(regions, values):
    return np.array(
        [((r[:, :1] <= values) & (values <= r[:, 1:])).any(0) for r in regions]
    )


@each(CONDITIONAL)
@pytest.mark.parametrize("kind", ["counts", "inflated"])
def test_probabilities_of_steps_agree_with_every_summary(cls, kind):
    X, y = rows_of(kind, 60)
    dist = hasty(cls, **KINDS[kind]).fit(X, y).predict_distribution(X[:1])
    k = np.arange(1500.0)
    pmf = dist.pmf(k)
    assert_allclose(pmf.sum() + dist.sf(k[-1]), 1, atol=1e-6)
    assert_allclose(dist.pdf(k[:20]), pmf[:20])
    assert_allclose(dist.cdf(k[:20] + 0.5), np.cumsum(pmf)[:20], atol=1e-6)
    assert_allclose(dist.sf(k[:20]), 1 - np.cumsum(pmf)[:20], atol=1e-6)
    assert not dist.pmf([-1, 0.5]).any()
    levels = np.array([0.03, 0.4, 0.97])
    assert_array_equal(dist.ppf(levels), np.searchsorted(np.cumsum(pmf), levels))
    assert_array_equal(dist.ppf(dist.cdf(k[:4])), k[:4])
    assert_allclose(dist.mean(), k @ pmf, rtol=5e-3)
    assert dist.mode() == pmf.argmax()
    draws = dist.sample(2000, random_state=0)[0]
    assert_allclose([(draws == value).mean() for value in k[:8]], pmf[:8], atol=0.04)
    assert np.isin(draws, np.arange(draws.max() + 1)).all()
    held = inside(dist.hdr(0.8), k)[0]
    assert pmf[held].sum() - pmf[held].min() < 0.8 <= pmf[held].sum()
    assert pmf[held].min() >= pmf[~held].max()
    assert_allclose(
        metrics.crps([3], dist), np.sum((np.cumsum(pmf) - (k >= 3)) ** 2), 1e-3
    )


@each(CONDITIONAL)
def test_an_atom_and_a_density_make_one_law(cls):
    X, y = rows_of("zeros", 80)
    dist = hasty(cls, **KINDS["zeros"]).fit(X, y).predict_distribution(X[:1])
    (zero,), t = dist.pmf(0), np.linspace(-25, 14, 8001)
    density = dist.pdf(np.exp(t)) * np.exp(t)
    assert_allclose(zero + simpson(density, x=t), 1, atol=1e-3)
    assert_allclose(dist.logpdf(0), np.log(zero))
    assert_allclose(dist.cdf([-1e-9, 0]), [0, zero])
    assert_allclose(dist.mean(), simpson(density * np.exp(t), x=t), rtol=0.01)
    assert dist.ppf(zero / 2) == 0 < dist.ppf(zero + 0.01)
    assert_allclose(dist.cdf(dist.ppf([0.8, 0.95])), [0.8, 0.95], atol=1e-7)
    assert_allclose((dist.sample(2000, random_state=0) == 0).mean(), zero, atol=0.04)
    (region,) = dist.hdr(0.9)
    assert region[0, 0] == 0
    assert_allclose(zero + np.diff(dist.cdf(region.ravel()))[::2].sum(), 0.9, atol=5e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_calibration_and_conformal_coverage(kind):
    (X, y), (X_new, y_new) = rows_of(kind, 1200), rows_of(kind, 600, seed=1)
    model = skcde.LSCDE(n_components=60, random_state=0, **KINDS[kind])
    dist = model.fit(X, y).predict_distribution(X_new)
    for values in metrics.pit_values(y_new, dist), metrics.hpd_values(y_new, dist):
        assert stats.kstest(values, "uniform").statistic < 0.07
    assert metrics.interval_coverage(y_new, dist) > 0.88
    regions = (
        skcde.ConformalRegion(model, random_state=0).fit(X, y).predict_region(X_new)
    )
    turns = np.array([0, 24 * (kind == "hours")])
    covered = [
        inside([r], v + turns).any() for r, v in zip(regions, y_new, strict=True)
    ]
    assert 0.87 < np.mean(covered) < 0.94


def test_the_probability_of_an_atom_follows_x():
    model = skcde.EpsilonKDE(**KINDS["zeros"]).fit(*rows_of("zeros", 2000))
    assert_allclose(
        model.predict_distribution([[-0.8], [0.8]]).pmf(0), [0.46, 0.14], atol=0.05
    )


def test_coincidences_count_as_the_rows_they_are():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 2))
    truth = stats.poisson(2 + 3 * X[:, 0])
    y = truth.rvs(random_state=0)
    model = skcde.ResidualKCEF(random_state=0, **KINDS["counts"]).fit(
        X[:3000], y[:3000]
    )
    assert model.score(X[3000:], y[3000:]) > truth.logpmf(y)[3000:].mean() - 0.02


@pytest.mark.parametrize(
    ("change", "resolution", "atoms"),
    [
        (lambda y, u: y, None, []),
        (lambda y, u: np.resize(y[:100], 600), None, []),
        (lambda y, u: np.round(3 * y), 1, []),
        (lambda y, u: np.round(y, 1).astype(np.float32), 0.1, []),
        (lambda y, u: 5 * np.round(4 * y) + 2.5, 5, []),
        (lambda y, u: np.clip(y, -1, 1.5), None, [-1, 1.5]),
        (lambda y, u: np.round(6 + 2 * y).clip(0) * (u > 0.3), 1, [0]),
    ],
    ids=["continuous", "copies", "whole", "tenths", "offset", "caps", "inflated"],
)
@pytest.mark.filterwarnings("ignore:.*rows are distinct")
def test_auto_finds_steps_and_heaps_and_nothing_else(change, resolution, atoms):
    X, y = noisy_sine(600)
    y = change(y, np.random.default_rng(1).random(600))
    X = np.resize(X[:100], X.shape) if np.array_equal(y[:100], y[100:200]) else X
    model = hasty(skcde.LSCDE, resolution="auto", atoms="auto", alpha=0.1).fit(X, y)
    assert (model.resolution_, model.atoms_.tolist()) == (resolution, atoms)


def test_undeclared_ties_warn_once_and_name_the_parameters():
    X, y = noisy_sine(1500)
    for tied in np.round(20 * y), y * (y > -0.5):
        with warnings.catch_warnings(record=True, action="always") as caught:
            skcde.EpsilonKDE().fit(X, tied)
            skcde.EpsilonKDE(resolution="auto", atoms="auto").fit(X, tied)
        assert len(caught) == 1
        assert all(word in str(caught[0].message) for word in ("resolution", "atoms"))


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"resolution": 1}, [0, 1, 2.5, 3.5], r"resolution=1.*row\(s\) \[2, 3\]"),
        ({"resolution": 1, "support": POSITIVE}, [0, -1, 2, 3], r"row\(s\) \[1\]"),
        ({"atoms": [-1], "support": POSITIVE}, [0, 1, 2, 3], "atoms must be"),
        ({"atoms": [0.5], "resolution": 1}, [0, 1, 2, 3], "atoms must be"),
        ({"atoms": [0]}, [0, 0, 0, 3], "constant apart from"),
        ({"resolution": 1}, [[0, 1], [1, 0], [2, 2.5], [3, 1]], "column 1 are not on"),
    ],
)
def test_a_y_that_contradicts_its_declaration_is_refused(parameters, y, message):
    with pytest.raises(ValueError, match=message):
        skcde.EpsilonKDE(**parameters).fit(noisy_sine(4)[0], y)


def test_censored_values_are_scored_by_their_probability():
    X, y = noisy_sine()
    model = skcde.EpsilonKDE().fit(X, y)
    dist = model.predict_distribution(X[:4])
    bounds = skcde.censored([0.1, 0.1, -np.inf, 0.1], [0.1, np.inf, 0.1, 0.6])
    expected = [
        dist.pdf(0.1),
        dist.sf(0.1),
        dist.cdf(0.1),
        dist.cdf(0.6) - dist.cdf(0.1),
    ]
    assert_allclose(model.log_density(X[:4], bounds), np.log(np.diag(expected)))
    survival = np.array([(True, 0.1), (False, 0.1)], [("event", bool), ("time", float)])
    assert_allclose(model.log_density(X[:2], survival), np.log(np.diag(expected))[:2])
    pit = metrics.pit_values(bounds, dist)
    assert pit[2] < dist.cdf(0.1)[2] and pit[1] > dist.cdf(0.1)[1]
    with pytest.raises(ValueError, match=r"row 1.*log_likelihood"):
        metrics.crps(bounds, dist)
    with pytest.raises(ValueError, match="row 1 has low=3 and high=2"):
        skcde.censored([1, 3], [1, 2])


@each(CONDITIONAL)
def test_censoring_is_fitted_or_refused_with_an_alternative(cls):
    X, y = noisy_sine(60)
    bounds = skcde.censored(np.minimum(y, 0.5), np.where(y < 0.5, y, np.inf))
    if hasty(cls)._needs().takes_censoring:
        scores = cross_val_score(hasty(cls), X, bounds, cv=2, error_score="raise")
        assert np.isfinite(scores).all()
        dist = hasty(cls).fit(X[30:], bounds[30:]).predict_distribution(X[:30])
        logs = np.where(y[:30] < 0.5, dist.logpdf(y[:30]), dist.logsf(0.5))
        assert_allclose(scores[0], logs.mean())
    else:
        with pytest.raises(ValueError, match=r"censored.*ResidualKCEF"):
            hasty(cls).fit(X, bounds)


@pytest.mark.parametrize("cls", [skcde.EpsilonKDE, skcde.LSCDE, skcde.ResidualKCEF])
def test_a_y_of_many_decades_does_as_well_as_its_log(cls):
    X, t = noisy_sine(1000)
    y, t = np.exp(4 * t), 4 * t
    model = cls(support=POSITIVE, random_state=0).fit(X[:400], y[:400])
    of_logs = cls(random_state=0).fit(X[:400], t[:400]).score(X[400:], t[400:])
    assert model.score(X[400:], y[400:]) > of_logs - t[400:].mean() - 0.03
    assert np.isfinite(model.log_density(X[:1], [0.0])).all()
    assert model.predict(X[400:]).mean() < 5 * y.mean()


def test_compare_ranks_unlike_atoms_by_crps():
    X, y = rows_of("zeros", 200)
    models = {"atom": skcde.EpsilonKDE(**KINDS["zeros"]), "none": skcde.EpsilonKDE()}
    with pytest.warns(UserWarning) as caught:
        result = skcde.compare(models, X, y, cv=2, verbose=False)
    assert any("ranked by CRPS" in str(w.message) for w in caught)
    assert list(result.scores["atom"]) == ["neg_crps", "log_likelihood"]
