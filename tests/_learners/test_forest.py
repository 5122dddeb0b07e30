"""Extremely randomised trees, against scikit-learn's and slow versions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import ExtraTreesRegressor

from skcde._learners import column_importances, fit_forest


@pytest.fixture
def rng():
    return np.random.RandomState(0)


def slow_leaf(forest, tree, levels):
    def end_of(node):
        return node + 1 if forest.column[node] < 0 else end_of(end_of(node + 1))

    node = forest.roots[tree]
    while forest.column[node] >= 0:
        is_left = levels[forest.column[node]] <= forest.value[node]
        node = node + 1 if is_left else end_of(node + 1)
    return forest.value[node] * forest.y_step + forest.y_origin[tree]


def test_descent_agrees_with_recursion(rng):
    X, y, new = rng.randn(200, 3), rng.randn(200), 2 * rng.randn(37, 3)
    forest, _ = fit_forest(X, y, np.ones(200), None, rng, n_pairs=2, min_leaf=2, blur=1)
    levels = (new - forest.x_origin) / forest.x_step
    expected = [[slow_leaf(forest, tree, row) for tree in range(4)] for row in levels]
    assert_allclose(forest.predict_per_tree(new), expected)


@pytest.mark.parametrize("leaf", [1, 5])
def test_as_accurate_as_scikit_learn_on_as_many_rows_per_tree(rng, leaf):
    X = rng.uniform(-1, 1, (1600, 4))
    y = np.sin(3 * X[:, 0]) * X[:, 1] + 0.1 * rng.randn(1600)
    options = {"n_pairs": 20, "min_leaf": leaf}
    ours = fit_forest(X[:600], y[:600], np.ones(600), None, rng, **options)[0]
    theirs = ExtraTreesRegressor(
        40, min_samples_leaf=leaf, bootstrap=True, max_samples=0.69, random_state=0
    ).fit(X[:600], y[:600])
    error = np.std(ours.predict_per_tree(X[600:]).mean(1) - y[600:])
    assert error == pytest.approx(np.std(theirs.predict(X[600:]) - y[600:]), rel=0.1)


@pytest.mark.parametrize("size", [1, 6])
def test_out_of_fold_trees_saw_neither_the_row_nor_its_group(rng, size):
    X, groups = rng.randn(60, 2), np.arange(60) // size
    forest, out_of_fold = fit_forest(
        X, 1.0 * groups, np.ones(60), groups, rng, n_pairs=4, n_out_of_fold=50
    )
    every = forest.predict_per_tree(X)[:50]
    assert_allclose(
        every[every.round() != groups[:50, None]].reshape(50, 4), out_of_fold
    )


def test_leaves_of_one_row_still_follow_the_weights(rng):
    X, y = rng.randn(1000, 1), np.arange(1000) % 2.0
    forest, _ = fit_forest(X, y, 1 + 3 * y, None, rng, n_pairs=10)
    mean = forest.predict_per_tree(rng.randn(500, 1)).mean()
    assert mean == pytest.approx(0.8, abs=0.06)  # Unweighted, it would be 0.5.


def test_screening_finds_an_interaction_among_noise(rng):
    X = rng.uniform(-1, 1, (1000, 6))
    y = np.sign(X[:, 1] * X[:, 4]) + 0.1 * rng.randn(1000)
    needed = column_importances(X, y, np.ones(1000), None, rng)
    assert np.flatnonzero(needed).tolist() == [1, 4]
