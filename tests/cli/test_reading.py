"""A file as people save it gives the same columns as a clean one, or a message."""

import gzip
import os
import random
from datetime import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import QUICK, columns, problem, refusal, write

from skcde.cli import _files
from skcde.cli._text import TableError

FRAME = pd.DataFrame(
    {
        "site": ["north", "Süd", "north"],
        "day": pd.to_datetime(["2024-02-01", "2024-02-13", "2024-03-02"]),
        "dose": [1200.5, -0.5, np.nan],
        "growth": [2.25, 3, 4.5],
    }
)
CLEAN = """site,day,dose,growth
north,2024-02-01,1200.5,2.25
Süd,2024-02-13,-0.5,3
north,2024-03-02,,4.5
"""
GERMAN = """site;day;dose;growth
north;01.02.2024;1.200,5;2,25
Süd;13.02.2024;-0,5;3
north;02.03.2024;;4,5
"""
TEXTS = {
    "clean": CLEAN,
    "title": "Plant growth in the trial\nTarget:,growth\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\nS", "\n\n,,\nS"),
    "missing marks": CLEAN.replace(",,", ",n/a,"),
    "total": CLEAN + "Total,,1200,9.75\n",
    "total and average": CLEAN + "Total,,1200,9.75\nAverage,,600,3.25\n",
    "footer": CLEAN + "\nSource: the trial\n",
    "comments": CLEAN.replace("\nS", '\n# checked, "twice\n# a, b, c\nS'),
    "none among numbers": CLEAN.replace(",,", ",None,"),
    "spaces and a tab": CLEAN.replace(",,", " ?\t").replace(",", "  "),
    "numpy's header": "# " + CLEAN.replace(",,", " nan ").replace(",", " "),
    "spellings": CLEAN.replace("north,2024-03", " North.,2024-03"),
    "quoted thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "money": CLEAN.replace("1200.5", '"$1,200.50"').replace("-0.5", "($0.50)"),
    "units": CLEAN.replace("1200.5", "1200.5 mg").replace("-0.5", "-0.5mg"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "pandas' index": FRAME.to_csv(),
    "pandas' index, twice": FRAME.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "readr's index": FRAME.rename_axis("...1").to_csv(),
    "R's write.table": FRAME.to_csv(sep=" ", index_label=False, quoting=1),
    "a total in the second column": CLEAN + ",Total (all),1200,9.75\n",
    "an id": FRAME.rename_axis("plantId").to_csv(),
    **{
        form: FRAME.to_csv(index=False, date_format=form)
        for form in [
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d-%b-%y",
            "%Y%m%d",
            "%B %d, %Y",
            "%Y/%m/%d 0:00",
        ]
    },
}
FILES = {name: text.encode() for name, text in TEXTS.items()} | {
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas in windows-1252": GERMAN.encode("cp1252"),
}


def assert_is_the_frame(found):
    assert (
        found.astype(str).to_numpy().tolist() == FRAME.astype(str).to_numpy().tolist()
    )
    assert [dtype.kind for dtype in found.dtypes] == list("OMff")


def column(cells, *flags):
    write([["z", "growth"], *([cell, 0.5] for cell in cells)])
    return columns(*flags)["z"]


@pytest.mark.parametrize("name", FILES)
def test_the_same_table_however_it_is_written(name):
    Path("table").write_bytes(FILES[name])
    assert_is_the_frame(columns())


@pytest.mark.parametrize(
    ("path", "save"),
    [
        ("a.csv.gz", lambda path: FRAME.to_csv(path)),
        ("a.TSV.GZ", lambda path: FRAME.to_csv(path, sep="\t", compression="gzip")),
        ("a.parquet", lambda path: FRAME.set_axis([7, 2, 5]).to_parquet(path)),
        ("a.parquet", lambda path: FRAME.astype({"site": "category"}).to_parquet(path)),
        ("a.xlsx", lambda path: FRAME.to_excel(path, startrow=3, startcol=2)),
    ],
)
def test_the_same_table_in_each_format(path, save):
    save(path)
    assert_is_the_frame(columns(path=path))


@pytest.mark.parametrize("save", ["to_parquet", "to_excel"])
def test_stored_numbers_have_no_decimal_mark(save):
    path = "a.xlsx" if save == "to_excel" else "a.parquet"
    frame = pd.DataFrame({"x": ["1,5", "2.000"], "growth": [1.234, 0.1]})
    getattr(frame if save == "to_excel" else frame.astype({"growth": "f4"}), save)(path)
    assert columns(path=path).to_numpy().tolist() == [[1.5, 1.234], [2000, 0.1]]


def test_the_sheet_is_the_one_with_the_target(capsys):
    with pd.ExcelWriter("a.xlsx") as book:
        FRAME[["site"]].to_excel(book, sheet_name="notes")
        FRAME.to_excel(book, sheet_name="trial")
    assert_is_the_frame(columns(path="a.xlsx"))
    with pd.ExcelWriter("a.xlsx", mode="a") as book:
        FRAME[:1].to_excel(book, sheet_name="pilot")
    assert "--sheet" in refusal(capsys, "compare", "a.xlsx", *QUICK)
    assert len(columns("--sheet", "pilot", path="a.xlsx")) == 1


def test_a_merged_cell_counts_for_each_of_its_rows():
    index = pd.MultiIndex.from_product(
        [["north", "south"], [1, 2]], names=["site", "n"]
    )
    pd.DataFrame({"growth": 0.5}, index).to_excel("a.xlsx", merge_cells=True)
    assert columns(path="a.xlsx")["site"].tolist() == 2 * ["north"] + 2 * ["south"]


def test_the_encoding_can_be_given(capsys):
    Path("table").write_bytes("site,growth\nŁódź,1\n".encode("cp1250"))
    assert columns("--encoding", "cp1250")["site"].tolist() == ["Łódź"]
    for name in "utf-8", "klingon":
        line = refusal(capsys, "compare", "table", *QUICK, "--encoding", name)
        assert f"another --encoding than {name}" in line


@pytest.mark.parametrize(("mark", "value"), [(".", 1.234), (",", 1234)])
def test_an_unclear_decimal_mark_is_a_flag(mark, value):
    Path("table").write_text("x;growth\n1;1.234\n")
    assert columns("--decimal", mark)["growth"].tolist() == [value]


@pytest.mark.parametrize(("flag", "month"), [("--day-first", 2), ("--month-first", 1)])
def test_an_unclear_order_of_day_and_month_is_a_flag(flag, month):
    with pytest.raises(TableError, match=f"Line 3 has '01/02/2024'.*{flag}"):
        column(["01/01/2024", "01/02/2024"])
    assert columns(flag)["z"].dt.month.tolist() == [1, month]


def test_years_of_two_digits():
    assert column(["01/15/50", "01/15/05"]).dt.year.tolist() == [1950, 2005]
    with pytest.raises(TableError, match="--year-first"):
        column(["24-01-06", "24-01-07"])
    assert columns("--year-first")["z"].astype(str).tolist() == [
        "2024-01-06",
        "2024-01-07",
    ]


def test_an_open_end_is_missing():
    assert column(["2024-01-05", "9999-12-31"]).isna().tolist() == [False, True]


def test_parquet_keeps_periods_a_named_index_and_rows_of_gaps():
    months = pd.PeriodIndex(["2024-01", None], freq="M")
    frame = pd.DataFrame({"month": months, "growth": [1, None]})
    frame.rename_axis("plot").to_parquet("a.parquet")
    found = columns(path="a.parquet")
    assert found["plot"].tolist() == [0, 1]
    assert found["month"].tolist() == [pd.Timestamp("2024-01-01"), pd.NaT]


def test_a_counter_of_any_name_is_left_out_if_the_target_is_sorted():
    x, y = np.random.default_rng(0).normal(size=(2, 20))
    for target, features in (y, ["X", "x2"]), (np.sort(y), ["x2"]):
        write([["X", "x2", "growth"], *zip(range(1, 21), x, target, strict=True)])
        assert list(problem()[0].X) == features


def test_a_target_of_true_and_false():
    write([["x", "growth"], *([i / 2, i % 3 == 0] for i in range(12))])
    assert problem()[0].y.tolist() == [1, 0, 0] * 4


def test_a_row_that_spells_the_target_is_no_header():
    Path("table").write_text(",stage,growth\np1,seed,1\np2,Growth,NA\n")
    assert columns()["stage"].tolist() == ["seed", "Growth"]


def test_times_of_day_months_and_zones():
    assert column(["9:30", "2:05 pm"]).tolist() == [time(9, 30), time(14, 5)]
    assert column(["Jan-24", "Feb-25"]).dt.year.tolist() == [2024, 2025]
    local = column(["2024-03-30T12:00+01:00", "2024-03-31T12:00+02:00"])
    assert [moment.hour for moment in local] == [12, 12]
    assert local.iloc[1] - local.iloc[0] == pd.Timedelta(hours=23)
    assert column(["30 Mar 2024 12:00 GMT+0100"]).iloc[0] == local.iloc[0]


@pytest.mark.parametrize(
    "labels",
    [
        ["# 1", "# 2", "A3"],
        ["None", "full", "NA", "EU"],
        ["average", "m²", "№ 4", "3 ℃"],
        ["AA", "Aa", "aa"],
        ["01067", "80331"],
        ["0", "1", "2", "3+"] * 3,
        ["3rd", "3rd", "3rd", "1st", "2nd"] * 3,
        ["2019-20", "2020-21"],
    ],
)
def test_labels_that_look_special_are_categories(labels):
    assert column(labels).tolist() == labels


def test_categories_can_be_declared():
    labels = ["1", "1.0", "2A", "2a", "null"]
    assert column(labels, "--categories", "z").tolist() == labels


def test_a_repeated_header_may_hold_symbols():
    Path("table").write_text("m²,℃,growth\n1,2,3\n" * 2, encoding="utf-8")
    assert columns()["growth"].tolist() == [3, 3]


def test_a_code_for_missing_is_noticed_and_can_be_declared(capsys):
    rows = [f"{i};{i},5" for i in range(12)] + ["12;-200", "13;-200,0"]
    Path("table").write_text("\n".join(["x;growth", *rows]))
    assert problem()[0].y.min() == -200
    assert "line 14 and 1 more. If it means missing" in capsys.readouterr().out
    assert problem("--missing", "-200")[0].y.tolist() == [i + 0.5 for i in range(12)]
    assert "Warning" not in capsys.readouterr().out


def test_a_dropped_column_is_not_parsed():
    Path("table").write_text("Flat,x,growth\n1,1,2\n2,2,3\n2A,3,4\n")
    assert list(columns("--drop", "flat")) == ["x", "growth"]
    with pytest.raises(TableError, match="No column is named 'flats'"):
        columns("--drop", "flats")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a header"),
        ("x,growth\n", "no rows"),
        ("x,grwth\n1,2\n", "Did you mean 'grwth'"),
        ("x;growth\n1;1.234\n", "--decimal"),
        ("x,growth\n1,2\n\n2,3\nabout 3,4\n", "Line 5 has 'about 3' in 'x'"),
        ("x,growth\n1.5,2\n2.5#,3\n3.5#,4\n", "Line 3 has '2.5#' in 'x'"),
        ("x,growth\n70 kg,2\n80 kg,3\n150 lb,4\n", "Line 4 has '150 lb'"),
        ("x,growth\n1 mW,2\n2 mW,3\n5 MW,4\n", "Line 4 has '5 MW'"),
        ("x,growth\n" + "1.5,2\n2.5*,3\n" * 4, "Line 3 has '2.5*'"),
        ('x,growth\n"a,1\nb,2\n"c,3\n', "line 2 enclose other rows"),
        ("x,growth\n1.2k,2\n3.4k,3\n950,4\n", "Line 4 has '950'"),
        ("x,growth\n13/1/24,2\n14/1/24,3\n1/15/24,4\n", "Line 4 has '1/15/24'"),
        ("x,growth\n2024-01-30,2\n2024-02-30,3\n", "Line 3 has '2024-02-30'"),
        ("x,growth\n2024-01-30,2\n2024-01-31,2\n12,3\n", "Line 4 has '12'"),
        ("x,growth\n1,2\n1,5,2,5\n", "Line 3 has more fields"),
        ('x,growth\n"1,2\n', "quotation marks"),
        ("x,growth\n1,10³\n2,10⁵\n3,250\n", "Line 2 has '10³'"),
        ("x,growth\n1,2\n2,3\n3,1%2\n", "Line 4 has '1%2'"),
        ("x,growth\n1,1e999\n", "Line 2 has '1e999'"),
        ("x,x,growth\n1,2,3\n", "repeats ['x']"),
        ("x,growth\n1,tall\n", "'tall' in 'growth'. The target must hold numbers"),
        ("x,growth\n1,\n", "'growth' is empty"),
        ("x,growth\n" + "".join(f"1,{y}\n" for y in range(12)), "No column is left"),
        ("x,growth\n1,2\n2,3\n", "2 usable row"),
        ("x,growth\n" + "".join(f"{x},1\n" for x in range(12)), "constant"),
        ("PK\3\4", "not a text file"),
    ],
)
def test_a_bad_file_gets_one_line_that_names_the_cause(capsys, text, message):
    Path("table").write_text(text, encoding="utf-8")
    assert message in refusal(capsys, "compare", "table", *QUICK)


@pytest.mark.parametrize("path", ["a.xlsx", "a.parquet", "a.csv.gz", "absent", "."])
def test_a_file_that_cannot_be_opened(capsys, path):
    if path.startswith("a."):
        Path(path).write_text(CLEAN, encoding="utf-8")
    assert f"{path}: Cannot read it" in refusal(capsys, "compare", path, *QUICK)


@pytest.mark.parametrize("path", ["a.csv", "a.csv.gz", "a.parquet", "a.xlsx"])
def test_a_file_past_the_limit_is_refused_even_if_it_is_packed(
    capsys, monkeypatch, path
):
    monkeypatch.setattr(_files, "_MOST_BYTES", 30_000)
    frame = pd.DataFrame(0.5, range(4000 if "csv" in path else 1000), [*"abcdefgh"])
    ending = {"xlsx": "excel", "gz": "csv"}.get(end := path.split(".")[-1], end)
    getattr(frame, f"to_{ending}")(path, index=False)
    assert (os.path.getsize(path) < 30_000) == (path != "a.csv")
    assert "limit of 100 MB" in refusal(capsys, "compare", path, *QUICK)


PIECES = [
    *(c.encode() for c in ",;\t| \"'\n\r#.-%³٣é\0\ufeff/:"),
    *(b"\xff", b"growth", b"Total", b"none", b"1e999", b"\n# ", b'" ' * 200),
    gzip.compress(b"a", mtime=0),
]


def test_a_damaged_file_gives_a_table_or_a_message():
    rng, n_tables = random.Random(0), 0
    n_files = int(os.environ.get("SKCDE_FUZZ_FILES", 100))
    for _ in range(n_files):
        data = bytearray(rng.choice(list(FILES.values())))
        for _ in range(rng.randint(1, 4)):
            at = rng.randint(0, len(data))
            data[at : at + rng.choice([0, 0, 1, 3, 20])] = rng.choice([b"", *PIECES])
        Path("table").write_bytes(data)
        try:
            found = columns()
        except TableError:
            continue
        assert not np.isinf(found.select_dtypes(float)).any(axis=None), data
        n_tables += 1
    assert 0.1 < n_tables / n_files < 0.9
