"""Saved objects open in another process, and in every later release."""

import gzip
import io
import pickle
import re
import runpy
import shutil
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from estimators import hasty, noisy_sine
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone

import skcde
from skcde._persistence import FORMAT_VERSION, _format_1
from skcde.cli import main

FOLDER = Path(__file__).parent / "saved_models"
MAKE = runpy.run_path(str(FOLDER / "make.py"))
answers = runpy.run_path(str(FOLDER / "objects.py"))["answers"]
QUESTIONS = runpy.run_path(str(FOLDER / "questions.py"))

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

IN_ANOTHER_PROCESS = """
import pickle, runpy, sys, joblib
with open(sys.argv[2], "rb") as file:
    copies = pickle.load(file), joblib.load(sys.argv[3], mmap_mode="r")
answers = runpy.run_path(sys.argv[1])["answers"]
results = [[answers(model, data) for _, model, data in copy] for copy in copies]
pickle.dump(results, sys.stdout.buffer)
"""


@cache
def fixtures(name):
    with gzip.open(FOLDER / f"{name}.pickle.gz") as file:
        return pickle.load(file)


# An estimator that comes after a format's first release brings a file of its own.
FORMAT_2 = {
    name: entry
    for path in sorted(FOLDER.glob("format_2*.pickle.gz"))
    for name, entry in fixtures(path.name.removesuffix(".pickle.gz")).items()
}


FORMAT_3 = fixtures("format_3")


def names_of(blob):
    """Return the modules and names that a pickle refers to."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(blob)).load()
    return names


def names_in(thing):
    return names_of(pickle.dumps(thing))


def own_names_in(thing):
    return {pair for pair in names_in(thing) if pair[0].startswith("skcde")}


@pytest.fixture(scope="module")
def models():
    return list(MAKE["fitted_models"]())


def test_pickle_and_joblib_give_the_same_numbers_in_a_fresh_process(models, tmp_path):
    expected = [MAKE["answers"](model, data) for _, model, data in models]
    (tmp_path / "a").write_bytes(pickle.dumps(models))
    joblib.dump(models, tmp_path / "b")
    paths = FOLDER / "make.py", tmp_path / "a", tmp_path / "b"
    output = subprocess.check_output([sys.executable, "-c", IN_ANOTHER_PROCESS, *paths])
    for results in pickle.loads(output):
        for result, value in zip(results, expected, strict=True):
            assert_array_equal(result, value)


def test_skops_gives_the_same_numbers_for_models_of_every_format(models):
    old = [*fixtures("format_1").values(), *FORMAT_2.values()]
    pairs = [(pickle.loads(blob), QUESTIONS["tables"](data)) for blob, data, _ in old]
    X, y = noisy_sine(60)
    weighted = skcde.ConformalRegion(skcde.EpsilonKDE()).fit(X, y, 1 + np.abs(y))
    for model, data in [*pairs, *(entry[1:] for entry in models), (weighted, (X, y))]:
        blob = skops.io.dumps(model)
        copy = skops.io.loads(blob, skops.io.get_untrusted_types(data=blob))
        assert_array_equal(answers(copy, data), answers(model, data))


def test_a_pickle_names_one_function_of_skcde_and_no_other_library(models):
    assert own_names_in(models) == {("skcde._persistence", "restore")}
    packages = {module.split(".")[0] for module, _ in names_in(models)}
    assert packages <= {"skcde", "numpy", "builtins"}
    assert {model.format_version_ for _, model, _ in models} == {FORMAT_VERSION}


def test_models_of_format_1_still_answer():
    assert len(fixtures("format_1")) >= 25
    for name, (blob, data, expected) in fixtures("format_1").items():
        result = MAKE["answers"](pickle.loads(blob), data)
        assert_allclose(result, expected, rtol=0, atol=1e-9, err_msg=name)


def loaded_whole(blob, data, expected, tolerance=1e-9):
    thing = pickle.loads(blob)
    for copy in thing, pickle.loads(pickle.dumps(thing)):
        assert_allclose(answers(copy, data), expected, rtol=0, atol=tolerance)
    kind = type(thing).__name__
    assert kind in repr(thing) or kind in ("Comparison", "Scorer")
    assert own_names_in(thing) == {("skcde._persistence", "restore")}
    return thing


def assert_same_reply(result, expected):
    assert result.keys() == expected.keys()
    for method, values in expected.items():
        assert_allclose(result[method], values, rtol=1e-4, atol=1e-4, err_msg=method)


@pytest.mark.parametrize("name", FORMAT_2)
def test_an_object_of_format_2_is_whole(name):
    blob, data, expected = FORMAT_2[name]
    data = QUESTIONS["tables"](data)
    # Some learners compute in single precision, whose rounding varies with the BLAS.
    thing = loaded_whole(blob, data, expected, 1e-4)
    assert (len(expected) or "unfitted" in name) and np.isfinite(expected).all()
    if hasattr(thing, "fit"):
        assert clone(thing).get_params(False).keys() == thing.get_params(False).keys()


@pytest.mark.parametrize("name", fixtures("answers_of_format_2")["replies"])
def test_a_model_of_format_2_gives_every_answer_as_before(name):
    thing = pickle.loads(FORMAT_2[name][0])
    replies = fixtures("answers_of_format_2")["replies"][name]
    for question, (data, expected) in replies.items():
        assert_same_reply(QUESTIONS["reply"](thing, question, data), expected)


def test_format_2_has_every_tag_of_its_release():
    tags = set(fixtures("answers_of_format_2")["tags"])
    held = set().union(*(QUESTIONS["tags_in"](blob) for blob, *_ in FORMAT_2.values()))
    assert len(tags) == 121
    assert not tags - held


@pytest.mark.parametrize("name", FORMAT_3["objects"])
def test_an_object_of_format_3_is_whole_and_gives_every_answer_as_before(name):
    blob, data, expected = FORMAT_3["objects"][name]
    thing = loaded_whole(blob, QUESTIONS["tables"](data), expected, 1e-4)
    for question, (asked, expected) in FORMAT_3["replies"][name].items():
        assert_same_reply(QUESTIONS["full_reply"](thing, question, asked), expected)


def test_a_model_that_the_command_saved_in_format_3_predicts_as_before(tmp_path):
    blob, table, expected = FORMAT_3["command"]
    model, new, out = (tmp_path / name for name in ("model", "new.csv", "out.csv"))
    model.write_bytes(blob)
    new.write_text(table)
    main(["predict", str(model), str(new), "--output", str(out)])
    frames = (
        pd.read_csv(f, sep=";", decimal=",") for f in (out, io.StringIO(expected))
    )
    pd.testing.assert_frame_equal(*frames, rtol=1e-4)


def test_format_3_has_every_estimator_and_every_tag_of_its_release():
    objects = FORMAT_3["objects"]
    held = set().union(*(QUESTIONS["tags_in"](blob) for blob, *_ in objects.values()))
    assert len(FORMAT_3["tags"]) == 169
    assert not set(FORMAT_3["tags"]) - held
    public = {name for name in skcde.__all__ if hasattr(getattr(skcde, name), "fit")}
    assert public <= {name.split(",")[0] for name in objects}


@pytest.mark.parametrize("name", fixtures("format_1_objects"))
def test_an_object_of_format_1_is_whole(name):
    blob, data, expected = fixtures("format_1_objects")[name]
    thing = loaded_whole(blob, data, expected)
    if hasattr(thing, "fit"):
        for model in clone(thing), thing:
            assert np.isfinite(answers(model.fit(*data), data)).all()


def test_format_1_opens_before_skcde_is_imported(tmp_path):
    blob, _, _ = fixtures("format_1_objects")["Distribution, ResidualKCEF"]
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer))"
    output = subprocess.check_output([sys.executable, "-c", program], input=blob)
    assert b"Distribution(rows=3, columns=2)" in output


def test_every_name_of_format_1_is_listed_and_none_is_taken_by_another_class():
    listed = {(m, name) for m, names in _format_1._MODULES.items() for name in names}
    for file in "format_1", "format_1_objects":
        for blob, _, _ in fixtures(file).values():
            assert {p for p in names_of(blob) if p[0].startswith("skcde")} <= listed
    for module, name in listed:
        found = getattr(import_module(module), name)
        assert repr(found) == repr(_format_1._resolve(module, name))


def test_format_1_opens_after_a_package_and_a_class_are_renamed(tmp_path):
    skipped = shutil.ignore_patterns("__pycache__")
    package = tmp_path / "skcde"
    shutil.copytree(Path(skcde.__file__).parent, package, ignore=skipped)
    (package / "conformal").rename(package / "elsewhere")
    for path in set(package.rglob("*.py")) - {package / "_persistence/_format_1.py"}:
        text = re.sub(
            r'(?<=[."])conformal(?=[ "])', "elsewhere", path.read_text("utf-8")
        )
        path.write_text(re.sub(r'(?<!")\bRing\b(?!")', "Hoop", text), "utf-8")
    program = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)))"
    for name, expected in [
        ("ConformalRegion, unfitted", b"skcde.elsewhere."),
        ("truth of a ring", b"Hoop"),
    ]:
        blob, command = fixtures("format_1_objects")[name][0], [sys.executable, "-c"]
        output = subprocess.check_output([*command, program], input=blob, cwd=tmp_path)
        assert expected in output


def test_a_newer_format_is_refused():
    model = hasty(skcde.KCEF).fit(*noisy_sine(20))
    model.format_version_ = FORMAT_VERSION + 1
    with pytest.raises(ValueError, match=r"format \d+.*Upgrade skcde"):
        pickle.loads(pickle.dumps(model))


def test_a_parameter_that_a_pickle_lacks_takes_its_default():
    model = skcde.EpsilonKDE(epsilon=2)
    del model.min_neighbors
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.get_params() == skcde.EpsilonKDE(epsilon=2).get_params()


def test_a_users_subclass_and_metadata_requests_survive(monkeypatch):
    Mine = type("Mine", (skcde.EpsilonKDE,), {"__module__": "skcde"})
    monkeypatch.setattr(skcde, "Mine", Mine, raising=False)
    with config_context(enable_metadata_routing=True):
        model = Mine().set_score_request(sample_weight=True).fit(*noisy_sine(20))
    loaded = pickle.loads(pickle.dumps(model))
    assert type(loaded) is Mine
    assert loaded.get_metadata_routing().score.requests == {"sample_weight": True}
