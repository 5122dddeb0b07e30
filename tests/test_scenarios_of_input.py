"""The forms that input comes in, good and bad, for every estimator."""

from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimators import ALL, CONDITIONAL, data_for, each, hasty, noisy_sine, shared_fit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

import skcde


def whole_numbers(model):
    """Return arguments of `fit` that every numeric type holds exactly."""
    return data_for(model, *(np.round(1000 * part) for part in noisy_sine(30)))


def as_pandas(values):
    return (
        pd.Series(values)
        if values.ndim == 1
        else pd.DataFrame(values, columns=["a", "b"])
    )


@each(ALL)
def test_containers_and_types_give_the_same_result(cls, tmp_path):
    def memmap(values):
        path = tmp_path / f"{values.ndim}.npy"
        np.save(path, values)
        return np.load(path, mmap_mode="r")

    forms = [
        np.ndarray.tolist,
        lambda a: a.astype(int),
        lambda a: np.asfortranarray(a, np.float32),
        memmap,
        as_pandas,
        lambda a: as_pandas(a).convert_dtypes(),
        lambda a: pl.Series(a) if a.ndim == 1 else pl.DataFrame(a),
        lambda a: a.reshape(len(a), -1),
    ]
    model = hasty(cls)
    data = whole_numbers(model)
    expected = model.fit(*data).log_density(*data)
    for form in forms:
        given = [form(part) for part in data]
        assert_array_equal(model.fit(*given).log_density(*given), expected)


@each(ALL)
def test_bad_columns_are_named(cls):
    model = hasty(cls)
    X, *y = whole_numbers(model)
    frame = as_pandas(X)
    cases = [
        (np.append(np.inf, X[1:, 0]), r"\['b'\].*infinity"),
    ]
    if not get_tags(model).input_tags.allow_nan:
        cases += [
            (pd.date_range("2020-01-01", periods=30), r"dates.*\['b'\]"),
            (np.append(np.nan, X[1:, 0]), r"\['b'\].*NaN"),
            (pd.array([None, *range(29)], "Int64"), r"\['b'\].*NaN"),
            (["red"] * 30, r"\['b'\].*could not convert"),
        ]
    for values, message in cases:
        with pytest.raises(ValueError, match=message):
            model.fit(frame.assign(b=values), *y)
    if not get_tags(model).input_tags.sparse:
        with pytest.raises(TypeError, match="parse"):
            model.fit(sparse.csr_array(X), *y)
    with pytest.raises(ValueError, match=r"(?s)same order.*\['b', 'a'\] have moved"):
        model.fit(frame, *y).log_density(frame[["b", "a"]], *y)
    with pytest.raises(ValueError, match=r"missing:\n- b"):
        model.log_density(frame[["a"]], *y)


@each(ALL)
def test_every_bad_parameter_is_named(cls):
    data = whole_numbers(hasty(cls))
    for name in cls().get_params(deep=False):
        with pytest.raises((ValueError, TypeError), match=name):
            hasty(cls).set_params(**{name: object()}).fit(*data)


@pytest.mark.parametrize(
    "parameters",
    [
        {"bandwidth": [1, 2, 3]},
        {"bandwidth": [-1]},
        {"support": (1, 0)},
        {"support": (0, None)},
        {"support": [(-9, 9), (-9, 9)]},
        {"periodic": [True, False]},
        {"support": (-9, np.inf), "periodic": True},
    ],
)
def test_parameters_that_do_not_suit_the_data_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        skcde.EpsilonKDE(**parameters).fit(*noisy_sine())


@each(ALL)
def test_constant_data_and_one_row_are_refused(cls):
    model = hasty(cls)
    with pytest.raises(ValueError, match="constant"):
        model.fit(*data_for(model, np.ones((9, 2)), np.full(9, 0.1)))
    with pytest.raises(ValueError, match="1 sample"):
        model.fit(*data_for(model, *noisy_sine(1)))


@each(ALL)
def test_far_rows_have_a_finite_density_and_a_far_y_a_low_one(cls):
    model, data = shared_fit(cls)
    least = model.log_density(*data).min()
    far = np.array([[50, 0], [0, 50], [-50, -50], [1e300, 0], [0, -1e300]])
    logs = model.log_density(*data_for(model, far[:, [0, 0]], far[:, 1]))
    assert np.isfinite(logs).all()
    assert logs[4] < logs[1] < least


@each(CONDITIONAL)
def test_shapes_hold_with_as_many_rows_as_grid_points(cls):
    model, (X, y) = shared_fit(cls)
    dist = model.predict_distribution(X)
    assert dist.pdf_grid(y).shape == (40, 40)
    assert_allclose(np.diag(dist.pdf_grid(y)), dist.pdf(y), rtol=1e-8)


@each(ALL)
def test_rows_one_by_one_or_together(cls):
    model, data = shared_fit(cls)
    together = model.log_density(*data)[:4]
    alone = [model.log_density(*(part[[i]] for part in data))[0] for i in range(4)]
    assert_allclose(alone, together, atol=1e-9)


@each(ALL)
def test_an_interrupted_fit_changes_nothing(cls, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    fresh, (used, data) = hasty(cls), deepcopy(shared_fit(cls))
    before = used.log_density(*data)
    monkeypatch.setattr(cls, "_fit", interrupt)
    for model in fresh, used:
        with pytest.raises(KeyboardInterrupt):
            model.fit(*(100 * part for part in data))
    with pytest.raises(NotFittedError):
        fresh.log_density(*data)
    assert_array_equal(used.log_density(*data), before)


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        (skcde.KernelExpFamily(), "NystromKEF"),
        (skcde.NystromKEF(10**6), "n_components"),
        (skcde.KCEF(n_components=None), "n_components"),
        (skcde.KCEF(n_components=10**6), "n_components"),
        (skcde.LSCDE(n_components=10**6), "n_components"),
        (skcde.DDE(n_components=10**6), "n_components"),
        (skcde.MixtureDensityNetwork(hidden_layer_sizes=(10**6,) * 2), "hidden_layer"),
        (skcde.RNADE(hidden_layer_sizes=(10**9,)), "hidden_layer"),
    ],
    ids=str,
)
def test_a_fit_that_cannot_fit_in_memory_is_refused(model, remedy):
    n_rows = 100 if remedy == "hidden_layer" else 600_000
    with pytest.raises(MemoryError, match=rf"GB.*{remedy}"):
        model.fit(*data_for(model, *noisy_sine(n_rows)))


@each(CONDITIONAL)
def test_reordered_columns_of_y_are_refused(cls):
    X, y = noisy_sine(30)
    Y = pd.DataFrame({"u": y, "v": X[:, 1]})
    model = hasty(cls).fit(X, Y)
    with pytest.raises(ValueError, match=r"same order: \['u', 'v'\]"):
        model.score(X, Y[["v", "u"]])
    if hasattr(model, "adapt"):
        with pytest.raises(ValueError, match="same order"):
            model.adapt(X, Y[["v", "u"]])


def test_dates_as_y_are_refused():
    X, y = noisy_sine(30)
    days, model = np.arange(30).astype("datetime64[D]"), skcde.EpsilonKDE()
    for call in (
        lambda: model.fit(X, pd.Series(pd.Categorical(days))),
        lambda: model.fit(X, list(days)),
        lambda: model.fit(X, y).predict_distribution(X).logpdf(days),
    ):
        with pytest.raises(ValueError, match="dates or times"):
            call()
