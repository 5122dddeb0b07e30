"""DensityChain gives back the caller's kind of table."""

import pickle
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from skcde import DensityChain, EpsilonKDE

pytestmark = pytest.mark.filterwarnings("ignore:X looks discrete")

N, RNG = 40, np.random.default_rng(0)
Z, DAYS = RNG.normal(size=N), RNG.permutation(N).tolist()
MONEY = [Decimal(f"{v:.2f}") for v in RNG.uniform(0, 9.99, N)]
BYTES, TEXT = RNG.integers(0, 256, N).tolist(), ["low", "high", "mid", "low"] * 10
FLAGS, FLOATS = [True, False] * 20, RNG.normal(size=N).tolist()
DATES = [date(2024, 3, 10) + timedelta(day) for day in DAYS]
STAMPS = [
    datetime(2024, 3, 10) + timedelta(day + z) for day, z in zip(DAYS, Z, strict=True)
]
STAMPS = [t.replace(microsecond=t.microsecond // 1000 * 1000) for t in STAMPS]
SPANS, CLOCKS = [timedelta(hours=d) for d in DAYS], [time(9, d) for d in DAYS]
CODED = pa.dictionary(pa.int8(), pa.string(), ordered=True)
ARROW = [
    (MONEY, pa.decimal128(3, 2)),
    (BYTES, pa.uint8()),
    (FLOATS, pa.float32()),
    (FLAGS, pa.bool_()),
    (TEXT, pa.large_string()),
    (TEXT, CODED),
    (DATES, pa.date32()),
    (DATES, pa.date64()),
    (STAMPS, pa.timestamp("ms", "Europe/Paris")),
    (STAMPS, pa.timestamp("ns", "+05:30")),
    (SPANS, pa.duration("s")),
    (CLOCKS, pa.time32("s")),
]
PANDAS = [
    *((values, pd.ArrowDtype(dtype)) for values, dtype in ARROW),
    *((values, object) for values in (MONEY, BYTES, FLAGS, TEXT, DATES, CLOCKS)),
    *((TEXT, name) for name in ("str", "string[python]", "string[pyarrow]")),
    (BYTES, "UInt8"),
    (FLOATS, "float32"),
    (FLOATS, "Float32"),
    (FLAGS, "boolean"),
    (TEXT, pd.CategoricalDtype(["low", "mid", "high", "top"], ordered=True)),
    (BYTES, pd.CategoricalDtype(np.arange(256, dtype="uint8"))),
    (list(pd.cut(Z, 3)), pd.cut(Z, 3).dtype),
    (STAMPS, "datetime64[ms]"),
    (STAMPS, "datetime64[ms, America/Lima]"),
    (STAMPS, pd.DatetimeTZDtype("us", "dateutil/Asia/Tokyo")),
    (DATES, "period[D]"),
    (SPANS, "timedelta64[s]"),
]
POLARS = [
    (MONEY, pl.Decimal(3, 2)),
    (BYTES, pl.UInt8),
    (BYTES, pl.Int128),
    (FLOATS, pl.Float32),
    (FLAGS, pl.Boolean),
    (TEXT, pl.Categorical),
    (TEXT, pl.Enum(["low", "mid", "high", "top"])),
    (DATES, pl.Date),
    (STAMPS, pl.Datetime("ms", "Europe/Paris")),
    (SPANS, pl.Duration("ns")),
    (CLOCKS, pl.Time),
]


def in_pandas(values, dtype):
    frame = pd.DataFrame({"z": Z, "c": pd.Series(values, dtype=dtype)})
    return frame.set_axis(np.arange(N)[::-1] // 2)


def in_polars(values, dtype):
    return pl.DataFrame({"z": Z, "c": pl.Series(values, dtype=dtype)})


def in_arrow(values, dtype):
    return pa.table({"z": Z, "c": pa.array(values, dtype)})


def cells(table):
    column = table["c"]
    return column.to_pylist() if isinstance(table, pa.Table) else column.to_list()


def types(table):
    return table.dtypes.to_dict() if isinstance(table, pd.DataFrame) else table.schema


def fitted(table, **options):
    return DensityChain(EpsilonKDE(epsilon=1, bandwidth=0.5), **options).fit(table)


@pytest.mark.parametrize(
    ("make", "values", "dtype"),
    [
        pytest.param(make, values, dtype, id=f"{make.__name__}-{dtype}")
        for make, cases in [(in_pandas, PANDAS), (in_polars, POLARS), (in_arrow, ARROW)]
        for values, dtype in cases
    ],
)
def test_samples_and_imputations_have_the_types_of_the_table(make, values, dtype):
    table, holed = make(values, dtype), make([values[0], None, *values[2:]], dtype)
    chain = pickle.loads(pickle.dumps(fitted(table)))
    filled, empty = chain.impute(holed), make([None] * N, dtype)
    for result in chain.sample(200, 0, as_frame=True), filled, chain.impute(empty):
        assert type(result) is type(table) and types(result) == types(table)
        assert set(map(type, cells(result))) == {type(cells(table)[0])}
        assert np.isfinite(chain.log_density(result)).all()
    assert cells(filled)[2:] == cells(table)[2:] and cells(filled)[0] == cells(table)[0]
    assert pd.isna(cells(holed)[1])


@pytest.mark.parametrize("make", [in_pandas, in_arrow])
def test_an_arrow_dictionary_keeps_its_order(make):
    table = make(TEXT, CODED if make is in_arrow else pd.ArrowDtype(CODED))
    column = pa.table(fitted(table).sample(50, 1, as_frame=True))["c"]
    assert column.combine_chunks().dictionary.to_pylist() == ["low", "high", "mid"]


def test_small_integers_stop_at_their_bounds_and_do_not_wrap():
    chain = fitted(in_pandas(BYTES, "uint8"))
    expected = chain.sample(500, 0)[:, 1].round()
    assert expected.min() < 0 and expected.max() > 255
    assert_allclose(chain.sample(500, 0, as_frame=True)["c"], expected.clip(0, 255))


def test_impute_keeps_nanoseconds_and_the_index_and_adds_a_missing_category():
    stamps = pd.Series(STAMPS, dtype="M8[ns]") + pd.Timedelta(7, "ns")
    table = pd.DataFrame({"t": stamps, "c": pd.Categorical(["a"] * 39 + ["b"])})
    holed = table[-3:].assign(c=pd.Categorical([None, "b", "b"]))
    holed.loc[38, "t"] = None
    filled = fitted(table).impute(holed)
    assert filled["c"].to_dict() == {37: "a", 38: "b", 39: "b"}
    assert filled["t"][39] == stamps[39]
    in_polars = fitted(pl.from_pandas(table)).impute(pl.from_pandas(holed))
    assert in_polars["t"].to_pandas()[2] == stamps[39]


@pytest.mark.parametrize("infer_types", [False, True])
@pytest.mark.parametrize("zone", [None, "Europe/Paris", "Australia/Sydney"])
@pytest.mark.parametrize(
    ("start", "n"), [("2024-03-01 09:00", 60), ("2024-04-08", 170)]
)
def test_daily_dates_keep_their_hour_across_a_change_of_clocks(
    start, n, zone, infer_types
):
    days = pd.date_range(start, periods=n, tz=zone)
    chain = fitted(pd.DataFrame({"day": days}), infer_types=infer_types)
    drawn = chain.sample(500, 0, as_frame=True)["day"]
    assert set(drawn.dt.time) == {days[0].time()}
    assert abs(drawn.mean() - days.mean()) < timedelta(n / 15)


def test_daily_dates_in_text_keep_their_hour_and_offsets():
    days = pd.date_range("2024-03-01", periods=60, tz="Europe/Paris").astype(str)
    drawn = fitted(pd.DataFrame({"day": days})).sample(300, 0, as_frame=True)["day"]
    dates = pd.to_datetime(drawn.map(datetime.fromisoformat), utc=True)
    assert set(dates.dt.tz_convert("Europe/Paris").dt.hour) == {0}


@pytest.mark.parametrize(
    ("last", "dtype"), [("9999-12-31", "M8[s]"), ("2262-04-11", "M8[ns]")]
)
def test_dates_stop_at_the_end_of_their_type(last, dtype):
    table = in_pandas([*DATES[:20], *[date.fromisoformat(last)] * 20], dtype)
    drawn = fitted(table).sample(200, 0, as_frame=True)["c"]
    assert abs(drawn.max() - pd.Timestamp(last)) <= timedelta(1)


def test_true_is_one():
    flags, numbers = in_pandas(FLAGS, bool), in_pandas(FLAGS, float)
    for table in flags, numbers:
        chain = fitted(table, infer_types=True)
        assert_allclose(chain.log_density(flags), chain.log_density(numbers))
        filled = chain.impute(in_polars([None, *numbers["c"][1:]], pl.Float64))
        assert filled["c"][0] in (0, 1) and filled["c"].dtype == pl.Float64
