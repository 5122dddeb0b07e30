"""``skcde compare``: its rows, folds, table and files."""

import base64
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from command import QUICK, problem, refusal, saved_rows, write

import skcde
from skcde.cli import _main, main
from skcde.cli._folds import chosen_rows, split_of
from skcde.cli._kind_of_y import described, kind_of_y
from skcde.cli._picture import picture


def predicted(*flags, **dialect):
    main(["compare", "table", *QUICK, "--predictions", "out.csv", *flags])
    return saved_rows(**dialect)


def dealt(*flags):
    rows = chosen_rows(*problem(*flags), print)
    return rows, *split_of(rows, rows.y % 1 == 0)[:2]


def test_the_example_gives_a_table_and_a_picture():
    flags = [
        "compare",
        "--methods",
        "LSCDE",
        "EpsilonKDE",
        "--jobs=1",
        "--output=a.png",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "skcde", *flags],
        capture_output=True,
        text=True,
        check=True,
    )
    lines = done.stdout.splitlines()
    rows = [line.split() for line in lines if line.startswith(("LS", "Ep"))]
    assert len(rows) == 2
    for row in rows:
        assert float(row[4]) > -0.56  # The CRPS of a normal law that ignores alcohol.
        assert 0.85 < float(row[7]) < 0.95
    assert "10/10" in done.stderr
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_without_its_extra_it_says_what_to_install(capsys, monkeypatch):
    monkeypatch.setattr(_main, "find_spec", lambda name: None)
    assert 'pip install "skcde[cli]"' in refusal(capsys, "compare")


@pytest.mark.parametrize("with_numbers", [True, False])
def test_it_says_what_it_did_to_a_file(capsys, with_numbers):
    rng = np.random.default_rng(0)
    doses = ["", *rng.normal(size=39)] if with_numbers else [1] * 40
    rows = [[f"p{i}", "ab"[i % 2], x, rng.normal()] for i, x in enumerate(doses)]
    write([["name", "site", "dose", "growth"], *rows, ["q", "a", 1, ""]])
    main(["compare", "table", *QUICK, "--output", "a.svg"])
    printed = capsys.readouterr().out
    assert "Dropped 1 row(s) with no 'growth'" in printed
    assert "left out:   'name' (40 different labels" in printed
    assert ("numbers:    'dose'" if with_numbers else "(it is constant)") in printed
    assert Path("a.svg").exists()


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
def test_the_kind_of_y(draw, support, resolution, atoms, words):
    y = pd.Series(draw(np.random.default_rng(0)), name="y", dtype=float)
    kind = kind_of_y(y)
    assert kind == {"support": support, "resolution": resolution, "atoms": atoms}
    assert words in described(y, **kind).split(":")[0]


def test_predictions_stand_beside_their_rows():
    x = np.random.default_rng(0).permutation(np.linspace(0, 10, 160))
    rows = [[x[i], x[i] + np.sin(i * i) / 5] for i in range(160)]
    rows[3][1] = ""
    write([["x", "growth"], *rows])
    saved = predicted("--max-rows", "100")
    assert [int(row["line"]) for row in saved] == list(range(2, 162))
    means = [float(row["growth_mean"]) for row in saved]
    assert np.abs(means - x).mean() < 0.3


def test_a_long_tail_is_drawn_on_a_log_scale():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200)})
    y = pd.Series(rng.lognormal(3, 1.5, 200) * (rng.random(200) > 0.3), name="y")
    model = skcde.EpsilonKDE(random_state=0, **kind_of_y(y))
    result = skcde.compare([model], X, y, 2, return_estimator=True)
    ax = picture(result, X, y).axes[0]
    heights, mesh = ax.collections[0].get_coordinates()[:, 0, 1], ax.collections[0]
    assert ax.get_ylabel() == "y (log scale)"
    masses = np.trapezoid(mesh.get_array(), heights, axis=0)
    assert np.mean(masses) == pytest.approx(0.7, abs=0.1)


def test_predictions_keep_a_files_decimal_commas():
    write([["x", "growth"], *([i, f"-{i},5"] for i in range(30))], delimiter=";")
    row = predicted(delimiter=";")[15]
    assert row["growth"] == "-15,5"
    assert abs(float(row["growth_mean"].replace(",", ".")) + 15.5) < 3


def test_weights_decide_the_fit():
    rng = np.random.default_rng(0)
    rows = [[*rng.normal((0, 10 * (i % 2))), 1 + 9 * (i % 2)] for i in range(100)]
    write([["x", "growth", "w"], *rows])
    saved = predicted("--weights", "w", "--report", "a.html")
    means = [float(row["growth_mean"]) for row in saved]
    assert np.mean(means) == pytest.approx(100 / 11, abs=0.7)


def test_no_row_is_predicted_by_a_model_that_saw_its_group():
    labels = ["1", "2", "2A", *map(str, range(3, 12))]
    write([["x", "growth", "id"], *([i, i / 7, labels[i % 12]] for i in range(60))])
    rows, folds, fold_of = dealt("--groups", "id", "--max-rows", "20")
    assert list(rows.X) == ["x"] and set(fold_of) == set(range(5))
    for k, (train, _) in enumerate(folds):
        seen = rows.used(rows.groups).iloc[train]
        assert not rows.groups[fold_of == k].isin(seen).any()


def test_copies_share_a_fold_unless_they_are_chance():
    write([["x", "growth"], *([i % 20, i % 20 + 0.5] for i in range(60))])
    rows, _, fold_of = dealt()
    assert fold_of.groupby(rows.y).nunique().max() == 1
    write([["x", "growth"], *([i % 2, i % 7] for i in range(140))])
    rows, _, fold_of = dealt()
    assert fold_of.groupby([rows.X["x"], rows.y]).nunique().min() > 1


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%Y-%m-%dT06:00+02:00", "%j"])
def test_later_rows_are_predicted_from_earlier_ones(capsys, form):
    days = np.random.default_rng(0).permutation(80) // 2
    dates = (pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).strftime(form)
    born = pd.date_range("1960-01-01", periods=80, freq="MS").date
    write(
        [
            ["born", "day", "growth"],
            *zip(born, dates, np.sin(np.arange(80)), strict=True),
        ]
    )
    flags = ["--time", "day"] * (form == "%j")
    rows, folds, fold_of = dealt(*flags)
    assert ((fold_of < 0) == (days < 20)).all()
    for k, (train, _) in enumerate(folds):
        assert days[rows.y.index[train] - 2].max() < days[fold_of == k].min()
    means = [row["growth_mean"] for row in predicted(*flags, "--report", "a.html")]
    assert [mean == "" for mean in means] == list(days < 20)
    assert "Tested on later rows: the later half by 'day'" in capsys.readouterr().out
    assert dealt("--shuffle")[0].time is None


@pytest.mark.parametrize(
    ("flag", "cells", "message"),
    [
        ("--weights", ["1", "-1"], "Line 3 has '-1' in 'z'. A weight"),
        ("--weights", ["1", ""], "Line 3 has '' in 'z'. A weight"),
        ("--groups", ["a", ""], "Line 3 has '' in 'z'. Every row"),
        ("--groups", ["a", "b"], "2 group"),
        ("--time", ["2024-01-01", "soon"], "Line 3 has 'soon'"),
        ("--time", ["1", "2"], "4 distinct times"),
    ],
)
def test_a_bad_column_of_weights_groups_or_times(capsys, flag, cells, message):
    write([["x", "growth", "z"], *([i, i / 7, cells[i % 2]] for i in range(20))])
    assert message in refusal(capsys, "compare", "table", *QUICK, flag, "z")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("a.csv", "needs --target"),
        ("--target y", "needs a FILE"),
        ("a.csv --target y --weights Y", "must differ"),
        ("a.csv --target y --predictions ./a.csv", "must not be overwritten"),
        ("--report none/a.html", "no folder"),
        ("--report a.csv", "must end in"),
        ("--max-rows 3", "at least 10"),
        ("--methods Magic", "invalid choice"),
    ],
)
def test_bad_flags_get_one_line(capsys, flags, message):
    assert message in refusal(capsys, "compare", *flags.split())


@pytest.mark.parametrize("flag", ["--drop", "--categories"])
@pytest.mark.parametrize("name", ["z", "Z", "Growth"])
def test_a_column_with_a_role_is_known_under_any_spelling(capsys, flag, name):
    write([["x", "growth", "z"], *([i % 3, i / 7, i] for i in range(20))])
    line = refusal(capsys, "compare", "table", *QUICK, "--time", "z", flag, name)
    assert "has a role" in line


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.rows, self.text = set(), [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [v for name, v in attributes if name in ("src", "href")]
        self.rows += [[]] * (tag == "tr")

    def handle_data(self, data):
        self.text += data
        if self.rows and data.strip():
            self.rows[-1].append(data.strip())


def test_the_report_stands_alone_finds_what_matters_and_keeps_text_as_text():
    name, label = "<script>$_$</script>", '"><b>{{ 1 / 0 }}東京'
    rng = np.random.default_rng(0)
    dose, idle, noise = rng.normal(size=(3, 300))
    site = rng.choice([label, "north"], 300)
    frame = {"idle": idle, name: dose, "site": site, "growth": 3 * dose + noise}
    frame["growth"] += 2 * (site == label)
    pd.DataFrame(frame).to_csv("table", index=False)
    main(["compare", "table", *QUICK, "--report", "a.html"])
    html = Path("a.html").read_text(encoding="utf-8")
    page = Page(html)
    assert not page.tags & {"script", "b", "link"} and "url(" not in html
    assert name in page.text and len(page.addresses) == 9
    for address in page.addresses:
        picture = address.removeprefix("data:image/svg+xml;base64,")
        ElementTree.fromstring(base64.b64decode(picture, validate=True))
    start = page.rows.index(["Column", "Loss"]) + 1
    losses = {row[0]: float(row[1].split()[0]) for row in page.rows[start : start + 3]}
    assert list(losses) == [name, "site", "idle"]
    assert losses[name] > 1 and abs(losses["idle"]) < 0.05
    [segment] = [row for row in page.rows if row[0] == label]
    assert int(segment[1]) == (site == label).sum()
    mean = frame["growth"][site == label].mean()
    assert float(segment[2]) == pytest.approx(mean, abs=1e-3)
    assert 85 <= int(re.search(r"intervals held (\d+)% of 300", page.text)[1]) <= 97


def test_a_sound_model_of_a_rare_event_gets_no_mark():
    rng = np.random.default_rng(0)
    labels = rng.choice(["$25k_$50k", *"abcdefgh"], 400)
    write(
        [["income", "growth"], *zip(labels, 1 * (rng.random(400) < 0.08), strict=True)]
    )
    main(["compare", "table", *QUICK, "--report", "a.html", "--output", "a.png"])
    assert '<td class="off"' not in Path("a.html").read_text(encoding="utf-8")
