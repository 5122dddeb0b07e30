"""The marginal is evaluated only in far rows, which must change no answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcde import EpsilonKDE
from skcde.distributions import Mixture


@pytest.mark.parametrize("support", [None, (0, np.inf)])
def test_near_and_far_rows_answer_as_the_plain_mixture(support):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1))
    model = EpsilonKDE(support=support).fit(X, np.abs(3 + X[:, 0] + rng.random(200)))
    rows, fallback = np.array([[0.0], [3.5], [0.2], [-9.0]]), model.fallback_
    own = model.model_.densities(rows)
    faded = fallback.mixed(own, rows)
    assert (faded.weights[:, 1] > 0).tolist() == [False, True, False, True]
    kernels = np.ones((4, len(fallback.points)))
    marginal = fallback.background.added_to(
        kernels, fallback.points, fallback.bandwidth
    )
    plain = Mixture([own, marginal], faded.weights)
    for u in rng.random((1, 3)), rng.random((4, 3)):
        y = plain.quantile(u)[: len(u)]
        assert_allclose(faded.quantile(u), plain.quantile(u), atol=1e-8)
        assert_allclose(faded.cdf(y), plain.cdf(y))
        assert_allclose(faded.logpdf(y[..., None]), plain.logpdf(y[..., None]))
        assert_allclose(faded.log_mass(y, y + 9), plain.log_mass(y, y + 9))
    assert_allclose(faded.moments(), plain.moments())
    assert_allclose(faded.mode(), plain.mode())
    uniforms = rng.random((4, 5, 2))
    assert_allclose(faded.draw(uniforms), plain.draw(uniforms))
