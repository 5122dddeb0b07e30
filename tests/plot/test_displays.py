import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skcde
from skcde import ConformalRegion, EpsilonKDE, NystromKEF
from skcde.plot import (
    ConditionalDensityDisplay,
    ContourDisplay,
    CoverageDisplay,
    DistributionDisplay,
    PITDisplay,
)

pandas = pytest.importorskip("pandas")
Figure = pytest.importorskip("matplotlib.figure").Figure

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (120, 1))
y = 3 * X[:, 0] + rng.normal(0, 0.3, 120)


def kde(bandwidth=0.15, **options):
    return EpsilonKDE(epsilon=0.1, bandwidth=bandwidth, min_neighbors=8, **options)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_heat_map_of_one_feature_is_the_density(ax):
    model = kde().fit(X, y)
    display = ConditionalDensityDisplay.from_estimator(model, X, y, ax=ax, vmax=2)
    rows = model.predict_distribution(display.x_grid[:, None])
    assert display.ax_ is ax
    assert np.allclose(display.mesh_.get_array().T, rows.pdf_grid(display.y_grid))
    assert np.allclose(display.scatter_.get_offsets(), np.c_[X, y])


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.filterwarnings("error")
def test_heat_map_follows_the_other_features_and_takes_names(ax, library):
    frames = pytest.importorskip(library)
    kind = np.where(X[:, 0] > 0, "high", "low")
    table = frames.DataFrame({"kind": kind, "dose": (100 * X[:, 0]).astype(int)})
    target = frames.DataFrame({"effect": 4 * np.sign(X[:, 0]) + y / 9})["effect"]
    encode = make_column_transformer((OneHotEncoder(), [0]))
    model = make_pipeline(encode, kde(0.05)).fit(table, target)
    display = ConditionalDensityDisplay.from_estimator(
        model, table, target, "dose", ax=ax
    )
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("dose", "effect")
    peaks = display.y_grid[display.density.argmax(1)]
    assert peaks[[0, -1]] == approx([-4, 4], abs=0.4)


@pytest.mark.parametrize("form", ["naive", "zoned", "text", "polars", "array"])
def test_heat_map_along_dates(ax, form):
    days, dates = np.arange(120), pd.date_range("2024-01-01", periods=120)
    own = {"zoned": dates.tz_localize("Asia/Tokyo"), "text": dates.strftime("%F")}
    table = pd.DataFrame({"day": own.get(form, dates)})
    if form == "polars":
        table = pytest.importorskip("polars").DataFrame({"day": list(dates.date)})
    elif form == "array":
        table = table.to_numpy()
    target = days / 10 + 0.1 * X[:, 0]
    model = EpsilonKDE(epsilon=9, bandwidth=0.1).fit(table, target)
    display = ConditionalDensityDisplay.from_estimator(model, table, target, ax=ax)
    assert list(display.x_grid[[0, -1]]) == list(dates[[0, -1]])
    first = 19723  # 1 January 2024, on matplotlib's axis.
    assert ax.get_xlim() == approx((first, first + 119))
    assert np.allclose(display.scatter_.get_offsets(), np.c_[first + days, target])
    assert "Feb" in [label.get_text() for label in ax.get_xticklabels()]


def test_heat_map_along_dates_shows_the_trend_and_averages_a_short_cycle(ax):
    days = np.arange(1050)  # A step of the grid is about a week.
    table = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=1050)})
    target = days / 200 + np.sin(2 * np.pi * days / 7)
    model = EpsilonKDE(epsilon=0.01, bandwidth=0.03).fit(table, target)
    display = ConditionalDensityDisplay.from_estimator(model, table, target, ax=ax)
    means = display.density @ display.y_grid / display.density.sum(1)
    assert means[2:-2] == approx(np.linspace(0, 1049, 150)[2:-2] / 200, abs=0.1)


def test_fine_steps_draw_no_stripes(ax):
    X, y = np.random.default_rng(0).normal(size=(2, 200, 1)).round(2)
    model = EpsilonKDE(epsilon=9, bandwidth=1, resolution=0.01).fit(X, y[:, 0])
    density = ConditionalDensityDisplay.from_estimator(model, X, y[:, 0], ax=ax).density
    assert np.abs(np.diff(density)).max() < 0.03 * density.max()


def test_one_wild_row_does_not_flatten_the_heat_map(ax):
    model = kde().fit(X, y)
    ConditionalDensityDisplay.from_estimator(model, X, np.r_[y[1:], 1e6], ax=ax)
    assert ax.get_ylim()[1] < 5


def test_rows_show_their_regions_and_index(ax):
    table = pandas.DataFrame({"x": X[:, 0]})
    model = kde().fit(table, y)
    display = DistributionDisplay.from_estimator(model, table[7:9], y[7:9], ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["row 7", "row 8"]
    shaded = ax.collections[0].get_paths()[0].vertices[:, 0]
    [[low, high]] = model.predict_distribution(table[7:8]).hdr(0.9)[0]
    assert [shaded.min(), shaded.max()] == approx([low, high], abs=0.02)
    assert np.trapezoid(display.density, display.grid) == approx(1, abs=5e-3)


def test_an_arc_across_the_seam_is_shaded_at_both_ends(ax):
    model = kde(1.0, support=(-180, 180), periodic=True).fit(X, 180 + 5 * y)
    DistributionDisplay.from_estimator(model, [[0.0]], ax=ax)
    assert ax.get_xlim() == (-180, 180)
    assert len(ax.collections[0].get_paths()) == 2


def test_contours_and_score_field_are_in_the_users_units(ax):
    table = pandas.DataFrame({"a": X[:, 0], "b": 100 * rng.normal(size=120)})
    kef = NystromKEF(bandwidth=2, alpha=0.1, n_components=10, random_state=0)
    model = make_pipeline(StandardScaler(), kef).fit(table)
    display = ContourDisplay.from_estimator(model, table, ax=ax)
    slopes = np.gradient(np.log(display.density), display.x_grid, display.y_grid)
    for j, slope in enumerate(slopes):
        error = (display.gradient[..., j] - slope)[1:-1, 1:-1]
        assert np.abs(error).max() < 0.01 * np.abs(slope).max()
    assert display.quiver_ is not None
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_conditional_contours_enclose_their_mass(ax):
    model = kde().fit(X, np.c_[y, rng.normal(size=120)])
    display = ContourDisplay.from_estimator(model, [[0.5]], ax=ax)
    cell = np.diff(display.x_grid)[0] * np.diff(display.y_grid)[0]
    inside = display.density[display.density >= display.contours_.levels[1]]
    assert inside.sum() * cell == approx(0.9, abs=0.01)
    assert display.quiver_ is None


def test_pit_histograms_share_axes_and_one_band(ax):
    for bandwidth in (0.15, 3.0):
        model = kde(bandwidth).fit(X, y)
        display = PITDisplay.from_estimator(model, X, y, name=str(bandwidth), ax=ax)
    assert display.stairs_.get_data().values[4:6].sum() == approx(10)
    assert ax.get_legend_handles_labels()[1][1:] == ["0.15", "3.0"]
    assert ax.get_ylim()[1] > 5


@pytest.mark.parametrize("kind", ["hdr", "interval"])
def test_a_wide_model_covers_too_much(ax, kind):
    model = kde(3.0).fit(X, y)
    display = CoverageDisplay.from_estimator(model, X[:20], y[:20], kind=kind, ax=ax)
    assert (display.line_.get_ydata()[3:] == 1).all()


def test_a_conformal_model_shows_its_own_regions(ax):
    model = ConformalRegion(FrozenEstimator(kde(3.0).fit(X, y))).fit(X[:19], y[:19])
    display = CoverageDisplay.from_estimator(model, X[:19], y[:19], ax=ax)
    assert display.actual == approx(np.arange(1, 20) / 19)
    rows = DistributionDisplay.from_estimator(model, X[:1], ax=ax)
    assert rows.regions[0] == approx(model.predict_region(X[:1])[0])


def test_bad_arguments(ax):
    model, two = kde().fit(X, y), kde().fit(X, np.c_[y, y])
    with pytest.raises(ValueError, match="No column 'age'"):
        ConditionalDensityDisplay.from_estimator(model, X, y, "age", ax=ax)
    with pytest.raises(ValueError, match="at most 30"):
        DistributionDisplay.from_estimator(model, X, ax=ax)
    with pytest.raises(ValueError, match="ContourDisplay"):
        DistributionDisplay.from_estimator(two, X[:2], ax=ax)
    with pytest.raises(ValueError, match="two columns, not 1"):
        ContourDisplay.from_estimator(model, X, ax=ax)


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"skcde\[plot\]"):
        skcde.plot.PITDisplay(np.array([0.5])).plot()


def test_importing_needs_no_optional_package():
    code = (
        "import sys; sys.modules.update(matplotlib=None, pandas=None, tqdm=None);"
        "import skcde.plot, skcde.metrics, skcde._compare"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_dollar_signs_in_names_are_text():
    X, y = np.random.default_rng(0).normal(size=(2, 50, 1))
    y = pd.Series(y[:, 0], name="cost ($) per 100% ($)")
    display = ConditionalDensityDisplay.from_estimator(EpsilonKDE().fit(X, y), X, y)
    display.figure_.canvas.draw()
    assert display.ax_.get_ylabel() == r"cost (\$) per 100% (\$)"
