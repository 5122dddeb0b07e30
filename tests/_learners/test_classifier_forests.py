"""Forests join the classifier where classes follow x too abruptly for a kernel."""

import numpy as np

from skcde._learners import fit_classifier


def test_classes_of_many_small_clusters_are_learned():
    rng = np.random.RandomState(0)
    centres, classes = rng.randn(300, 5), rng.randint(3, size=300)
    members, rows = rng.randint(300, size=1500), np.arange(1500)
    folds = [(rows[400:], rows[:400])]
    model = fit_classifier(centres[members], classes[members], 3, np.ones(1500), folds)
    probabilities = model(centres)
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert probabilities[np.arange(300), classes].mean() > 0.8
