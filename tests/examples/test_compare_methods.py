import gzip
import importlib
import os
import random
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("pandas")
pytest.importorskip("matplotlib")
pytest.importorskip("charset_normalizer")

EXAMPLES = Path(__file__).parents[2] / "examples"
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
    X, y = script.read_table("table", "growth")
    assert y.tolist() == [2.25, 3, 4.5]
    assert X["site"].tolist() == ["north", "Süd", "north"]
    np.testing.assert_equal(X["dose"].to_numpy(), [1200.5, -0.5, np.nan])


@pytest.mark.parametrize(("mark", "value"), [(".", 1.234), (",", 1234)])
def test_an_unclear_decimal_mark_is_an_option(script, mark, value):
    Path("table").write_text("x;growth\n1;1.234\n")
    assert script.read_table("table", "growth", mark)[1].tolist() == [value]


@pytest.mark.parametrize(
    "labels", [["# 1", "# 2", "A3"], ["none", "full", "none"], ["average", "m²"] * 2]
)
def test_labels_that_look_special_are_data(script, labels):
    rows = [f"{label},{i}.5" for i, label in enumerate(labels)]
    Path("table").write_text("\n".join(["label,growth", *rows]), encoding="utf-8")
    assert script.read_table("table", "growth")[0]["label"].tolist() == labels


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
            X, y = script.read_table("table", "growth")
        except script.TableError:
            continue
        assert X.index.equals(y.index) and np.isfinite(y).all(), data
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
    script.main(["--methods", "LSCDE", "EpsilonKDE"])
    lines = capsys.readouterr().out.splitlines()
    scores = [float(line.split()[4]) for line in lines if line.startswith(("LS", "Ep"))]
    assert len(scores) == 2
    assert min(scores) > -0.56  # The CRPS of a normal density that ignores alcohol.
    assert Path("compare_methods.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("with_numbers", [True, False])
def test_it_says_what_it_did_to_a_file(script, capsys, with_numbers):
    rng = np.random.default_rng(0)
    doses = ["", *rng.normal(size=39)] if with_numbers else [1] * 40
    rows = [f"p{i},{'ab'[i % 2]},{x},{rng.normal()}" for i, x in enumerate(doses)]
    Path("table").write_text("\n".join(["id,site,dose,growth", *rows, "q,a,1,"]))
    script.main(["table", "--target", "growth", "--methods", "EpsilonKDE"])
    printed = capsys.readouterr().out
    assert "Dropped 1 row(s) with no 'growth'" in printed
    assert "Dropped the column 'id': it is text with 40 values" in printed
    assert "Encoded the text column 'site'" in printed
    assert ("Filled 1 missing value(s) of 'dose'" in printed) == with_numbers
    assert Path("compare_methods.png").exists()
