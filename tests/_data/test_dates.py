"""Dates, durations and times of day in X."""

import pickle
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skcde
from skcde._data import Calendar
from skcde._tables import as_table
from skcde.plot import ConditionalDensityDisplay
from tests.helpers.estimators import each, hasty

LIBRARIES = pd.DataFrame, pl.from_pandas, pa.Table.from_pandas


def series(start="2023-01-01", periods=60, freq="D", **options):
    return pd.Series(pd.date_range(start, periods=periods, freq=freq, **options))


def frame(values):
    return pd.DataFrame({"t": values})


def read(X, fitted=None):
    fitted = as_table(X if fitted is None else fitted)
    calendar = Calendar.of(fitted, np.arange(fitted.shape[0]))
    return calendar.with_cycles(as_table(X), None)


def noise(n=60):
    return np.random.default_rng(0).normal(size=n)


def spellings(kind):
    t = {
        "days": series(periods=800),
        "months": series(freq="MS"),
        "hours": series(periods=400, freq="h"),
        "zoned": series("2023-10-20", 800, "30min", tz="Europe/Paris"),
    }.get(kind, series(freq="97min"))
    t = t.mask(t.index == 3)
    if kind == "times":
        columns = [t.dt.time, t.dt.strftime("%H:%M"), t.dt.strftime("%H:%M:%S")]
    elif kind == "durations":
        t = t - t[0]
        columns = [t.dt.as_unit(unit) for unit in ("s", "ms", "ns")]
    else:
        text = t.map(pd.Timestamp.isoformat, na_action="ignore")
        columns = [t.dt.as_unit(unit) for unit in ("s", "ms", "ns")]
        columns += [t.astype("category"), text, text.astype("category")]
    if kind in ("days", "months"):
        periods = t.dt.to_period(kind[0].upper())
        columns += [t.dt.date, periods, periods.astype("string")]
    tables = [convert(frame(c)) for c in columns for convert in LIBRARIES]
    return tables + [frame(c).to_numpy() for c in columns]


@pytest.mark.parametrize(
    "kind", ["days", "months", "hours", "zoned", "durations", "times"]
)
def test_every_spelling_is_read_alike_and_answers_for_the_others(kind):
    first, *others = spellings(kind)
    expected = read(first)
    assert np.flatnonzero(np.isnan(expected.values).any(1)).tolist() == [3]
    assert np.isnan(expected.values[3]).all()
    for X in others:
        for columns in read(X), read(first, fitted=X):
            assert_array_equal(columns.values, expected.values)
            assert columns.times == expected.times and not columns.labels


def test_cycles_follow_the_users_columns():
    t = series(periods=400, freq="h")
    X = pd.DataFrame({"span": t - t[0], "t": t, "clock": t.dt.time, "x": 1.0})
    columns = read(X)[:48]
    assert columns.times == {1: ((4, 5), (6, 7))}
    assert columns.sources(np.arange(10)).tolist() == [0, 1, 2, 3, 1, 1, 1, 1, 2, 2]
    days = np.arange(48) / 24
    assert_allclose(columns.values[:, :2], np.c_[days, days + 19358])
    assert_allclose(columns.values[:, 5], np.sin(2 * np.pi * days), atol=1e-11)
    assert_array_equal(columns.values[:24, 4:6], columns.values[24:, 8:])


@pytest.mark.parametrize(
    ("t", "cycles"),
    [
        (series(periods=30, freq="h"), ()),
        (series(periods=48, freq="h"), ("day",)),
        (series(periods=3000, freq="6h"), ("day", "week", "year")),
        (series(periods=400), ("week",)),
        (series(periods=600, freq="B"), ("week", "year")),
        (series(periods=400, tz="UTC").dt.tz_convert("Europe/Paris"), ("week",)),
        (series() + pd.to_timedelta(noise(), "min"), ("week",)),
        (series() + pd.to_timedelta(50 * noise(), "D"), ("day", "week")),
        (series(periods=110, freq="W"), ("year",)),
        (series(periods=24, freq="ME"), ("year",)),
        (series(freq="QS"), ("year",)),
        (series(freq="YE"), ()),
        (series(periods=1), ()),
        (series().shift(60), ()),
    ],
)
def test_cycles_need_a_span_and_a_spacing(t, cycles):
    rows = np.random.default_rng(0).permutation(2 * len(t)) // 2
    assert Calendar.of(frame(t), rows).columns[0].cycles == cycles


@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_a_month_has_one_phase_in_every_year(freq):
    waves = read(frame(series(freq=freq))).values[:, 1:]
    assert_array_equal(waves[12:], waves[:-12])


def test_time_elapses_by_the_instant_and_cycles_by_the_local_clock():
    t = series("2023-03-20", 400, "h", tz="Europe/Paris")
    values = read(frame(t)).values
    assert_allclose(np.diff(values[:, 0]), 1 / 24)
    assert_allclose(values[:, 1], np.cos(2 * np.pi * t.dt.hour / 24), atol=1e-11)
    for fitted in t, t.astype(str):
        for zone in "UTC", "Asia/Tokyo":
            elsewhere = frame(t.dt.tz_convert(zone))
            assert_array_equal(read(elsewhere, frame(fitted)).values, values)
    winter = frame(t[:100].astype(str))
    assert_array_equal(read(frame(t.astype(str)), winter).values, values[:, :3])


def test_dates_with_and_without_a_zone_do_not_mix():
    naive, aware = frame(series()), frame(series(tz="UTC"))
    both = pd.concat([naive, aware])
    for X, fitted in (naive, aware), (aware, naive), (both, both):
        with pytest.raises(ValueError, match=r"'t'.*time zone"):
            read(X, fitted)


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d-%m-%y",
        "%Y/%m/%d",
        "%m/%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%d%b%Y",
        "%b-%y",
        "%b %Y",
        "%m/%d/%Y %I:%M %p",
        "%a, %d %b %Y %H:%M:%S",
        "%c",
        "%Y-%m-%d %H:%M CET",
    ],
)
def test_other_spellings_are_named_with_a_cure(form):
    text = series().dt.strftime(form)
    with pytest.warns(UserWarning, match=rf"'t'.*'{text[0]}'.*to_datetime"):
        read(frame(text.astype("category")))


@pytest.mark.parametrize("bad", ["unknown", "2023-02-30", "2023-13", 7])
def test_an_unreadable_cell_is_shown(bad):
    X = frame([*series().astype(str), bad])
    for fitted in X, frame(series()):
        with pytest.raises(ValueError, match=f"'t'.*{bad!r}"):
            read(X, fitted)


@pytest.mark.parametrize(
    "labels",
    [
        ["Jan", "March", "May"],
        ["Mon", "Tuesday"],
        ["1-2", "3-5", "10-12"],
        ["1.2.3", "3.10.12", "10.11.12", "2024.1.2"],
        ["02134", "12345-6789", "1000-01"],
        ["20240301", "20240302"],
        ["2020 Q1", "2020Q2"],
        ["2010-11", "2011-12", "2012-13"],
        ["2019-01", "2019-13", "2019-14"],
        ["12:30", "25:10"],
        ["red", "green", "2024-03-01"],
    ],
)
def test_ordinary_categories_stay_so(labels):
    assert read(frame(labels)).labels[0].tolist() == sorted(labels)


@each([skcde.EpsilonKDE, skcde.MixtureDensityNetwork, skcde.ResidualKCEF])
def test_estimators_take_dates_with_gaps(cls):
    X, y = frame(series().mask(noise() > 1.5)), noise()[::-1]
    model = pickle.loads(pickle.dumps(hasty(cls).fit(X, y)))
    logs = model.log_density(X[:8], y[:8])
    assert np.isfinite(logs).all()
    text = pl.from_pandas(X[:8]).cast(pl.String)
    assert_array_equal(model.log_density(text, y[:8]), logs)


def test_rows_of_no_weight_support_no_cycle():
    X, weights = frame(series()), np.arange(60) < 10
    assert not skcde.EpsilonKDE().fit(X, noise(), weights).calendar_.sources


def test_bandwidths_count_the_users_columns():
    X, y = frame(series()).assign(x=noise()[::-1]), noise()
    given, spelled_out = (
        skcde.LSCDE(bandwidth=b, alpha=0.1, random_state=0).fit(X, y).score(X, y)
        for b in ([2, 3, 1], [2, 3, 2, 2, 1])
    )
    assert given == spelled_out


def test_a_model_without_a_calendar_keeps_its_text_as_categories():
    labels, y = np.tile(["1", "2"], 30), noise()
    model = skcde.EpsilonKDE().fit(frame(labels), y)
    expected = model.predict(frame(["3"]))
    del model.calendar_
    assert_array_equal(model.predict(frame(["2024-03-01"])), expected)


def test_a_regressor_gets_the_dates_untouched():
    weekday = FunctionTransformer(lambda t: t.dt.day_of_week.to_frame())
    regressor = make_pipeline(make_column_transformer((weekday, "t")), Ridge())
    X, y = frame(series()), noise()
    assert np.isfinite(skcde.ResidualKCEF(regressor).fit(X, y).score(X, y))


def test_a_meta_learner_adapts_with_dates():
    X, y = pd.DataFrame({"task": np.arange(60) % 3, "t": series()}), noise()
    meta = hasty(skcde.MetaNN, task_column="task").fit(X, y)
    own = X[["t"]][::3]
    expected = meta.log_density(X[::3], y[::3])
    for task in meta.adapt(own, y[::3]), skcde.adapt(meta, X[::3], y[::3]):
        assert_allclose(task.log_density(own.astype(str), y[::3]), expected, 1e-4)


@pytest.mark.parametrize("convert", LIBRARIES)
def test_a_chain_gives_times_back_in_their_own_types(convert):
    t, zoned = series(periods=30), series(periods=30, freq="h", tz="Europe/Paris")
    X = pd.DataFrame(
        {
            "zoned": zoned.dt.as_unit("ms"),
            "date": t.dt.date,
            "text": t.astype(str),
            "span": t - t[0],
            "clock": zoned.dt.time,
        }
    )
    chain = skcde.DensityChain(hasty(skcde.MixtureDensityNetwork), {}).fit(convert(X))
    assert np.isfinite(chain.score(convert(X)))
    gappy = X[:3].copy()
    gappy.iloc[1] = None
    for table in chain.sample(3, 0, as_frame=True), chain.impute(convert(gappy)):
        table = table if convert is pd.DataFrame else pl.DataFrame(table).to_pandas()
        assert table.notna().all(axis=None)
        assert table["zoned"].dtype == X["zoned"].dtype
        assert (table["zoned"].dt.minute == 0).all()
        assert not (table["span"] % timedelta(1)).any()
        assert all(map(date.fromisoformat, table["text"]))
    assert chain.sample(given={"date": "2023-01-05"})[0, 1] == date(2023, 1, 5)


def test_a_heat_map_over_durations_is_refused_by_name():
    X = pd.DataFrame({"day": pd.timedelta_range("1 day", periods=30)})
    y = np.sin(np.arange(30))
    model = skcde.EpsilonKDE(epsilon=1, bandwidth=1).fit(X, y)
    with pytest.raises(ValueError, match="'day' of X must hold numbers"):
        ConditionalDensityDisplay.from_estimator(model, X, y)
