"""What holds for any data, tried on data that hypothesis makes up."""

import numpy as np
import pytest
from estimators import (
    ALL,
    CONDITIONAL,
    UNCONDITIONAL,
    data_for,
    each,
    hasty,
    noisy_sine,
)
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from oracles import stretched_grid, stretched_rule

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
few = settings(max_examples=4)


@st.composite
def tables(draw):
    X, y = noisy_sine(draw(st.integers(8, 50)), seed=draw(st.integers(0, 1000)))
    shape = draw(
        st.sampled_from([np.positive, np.exp, np.round, lambda y: y + 3 * np.sign(y)])
    )
    return X, shape(2 * y)


@each(CONDITIONAL)
@few
@given(tables(), st.sampled_from(["free", "positive", "box", "circle"]))
def test_a_density_integrates_to_one_and_quantiles_invert_its_cdf(cls, table, kind):
    X, y = table
    low, high = y.min(), y.max() + (kind == "circle")
    support = {"free": None, "positive": (low, np.inf)}.get(kind, (low, high))
    model = hasty(cls, support=support, periodic=kind == "circle").fit(X, y)
    dist = model.predict_distribution(X[:2])
    grid = np.unique(
        stretched_grid(np.median(y), y.std(), 12_001).clip(*dist.support[0])
    )
    assert_allclose(np.trapezoid(dist.pdf_grid(grid), grid), 1, atol=1e-3)
    some = np.linspace(low, high, 100, endpoint=False)
    assert (np.diff(dist[[0] * 100].cdf(some)) > -1e-12).all()
    for level in 0.02, 0.6:
        assert_allclose(dist.cdf(dist.quantile(level)[:, 0]), level, atol=1e-6)


@each(ALL)
@settings(max_examples=2)
@given(tables())
def test_a_density_of_two_columns_integrates_to_one(cls, table):
    X, y = table
    Y = np.column_stack([X[:, 0], y])
    # AutoCDE's second column can be too narrow for an even split of the points.
    shape = (51, 401) if cls.__name__ == "AutoCDE" else (141, 141)
    rules = [
        stretched_rule(np.median(y), y.std(), count, reach=5)
        for y, count in zip(Y.T, shape, strict=True)
    ]
    axes, weights = zip(*rules, strict=True)
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 2)
    if cls in UNCONDITIONAL:
        density = np.exp(hasty(cls).fit(Y).log_density(grid))
    else:
        density = (
            hasty(cls).fit(X[:, 1:], Y).predict_distribution([[0.0]]).pdf_grid(grid)
        )
    assert_allclose(weights[0] @ density.reshape(shape) @ weights[1], 1, atol=1e-3)


@each(ALL)
@settings(max_examples=3)
@given(tables(), st.floats(-30, 30), st.floats(-1000, 1000))
def test_results_follow_a_change_of_units(cls, table, exponent, shift):
    assume(exponent or shift)  # The first example is always the one that moves nothing.
    (X, y), scale, model = table, 10**exponent, hasty(cls)
    data, moved = data_for(model, X, y), data_for(model, X, scale * (y + shift))
    before = model.fit(*data).log_density(*data)
    assert_allclose(
        model.fit(*moved).log_density(*moved) + np.log(scale), before, atol=1e-4
    )


@each(ALL)
@given(
    arrays(
        float,
        st.tuples(st.integers(2, 12), st.just(3)),
        elements=st.floats(-1e300, 1e300),
    )
)
def test_no_finite_input_gives_nan(cls, table):
    model = hasty(cls)
    data = data_for(model, table[:, :2], table[:, 2])
    modelled = data[-1]
    rounding = 4 * np.finfo(float).eps * np.abs(modelled.max(0))
    if (np.ptp(modelled, axis=0) <= rounding).all():
        with pytest.raises(ValueError, match="is constant, so it has no density"):
            model.fit(*data)
        return
    assert np.isfinite(model.fit(*data).log_density(*data)).all()
    assert np.isfinite(model.log_density(*(part[::-1] + 1 for part in data))).all()
