import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import chi2, norm

from skcde import ConformalRegion, EpsilonKDE
from skcde.plot import (
    ConditionalDensityDisplay,
    ContourDisplay,
    CornerDisplay,
    CoverageDisplay,
    DistributionDisplay,
    PITDisplay,
)
from skcde.plot._cells import Cells, mass_of_denser, smoothed_masses

Figure = pytest.importorskip("matplotlib.figure").Figure

rng = np.random.default_rng(0)
X, count = np.zeros((200, 1)), rng.poisson(0.8, 200)
Y = pd.DataFrame(
    {
        "count": count,
        "amount": rng.gamma(3 * count),
        "wind": rng.normal(0, 30, 200) % 360,
    }
)
LINE, NONE = np.array([-np.inf, np.inf]), np.empty(0)


def kde(**kind):
    return EpsilonKDE(epsilon=1.0, bandwidth=0.3, **kind)


@pytest.fixture(scope="module")
def model():
    return kde(
        resolution=[1, None, None],
        atoms=[None, [0], None],
        support=[(0, np.inf), (0, np.inf), (0, 360)],
        periodic=[False, False, True],
    ).fit(X, Y)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_corner_of_a_gaussian(ax):
    normal = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [[-2, -2], [0, 0]])
    display = CornerDisplay.from_estimator(normal, [[1]], ax=ax)
    grid, curve = display.axes_[1, 1].lines[0].get_data()
    assert curve == approx(norm.pdf(grid) / norm.pdf(0), abs=0.06)
    [contours] = display.axes_[1, 0].collections
    radii = [np.hypot(*path.vertices.T).max() for path in contours.get_paths()[:4]]
    assert radii == approx(np.sqrt(chi2.ppf([0.25, 0.5, 0.75, 0.9], 2)), rel=0.15)
    assert display.axes_[0, 1] is None and display.labels == ["y0", "y1"]


def test_corner_of_counts_zeros_and_an_angle(model, ax):
    display = CornerDisplay.from_estimator(model, X[:1], n_samples=1000, ax=ax)
    counts, amounts, wind = display.axes_.diagonal()
    assert [bar.get_center()[0] for bar in counts.patches[:3]] == approx([0, 1, 2])
    [zero] = amounts.patches
    assert zero.get_height() == approx(np.mean(count == 0), abs=0.03)
    assert amounts.lines[0].get_xdata()[0] == 0
    assert wind.get_xlim() == (0, 360)
    assert wind.lines[0].get_ydata()[[0, -1]] == approx([1, 1], abs=0.2)
    assert [panel.get_xlabel() for panel in display.axes_[-1]] == list(Y)
    copy = pickle.loads(pickle.dumps(display)).plot(Figure().subplots(), color="C2")
    assert copy.axes_[1, 1].patches[0].get_height() == zero.get_height()


def test_corner_takes_columns_points_and_a_true_value(model, ax):
    options = {"columns": ["wind", 1], "n_samples": 100, "ax": ax}
    pair = CornerDisplay.from_estimator(model, X[:1], Y[:9], **options).axes_[1, 0]
    assert (
        pair.collections[-1].get_offsets() == Y[["wind", "amount"]][:9].values
    ).all()
    pair = CornerDisplay.from_estimator(model, X[:1], [1, 99, -10], **options).axes_[
        1, 0
    ]
    assert (pair.lines[0].get_xdata()[0], pair.lines[1].get_ydata()[0]) == (350, 99)
    assert pair.get_ylim()[1] > 99 and pair.get_ylabel() == "amount"


@pytest.mark.parametrize(
    "given, error",
    [
        ({"X": X[:2]}, "2 rows"),
        ({"columns": ["rain"]}, "no column 'rain'"),
        ({"columns": [0, "count"]}, "distinct"),
        ({"y": [1.0, 2.0]}, r"shape \(points, 3\)"),
        ({"y": Y.iloc[0, ::-1]}, "same order"),
        ({"n_samples": 0}, "n_samples"),
    ],
)
def test_corner_refuses(model, given, error):
    with pytest.raises(ValueError, match=error):
        CornerDisplay.from_estimator(model, **{"X": X[:1]} | given)


@pytest.mark.parametrize(
    "y, step, atoms",
    [
        (np.zeros(500), 1, []),
        (np.zeros(500), None, [0]),
        (np.r_[np.zeros(495), np.ones(5)], 1, []),
        (np.r_[np.zeros(495), np.arange(1.0, 6)], None, [0]),
        (np.r_[np.zeros(250), 50 + np.arange(250) % 3], 1, [0]),
        (np.arange(500) % 250 / 10, 0.1, []),
    ],
)
def test_cells_hold_all_the_mass(y, step, atoms):
    cells = Cells.of(y, NONE, LINE, False, step, np.array(atoms))
    masses = smoothed_masses([cells, cells], np.c_[y, y])
    assert masses.sum() == approx(1)
    shares = mass_of_denser(masses, np.outer(cells.widths, cells.widths))
    assert shares.min() == 0 and shares.max() <= 1 + 1e-9


def test_bins_hold_whole_steps_and_a_circle_has_each_step_once():
    y = np.arange(750.0) % 250
    cells = Cells.of(y, NONE, LINE, False, 1, NONE)
    assert len(set(np.bincount(cells.index(y))[10:-10])) == 1
    hours = Cells.of(np.arange(24.0), NONE, np.array([0, 24]), True, 1, NONE)
    assert hours.values.tolist() == list(range(24))


def test_contours_of_one_row_with_many_points_and_steps(ax):
    Z = Y[["count", "wind"]]
    fitted = kde(resolution=[1, None], support=(0, np.inf)).fit(X, Z)
    display = ContourDisplay.from_estimator(fitted, X[:1], Z.to_numpy()[:30], ax=ax)
    assert display.points.shape == (30, 2) and ax.get_xlabel() == "count"
    cell = np.diff(display.x_grid)[0] * np.diff(display.y_grid)[0]
    assert display.density.sum() * cell == approx(1, abs=0.06)


def test_other_displays_point_to_what_works(model):
    zeros = kde(atoms=[0]).fit(X, Y[["amount", "wind"]] * (count > 0)[:, None])
    with pytest.raises(ValueError, match=r"atom.*CornerDisplay"):
        ContourDisplay.from_estimator(zeros, X[:1])
    for display in ContourDisplay, DistributionDisplay, ConditionalDensityDisplay:
        with pytest.raises(ValueError, match="CornerDisplay"):
            display.from_estimator(model, X[:2], Y[:2])
    with pytest.raises(ValueError, match="marginal"):
        PITDisplay.from_estimator(model, X[:2], Y[:2])


def test_coverage_of_joint_regions(model, ax):
    conformal = ConformalRegion(model, random_state=0).fit(X[:120], Y[:120])
    actual = CoverageDisplay.from_estimator(conformal, X[160:], Y[160:], ax=ax).actual
    assert actual[15] == conformal.contains(X[160:], Y[160:], 0.8).mean()
    display = CoverageDisplay.from_estimator(model, X[:40], Y[:40], ax=ax)
    assert display.actual == approx(display.nominal, abs=0.25)
