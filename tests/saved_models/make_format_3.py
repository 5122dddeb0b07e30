"""Write ``format_3.pickle.gz``: ``python tests/saved_models/make_format_3.py``.

It needs skcde 0.3.0 with its test extra, and is never made again. The file holds an
object for every tag of that release, its replies, and a model from ``skcde fit``.
"""

import pickle
import warnings
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import make_format_2 as older
import make_format_2_answers as members
import make_format_2_parts as parts
import numpy as np
import pandas as pd
from make_format_2 import POSITIVE, hasty, record, rows
from questions import full_reply, tags_in

import skcde
from skcde._persistence._registry import _CLASSES
from skcde.base._routing import _WeightedScorer
from skcde.cli import main


def times():
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-02-20 12:00", periods=70, tz="Europe/Paris")
    X = pd.DataFrame({"price": rng.normal(size=70), "shop": ["a", "b"] * 35})
    X.insert(1, "day", [day.isoformat() for day in days])
    y = np.arange(70) / 10 + 3 * (days.day_of_week == 5) + rng.normal(0, 0.3, 70)
    for cls in skcde.ResidualKCEF, skcde.LSCDE:
        yield "dates", hasty(cls).fit(X, y), (X, y)
    yield "dates", hasty(skcde.DensityChain).fit(X), (X,)


def exposures():
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(0.2, 2, 400), rng.uniform(-2, 2, (400, 2))]
    X[0, 0] = 0
    counts = rng.poisson(X[:, 0] * np.exp(1 + np.sin(2 * X[:, 1])))
    amounts = rng.gamma(counts + 1e-9) * (counts > 0)
    for label, y in ("counts", counts), ("amounts", amounts):
        model = hasty(skcde.AutoCDE, exposure=0).fit(X, y)
        yield f"exposure, {label}", model, (X, y)
    yield "no exposure", model.predict_distribution(X[:1].repeat(3, 0)), (np.zeros(3),)


def several_columns():
    rng = np.random.default_rng(0)
    X, y = rows(60)
    counts = rng.poisson(np.exp(y))
    Y = np.c_[counts, rng.gamma(counts + 1e-9) * (counts > 0)]
    kinds = {"resolution": [1, None], "atoms": [None, [0]], **POSITIVE}
    for cls in skcde.AutoCDE, skcde.LSCDE:
        model = hasty(cls, **kinds).fit(X, Y)
        yield "count and amount", model, (X, Y)
    given = model.predict_distribution(X[:3]).condition({0: 2})
    yield "given a column", given, (1 + Y[:, 1],)
    X, y = rows(150)
    Y = np.c_[y, np.exp(X[:, 0]) * rng.normal(size=150)] * rng.lognormal(size=(150, 1))
    yield "a shared scale", hasty(skcde.ResidualKCEF).fit(X, Y), (X, Y)
    Y = X + 3 * rng.choice([-1, 1], (150, 1)) + rng.normal(0, 0.3, (150, 2))
    model = hasty(skcde.AutoCDE).fit(X, Y)
    yield "two clouds", model, (X, Y)
    yield "plain", replace(skcde.plot.CornerDisplay.from_estimator(model, X[:1])), ()
    region = skcde.ConformalRegion(hasty(skcde.LSCDE), random_state=0)
    yield "two columns", region.fit(X, Y), (X, Y)


def kernel_families():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 6.3, 200)
    ring = np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.08, (200, 2))
    table = np.c_[ring, ring.prod(1) + rng.normal(0, 0.3, 200)]
    yield "a sum of kernels", skcde.NystromKEF(20, random_state=0).fit(table), (table,)
    ring = skcde.datasets.make_ring(150, random_state=0)[0]
    table = np.c_[ring, rng.lognormal(0, 1.5, 150), rng.normal(size=150)]
    yield "warps and blocks", skcde.NystromKEF(20, random_state=0).fit(table), (table,)
    X = rng.uniform(-1, 1, (150, 1))
    y = 8.0 * (rng.random(150) < 0.5 + 0.45 * X[:, 0]) + rng.normal(size=150)
    yield "two modes", skcde.KCEF(random_state=0).fit(X, y), (X, y)


def others():
    rng = np.random.default_rng(0)
    X, y = rows(60)
    detector = skcde.OutlierDetector(hasty(skcde.NystromKEF))
    yield "plain", detector.fit(X), (X,)
    narrow = skcde.EpsilonKDE(epsilon=0.5, bandwidth=0.02)
    region = skcde.ConformalRegion(narrow, random_state=0).fit(*rows(200))
    yield "too narrow", region, (X, y)
    yield "recalibrated", region.predict_distribution(X[:3]), (y,)
    sizes = rng.lognormal(0, 1, (60, 2))
    products = sizes[:, 0] * sizes[:, 1] ** 2 * rng.lognormal(0, 0.01, 60)
    yield (
        "a product",
        hasty(skcde.AutoCDE, effort=0.2).fit(sizes, products),
        (sizes, products),
    )
    level = rng.integers(0, 30, 300)
    table = pd.DataFrame({"x": level + rng.normal(size=300)})
    table["town"], table["region"] = (
        [f"t{k}" for k in level],
        [f"r{k // 6}" for k in level],
    )
    yield "many labels", hasty(skcde.DensityChain).fit(table), (table,)
    X, y, _ = skcde.datasets.make_cosine_tasks(8, n_samples=12, random_state=0)
    meta = hasty(skcde.MetaCDE, task_column=0).fit(X, y)
    yield "a far task", skcde.adapt(meta, X[:9, 1:], y[:9] + 9), (X[:, 1:], y + 9)
    yield "plain", _WeightedScorer(skcde.metrics.get_scorer("neg_crps")), ()


def of_the_command():
    """Return a model's file, a new table, and what ``skcde predict`` made of them."""
    rng = np.random.default_rng(0)
    lines = [
        f"{1 + k % 28}/0{1 + k // 28}/2024;{['01', '2A'][k % 2]};{x:.2f} kg;{x + e:.3f}"
        for k, (x, e) in enumerate(rng.normal(3, (1, 0.2), (30, 2)))
    ]
    old = "\n".join(["day;code;mass;y", *lines]).replace(".", ",")
    new = "mass;code;day\n2,500;1;01/02/2024\n-9;2a;03/04/2024\n"
    with TemporaryDirectory() as folder:
        a, b, model, out = (f"{folder}/{n}" for n in ("a", "b", "model", "out.csv"))
        Path(a).write_text(old)
        Path(b).write_text(new)
        main(["fit", a, "--target", "y", "--missing", "-9", "--save", model])
        main(["predict", model, b, "--output", out])
        return Path(model).read_bytes(), new, Path(out).read_text()


NEW = times, exposures, several_columns, kernel_families, others
#: Of these, only the small are kept, and those with a tag that no other has.
OLD = (
    older.every_estimator_and_kind,
    older.models_of_more_rows,
    older.models_of_models,
    members.members,
    members.forecasts,
    members.wrappers,
    members.results,
    parts.chains,
    parts.others,
)


def questions(thing, data):
    for question, asked in members.questions(thing, data):
        if getattr(thing, "exposure", None) is not None and question != "seen":
            asked[0][:, 0] = 1 + np.arange(3)
        if question == "new category" and "day" in data[0]:
            later = ["2024-05-04", "2024-06-01", "2025-01-01"]
            asked[0]["day"] = [f"{day}T12:00+02:00" for day in later]
        yield question, asked


if __name__ == "__main__":
    assert skcde.__version__ == "0.3.0"
    warnings.simplefilter("ignore", UserWarning)
    for name in skcde.__all__:
        getattr(skcde, name)  # Importing a class registers its tag.
    tags, held, objects, replies = set(_CLASSES), set(), {}, {}
    for part in NEW + OLD:
        for label, thing, data in part():
            blob, plain, expected = record(thing, data)
            is_light = len(blob) < 30_000
            if part in NEW or is_light or tags_in(blob) & tags - held:
                held |= tags_in(blob) & tags
                name, thing = f"{type(thing).__name__}, {label}", pickle.loads(blob)
                objects[name] = blob, plain, expected
                replies[name] = {
                    question: (asked, full_reply(thing, question, asked))
                    for question, asked in questions(thing, plain)
                }
    assert held == tags, tags - held
    content = {"tags": sorted(tags), "objects": objects, "replies": replies}
    members.write("format_3", content | {"command": of_the_command()})
