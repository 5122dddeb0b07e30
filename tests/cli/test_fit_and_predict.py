"""``skcde fit`` and ``skcde predict``."""

import os
import pickle
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from command import refusal, saved_rows, write
from numpy.testing import assert_allclose

import skcde
from skcde.cli import _output, main

NEW = pd.DataFrame(
    {
        "day": pd.to_datetime(["2024-02-01", "2024-03-02"]),
        "code": pd.Categorical(["01", "NA"]),
        "dose": [1.5, 4.0],
    }
)
ADDED = ["mean", "q0.05", "q0.25", "q0.5", "q0.75", "q0.95", "novelty"]
ADDED = [f"growth_{end}" for end in ADDED]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Return the path of a model that was fitted to a European file."""
    folder, rng = tmp_path_factory.mktemp("fit"), np.random.default_rng(0)
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=90)})
    frame["code"] = rng.choice(["01", "2A", "NA"], 90)
    dose = rng.uniform(1, 5, 90).round(2)
    frame["dose"] = [f"{x} mg".replace(".", ",") for x in dose]
    frame["growth"] = 2 * dose + 5 * (frame["code"] == "01") + rng.normal(0, 0.3, 90)
    frame.to_csv(folder / "a.csv", sep=";", decimal=",", date_format="%d/%m/%Y")
    path = str(folder / "a.pickle")
    main(["fit", str(folder / "a.csv"), "--target", "growth", "--save", path])
    return path


def predict(model, path="table", output="out.csv"):
    main(["predict", model, path, "--output", output])


def test_the_file_holds_an_ordinary_model_whose_answers_are_added(model):
    fitted = pickle.loads(Path(model).read_bytes())
    assert type(fitted) is skcde.AutoCDE
    NEW.to_csv("table", index=False)
    predict(model)
    saved = pd.read_csv("out.csv")
    assert list(saved) == [*NEW, *ADDED]
    assert_allclose(saved["growth_mean"], [8, 8], atol=0.5)
    assert_allclose(saved["growth_q0.95"], fitted.predict_distribution(NEW).ppf(0.95))
    assert_allclose(saved["growth_novelty"], fitted.novelty(NEW))


@pytest.mark.parametrize(
    "text",
    [
        "Dose;more;code;day\n1,500;x;01;01/02/2024\n4;y;NA;02/03/2024\n",
        "New plants\n\n,code,dose,day\n0,1,1.5 mg,2024-02-01\n1,NA,4 mg,2024-03-02\n",
    ],
)
def test_a_new_file_is_read_with_the_types_of_the_fit(model, text):
    Path("table").write_text(text)
    predict(model)
    saved = saved_rows(delimiter=";" if ";" in text else ",")
    means = [float(row["growth_mean"].replace(",", ".")) for row in saved]
    assert_allclose(means, pickle.loads(Path(model).read_bytes()).predict(NEW))


def test_gaps_and_new_categories_keep_their_rows(model, capsys):
    rows = [["", "01", 2], ["2024-02-01", "9Z", 2], ["2024-02-01", "", ""]]
    write([list(NEW), *rows])
    predict(model)
    assert "on line 3: '9Z'" in capsys.readouterr().out
    means = [float(row["growth_mean"]) for row in saved_rows()]
    assert_allclose(means, [9, 6, 7], atol=2.5)


def test_a_last_row_with_a_known_label_is_no_summary():
    rng = np.random.default_rng(0)
    write(
        [
            ["grade", "y"],
            *zip(["Good", "Average"] * 8, rng.normal(size=16), strict=True),
        ]
    )
    main(["fit", "table", "--target", "y", "--save", "a.pickle"])
    write([["grade"], ["Good"], ["Average"]])
    predict("a.pickle")
    assert [row["grade"] for row in saved_rows()] == ["Good", "Average"]


def test_new_names_do_not_clash(model):
    NEW.to_csv("table", index=False)
    predict(model)
    predict(model, "out.csv", "again.csv")
    assert list(pd.read_csv("again.csv")) == [*NEW, *ADDED, *(f"{n}_2" for n in ADDED)]


NOTES = ["=1+1", "@SUM(A1)", "+A1", "-2+3", "\t=A1", "007", "-5", "-", 'Süd, "x"\n2']


@pytest.mark.parametrize("output", ["a.csv", "a.tsv.gz", "a.xlsx", "a.parquet"])
def test_cells_are_kept_and_text_stays_text(model, output):
    write([["=note", *NEW], *([note, "2024-02-01", "01", 1.5] for note in NOTES)])
    predict(model, output=output)
    name, expected = "=note", NOTES
    if output == "a.xlsx":
        cells = openpyxl.load_workbook(output).active["A"]
        assert {cell.data_type for cell in cells} == {"s"}
        saved = pd.read_excel(output, dtype=object, engine="openpyxl")
    elif output == "a.parquet":
        saved = pd.read_parquet(output)
    else:
        saved = pd.read_csv(
            output, sep="," if "csv" in output else "\t", dtype={2: str}
        )
        name, expected = "'=note", [f"'{note}" for note in NOTES[:5]] + NOTES[5:]
    assert saved[name].tolist() == expected
    assert set(saved["code"]) == {"01"} and set(saved["dose"]) == {1.5}


@pytest.mark.parametrize("source", ["xlsx", "parquet"])
@pytest.mark.parametrize("output", ["csv", "xlsx", "parquet"])
def test_typed_files_keep_their_values(model, source, output):
    frame = NEW.assign(code=["2A", "01"], more=[np.nan, -1.25], flag=[True, False])
    save = frame.to_excel if source == "xlsx" else frame.to_parquet
    save(f"a.{source}", index=False)
    predict(model, f"a.{source}", f"b.{output}")
    if output == "xlsx":
        saved = pd.read_excel("b.xlsx", engine="openpyxl")
    else:
        saved = getattr(pd, f"read_{output}")(f"b.{output}")
    assert pd.to_datetime(saved["day"]).tolist() == frame["day"].tolist()
    assert saved[["code", "flag"]].to_numpy().tolist() == [["2A", True], ["01", False]]
    assert saved["more"].isna().tolist() == [True, False] and saved["more"][1] == -1.25


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("day,code\n2024-02-01,01\n", "No column is named 'dose'"),
        ("day,code,dose\n2024-02-01,01,much\n", "Line 2 has 'much' in 'dose'"),
        ("day,code,dose\n2024-02-01,01,2 g\n", "with 'g', but was with 'mg'"),
        ("day,code,dose\n2024-02-01,01,30%\n", "with '%'"),
        ("day\tcode\tdose\n2024-02-01\t01\t2.500\n", "--decimal"),
        ("day,code,dose\n2024-02-01T00:00Z,01,2\n", "time zone"),
    ],
)
def test_a_bad_file_leaves_the_old_output(model, capsys, text, message):
    Path("table").write_text(text)
    Path("out.csv").write_text("old")
    assert message in refusal(capsys, "predict", model, "table", "--output", "out.csv")
    assert Path("out.csv").read_text() == "old"


def test_a_write_that_fails_leaves_nothing_behind(model, capsys, monkeypatch):
    def fill_the_disk(path, *_):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(_output, "_write_text", fill_the_disk)
    NEW.to_csv("table")
    line = refusal(capsys, "predict", model, "table", "--output", "out.csv")
    assert "Cannot write out.csv: No space" in line and os.listdir() == ["table"]


def test_no_input_is_overwritten_under_another_name(model, capsys):
    NEW.to_csv("a.csv")
    os.link("a.csv", "b.csv")
    os.symlink(model, "c.csv")
    for command in (
        f"predict {model} a.csv --output b.csv",
        f"predict {model} a.csv --output c.csv",
        "fit a.csv --target dose --save b.csv",
    ):
        assert "must not be overwritten" in refusal(capsys, *command.split())


@pytest.mark.parametrize("data", [b"", b"day,code\n", pickle.dumps(skcde.AutoCDE())])
def test_another_file_is_no_model(capsys, data):
    Path("a").write_bytes(data)
    line = refusal(capsys, "predict", "a", "table", "--output", "out.csv")
    assert "no model from skcde fit" in line


@pytest.mark.parametrize("command", ["fit", "predict"])
def test_the_help_warns_of_pickles(capsys, command):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert "pickle" in capsys.readouterr().out
