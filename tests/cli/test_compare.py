import csv
import gzip
import importlib
import os
import random
from pathlib import Path

import numpy as np
import pytest

pd = pytest.importorskip("pandas")
pytest.importorskip("matplotlib")
pytest.importorskip("charset_normalizer")

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = ["table", "--target", "growth", "--methods", "EpsilonKDE", "--jobs", "1"]
CLEAN = "site,dose,growth\nnorth,1200.5,2.25\nSüd,-0.5,3\nnorth,,4.5\n"
GERMAN = "site;dose;growth\nnorth;1.200,5;2,25\nSüd;-0,5;3\nnorth;;4,5\n"
SAME_TABLE = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas in windows-1252": GERMAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": ("Plant growth in the trial\n\n" + CLEAN).encode(),
    "empty rows": CLEAN.replace("\nS", "\n\n,,\nS").encode(),
    "missing marks": CLEAN.replace(",,", ",n/a,").encode(),
    "missing target": (CLEAN + "north,7,?\n").encode(),
    "total": (CLEAN + "Total,1200,9.75\n").encode(),
    "total and average": (CLEAN + "Total,1200,9.75\nAverage,600,3.25\n").encode(),
    "comments": CLEAN.replace("\nS", '\n# checked, "twice\n# a, b, c\nS').encode(),
    "none among numbers": CLEAN.replace(",,", ",None,").encode(),
    "spaces and a tab": CLEAN.replace(",,", " ?\t").replace(",", "  ").encode(),
    "numpy's header": ("# " + CLEAN.replace(",,", " nan ").replace(",", " ")).encode(),
    "spellings": CLEAN.replace("north,,", " North.,,").encode(),
    "quoted thousands": CLEAN.replace("1200.5", '"1,200.5"').encode(),
    "trailing separators": CLEAN.replace("\n", ",\n").encode(),
}


@pytest.fixture
def script(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    return importlib.import_module("compare_methods")


@pytest.mark.parametrize("name", SAME_TABLE)
def test_the_same_table_however_it_is_written(script, name):
    Path("table").write_bytes(SAME_TABLE[name])
    X, y, *_ = script.read_table("table", "growth")
    X = X.loc[y.index]
    assert y.tolist() == [2.25, 3, 4.5]
    assert X["site"].tolist() == ["north", "Süd", "north"]
    np.testing.assert_equal(X["dose"].to_numpy(), [1200.5, -0.5, np.nan])


@pytest.mark.parametrize(("mark", "value"), [(".", 1.234), (",", 1234)])
def test_an_unclear_decimal_mark_is_an_option(script, mark, value):
    Path("table").write_text("x;growth\n1;1.234\n")
    assert script.read_table("table", "growth", mark)[1].tolist() == [value]


@pytest.mark.parametrize(
    "labels",
    [["# 1", "# 2", "A3"], ["none", "full", "none"], ["average", "m²", "№ 4", "3 ℃"]],
)
def test_labels_that_look_special_are_data(script, labels):
    rows = [f"{label},{i}.5" for i, label in enumerate(labels)]
    Path("table").write_text("\n".join(["label,growth", *rows]), encoding="utf-8")
    assert script.read_table("table", "growth")[0]["label"].tolist() == labels


def test_a_repeated_header_may_hold_symbols(script):
    Path("table").write_text("m²,℃,growth\n1,2,3\n" * 2, encoding="utf-8")
    assert script.read_table("table", "growth").y.tolist() == [3, 3]


def test_a_code_for_missing_is_noticed_and_can_be_declared(script, capsys):
    rows = [f"{i};{i},5" for i in range(12)] + ["12;-200", "13;-200,0"]
    Path("table").write_text("\n".join(["x;growth", *rows]))
    arguments = ["table", "--target", "growth"]
    assert script.load(script.parse_arguments(arguments))[1].min() == -200
    assert "-200 in 'growth', on line 14 and 1 more" in capsys.readouterr().out
    y = script.load(script.parse_arguments([*arguments, "--missing", "-200"]))[1]
    assert y.tolist() == [i + 0.5 for i in range(12)]
    assert "Warning" not in capsys.readouterr().out


PIECES = [
    *(c.encode() for c in ",;\t| \"'\n\r#.-%³٣é\0\ufeff"),
    *(b"\xff", b"growth", b"Total", b"none", b"1e999", b"\n# ", b'" ' * 200),
]


def test_a_damaged_file_gives_a_table_or_a_message(script):
    rng, n_tables = random.Random(0), 0
    n_files = int(os.environ.get("SKCDE_FUZZ_FILES", 100))
    for _ in range(n_files):
        data = bytearray(rng.choice(list(SAME_TABLE.values())))
        for _ in range(rng.randint(1, 4)):
            at = rng.randint(0, len(data))
            data[at : at + rng.choice([0, 0, 1, 3, 20])] = rng.choice([b"", *PIECES])
        Path("table").write_bytes(data)
        try:
            X, y, text, _ = script.read_table("table", "growth")
        except script.TableError:
            continue
        assert X.index.equals(text.index) and np.isfinite(y).all(), data
        n_tables += 1
    assert 0.1 < n_tables / n_files < 0.9


def test_a_dropped_column_is_not_parsed(script):
    Path("table").write_text("Flat,x,growth\n1,1,2\n2,2,3\n2A,3,4\n")
    assert list(script.read_table("table", "growth", drop=["flat"])[0]) == ["x"]
    with pytest.raises(script.TableError, match="No column is named 'flats'"):
        script.read_table("table", "growth", drop=["flats"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a header"),
        ("x,growth\n", "no rows"),
        ("x,grwth\n1,2\n", "Did you mean 'grwth'"),
        ("x;growth\n1;1.234\n", "--decimal"),
        ("x,growth\n1,2\n\n2,3\nabout 3,4\n", "Line 5 has 'about 3'.*'x'"),
        ("x,growth\n1,2\n1,5,2,5\n", "Line 3 has more fields"),
        ('x,growth\n"1,2\n', "quotation marks"),
        ("x,growth\n1,10³\n2,10⁵\n3,250\n", "Line 2 has '10³'"),
        ("x,growth\n1,2\n2,3\n3,1%2\n", "Line 4 has '1%2'"),
        ("x,growth\n1,1e999\n", "Line 2 has '1e999'"),
        ("x,x,growth\n1,2,3\n", r"repeats \['x'\]"),
        ("x,growth\n1,tall\n", "holds text, such as 'tall'"),
        ("x,growth\n1,\n", "'growth' is empty"),
        ("x,growth\n1,2\n1,3\n", "No column is left"),
        ("x,growth\n1,2\n2,3\n", "2 distinct usable row"),
        ("x,growth\n" + "".join(f"{x},1\n" for x in range(12)), "constant"),
        ("PK\3\4", "not a text file"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(script, text, message):
    Path("table").write_text(text, encoding="utf-8")
    with pytest.raises(SystemExit, match=message):
        script.main(["table", "--target", "growth"])


def test_the_bundled_data_give_a_table_and_a_picture(script, capsys):
    script.main(["--methods", "LSCDE", "EpsilonKDE", "--jobs", "1"])
    lines = capsys.readouterr().out.splitlines()
    rows = [line.split() for line in lines if line.startswith(("LS", "Ep"))]
    assert len(rows) == 2
    for row in rows:
        assert float(row[4]) > -0.56  # The CRPS of a normal law that ignores alcohol.
        assert 0.85 < float(row[7]) < 0.95
    assert Path("compare_methods.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("with_numbers", [True, False])
def test_it_says_what_it_did_to_a_file(script, capsys, with_numbers):
    rng = np.random.default_rng(0)
    doses = ["", *rng.normal(size=39)] if with_numbers else [1] * 40
    rows = [f"p{i},{'ab'[i % 2]},{x},{rng.normal()}" for i, x in enumerate(doses)]
    Path("table").write_text("\n".join(["id,site,dose,growth", *rows, "q,a,1,"]))
    script.main(QUICK)
    printed = capsys.readouterr().out
    assert "Dropped 1 row(s) with no 'growth'" in printed
    assert "Dropped the column 'id': it is text with 40 values" in printed
    assert f"given {['site', 'dose'][: 1 + with_numbers]}" in printed
    assert Path("compare_methods.png").exists()


def write(rows, **dialect):
    with open("table", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)


def predicted(script, *flags, **dialect):
    script.main([*QUICK, "--predictions", "out.csv", *flags])
    with open("out.csv", newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, **dialect))


def dealt(script, *flags):
    options = script.parse_arguments([*QUICK, *flags])
    rows = script.chosen_rows(script.load(options), options)
    return rows, *script.folds_of(rows, rows.y % 1 == 0)


@pytest.mark.parametrize(
    ("draw", "support", "resolution", "atoms", "words"),
    [
        (lambda r: r.normal(size=300), (-np.inf, np.inf), None, None, "continuous"),
        (lambda r: r.poisson(3, 300), (0, np.inf), 1, None, "a count"),
        (lambda r: r.integers(1, 6, 300), (1, 5), 1, None, "at least 1, at most 5"),
        (lambda r: r.normal(size=300).round(1), (-np.inf, np.inf), 0.1, None, "0.1"),
        (lambda r: r.normal(size=300).clip(0), (0, np.inf), None, [0], "mass at 0"),
        (lambda r: r.random(300), (0, 1), None, None, "at most 1"),
    ],
)
def test_the_kind_of_y(script, draw, support, resolution, atoms, words):
    y = pd.Series(draw(np.random.default_rng(0)), name="y", dtype=float)
    kind = script.kind_of(y)
    assert kind == {"support": support, "resolution": resolution, "atoms": atoms}
    assert words in script.described(y, **kind).splitlines()[0]


def test_predictions_stand_beside_their_rows_and_text_stays_text(script):
    notes = ["=1+1", "@SUM(A1)", "+A1", "-2+3", "007", "-5", "-", 'Süd, "x"']
    x = np.random.default_rng(0).permutation(np.linspace(0, 10, 160))
    rows = [[notes[i % 8], x[i], x[i] + np.sin(i * i) / 5] for i in range(160)]
    rows[3][2] = ""
    write([["=note", "x", "growth"], *rows])
    saved = predicted(script, "--drop", "=note", "--max-rows", "100")
    escaped = ["'" + note for note in notes[:4]] + notes[4:]
    assert [row["'=note"] for row in saved] == escaped * 20
    assert [int(row["line"]) for row in saved] == list(range(2, 162))
    means = [float(row["growth_mean"]) for row in saved]
    assert np.abs(means - x).mean() < 0.3


def test_a_long_tail_is_drawn_on_a_log_scale(script):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200)})
    y = pd.Series(rng.lognormal(3, 1.5, 200) * (rng.random(200) > 0.3), name="y")
    model = script.estimator("EpsilonKDE", script.kind_of(y), False)
    result = script.skcde.compare([model], X, y, 2, return_estimator=True)
    ax = script.picture(result, X, y).axes[0]
    heights, mesh = ax.collections[0].get_coordinates()[:, 0, 1], ax.collections[0]
    assert ax.get_ylabel() == "y (log scale)"
    masses = np.trapezoid(mesh.get_array(), heights, axis=0)
    assert np.mean(masses) == pytest.approx(0.7, abs=0.1)


def test_predictions_keep_a_files_decimal_commas(script):
    write([["x", "growth"], *([i, f"-{i},5"] for i in range(30))], delimiter=";")
    row = predicted(script, delimiter=";")[15]
    assert row["growth"] == "-15,5"
    assert abs(float(row["growth_mean"].replace(",", ".")) + 15.5) < 3


def test_weights_decide_the_fit(script):
    rng = np.random.default_rng(0)
    rows = [[*rng.normal((0, 10 * (i % 2))), 1 + 9 * (i % 2)] for i in range(100)]
    write([["x", "growth", "w"], *rows])
    means = [float(row["growth_mean"]) for row in predicted(script, "--weights", "w")]
    assert np.mean(means) == pytest.approx(100 / 11, abs=0.7)


def test_no_row_is_predicted_by_a_model_that_saw_its_group(script):
    labels = ["1", "2", "2A", *map(str, range(3, 12))]
    write([["x", "growth", "id"], *([i, i / 7, labels[i % 12]] for i in range(60))])
    rows, folds, fold_of = dealt(script, "--groups", "id", "--max-rows", "20")
    assert list(rows.X) == ["x"] and set(fold_of) == set(range(5))
    for k, (train, _) in enumerate(folds):
        seen = rows.used(rows.groups).iloc[train]
        assert not rows.groups[fold_of == k].isin(seen).any()


def test_copies_share_a_fold_unless_they_are_chance(script):
    write([["x", "growth"], *([i % 20, i % 20 + 0.5] for i in range(60))])
    rows, _, fold_of = dealt(script)
    assert fold_of.groupby(rows.y).nunique().max() == 1
    write([["x", "growth"], *([i % 2, i % 7] for i in range(140))])
    rows, _, fold_of = dealt(script)
    assert fold_of.groupby([rows.X["x"], rows.y]).nunique().min() > 1


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"])
def test_later_rows_are_predicted_from_earlier_ones(script, form):
    days = np.random.default_rng(0).permutation(80) // 2
    dates = (pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).strftime(form)
    write([["day", "growth"], *zip(dates, np.sin(np.arange(80)), strict=True)])
    rows, folds, fold_of = dealt(script, "--time", "day")
    assert rows.X["day"].tolist() == days.tolist()
    assert ((fold_of < 0) == (days < 20)).all()
    for k, (train, _) in enumerate(folds):
        assert rows.used(rows.times).iloc[train].max() < days[fold_of == k].min()


@pytest.mark.parametrize(
    ("flag", "cells", "message"),
    [
        ("--weights", ["1", "-1"], "Line 3 has '-1' in 'z'. A weight"),
        ("--weights", ["1", ""], "Line 3 has '' in 'z'. A weight"),
        ("--groups", ["a", "NA"], "Line 3 has 'NA' in 'z'. Every row"),
        ("--groups", ["a", "b"], "2 group"),
        ("--time", ["2024-01-01", "soon"], "Line 3 has 'soon'"),
        ("--time", ["01/01/2024", "01/02/2024"], "Line 3 .* day or the month"),
        ("--time", ["1", "2"], "4 distinct times"),
    ],
)
def test_a_bad_column_of_weights_groups_or_times(script, flag, cells, message):
    write([["x", "growth", "z"], *([i, i / 7, cells[i % 2]] for i in range(20))])
    with pytest.raises(SystemExit, match=message):
        script.main([*QUICK, flag, "z"])


def test_the_input_is_never_overwritten(script, capsys):
    with pytest.raises(SystemExit):
        script.main([*QUICK, "--predictions", "./table"])
    assert "must not be overwritten" in capsys.readouterr().err
