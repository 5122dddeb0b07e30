"""Saved models open in another process, and in every later release."""

import gzip
import io
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import joblib
import pytest
from estimators import hasty, noisy_sine
from numpy.testing import assert_allclose, assert_array_equal

import skcde
from skcde.base import FORMAT_VERSION

FOLDER = Path(__file__).parent / "saved_models"
MAKE = runpy.run_path(str(FOLDER / "make.py"))

IN_ANOTHER_PROCESS = """
import pickle, runpy, sys, joblib
answers = runpy.run_path(sys.argv[1])["answers"]
with open(sys.argv[2], "rb") as file:
    copies = pickle.load(file), joblib.load(sys.argv[3], mmap_mode="r")
results = [[answers(model, data) for _, model, data in copy] for copy in copies]
pickle.dump(results, sys.stdout.buffer)
"""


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


def test_fitted_state_holds_nothing_that_another_library_could_change(models):
    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            packages.add(module.split(".")[0])
            return super().find_class(module, name)

    packages = set()
    Recorder(io.BytesIO(pickle.dumps(models))).load()
    assert packages <= {"skcde", "numpy", "builtins"}
    assert {model.format_version_ for _, model, _ in models} == {FORMAT_VERSION}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_models_of_every_format_still_answer(version):
    with gzip.open(FOLDER / f"format_{version}.pickle.gz") as file:
        saved = pickle.load(file)
    assert len(saved) >= 25
    for name, (blob, data, expected) in saved.items():
        result = MAKE["answers"](pickle.loads(blob), data)
        assert_allclose(result, expected, atol=1e-5, err_msg=name)


def test_a_newer_format_is_refused():
    model = hasty(skcde.KCEF).fit(*noisy_sine(20))
    model.format_version_ = FORMAT_VERSION + 1
    with pytest.raises(ValueError, match=r"format \d+.*Upgrade skcde"):
        pickle.loads(pickle.dumps(model))
