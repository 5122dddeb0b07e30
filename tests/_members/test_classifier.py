"""The pooled classifier, on classes whose probabilities are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import sample_of
from scipy.optimize import approx_fprime

from skcde._members import fit_classifier
from skcde._members._classifier import pooling_loss


def test_classes_of_many_small_clusters_are_learned():
    rng = np.random.RandomState(0)
    centres, classes = rng.randn(300, 5), rng.randint(3, size=300)
    members = rng.randint(300, size=1500)
    labels = classes[members]
    model, _ = fit_classifier(sample_of(centres[members], labels), labels, 3)
    probabilities = model(centres)
    assert_allclose(probabilities.sum(1), 1)
    assert probabilities[np.arange(300), classes].mean() > 0.8


@pytest.mark.parametrize("thorough", [False, True])
def test_features_that_say_nothing_give_the_shares(thorough):
    rng = np.random.RandomState(0)
    X, labels = rng.randint(4, size=(400, 2)) * 1.0, 1 * (rng.rand(400) < 0.2)
    sample = sample_of(X, labels, effort=0.2)
    model, held_out = fit_classifier(sample, labels, 2, thorough)
    assert_allclose(model(X)[:, 1], labels.mean(), atol=0.06)
    assert np.log(held_out[np.arange(400), labels]).mean() < -0.45  # Truly -0.5.


def test_the_pooling_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(9, 4, 3)), rng.integers(4, size=9), rng.random(9)
    powers = rng.random(3)
    expected = approx_fprime(powers, lambda p: pooling_loss(p, *data)[0])
    assert_allclose(pooling_loss(powers, *data)[1], expected, atol=1e-5)
