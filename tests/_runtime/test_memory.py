import numpy as np
import pytest
from sklearn import config_context

from skcde._runtime import check_memory, row_blocks


def test_blocks_cover_the_rows_and_follow_working_memory():
    with config_context(working_memory=1):
        small = row_blocks(1000, 100)
    assert len(small) > len(row_blocks(1000, 100)) == 1
    assert (
        np.concatenate([np.arange(1000)[b] for b in small]) == np.arange(1000)
    ).all()


def test_a_refusal_gives_the_size_and_the_remedy():
    with pytest.raises(MemoryError, match=r"It needs about 8,000,000\.0 GB.*Use less"):
        check_memory(1e15, "It", "Use less.")


def test_the_limit_of_a_parent_control_group_counts(monkeypatch):
    files = {
        "/proc/self/cgroup": "0::/job/step\n",
        "/sys/fs/cgroup/job/step/memory.max": "max\n",
        "/sys/fs/cgroup/job/memory.max": "100000000\n",
    }
    monkeypatch.setattr(
        "pathlib.Path.read_text", lambda path: files.get(path.as_posix(), "")
    )
    with pytest.raises(MemoryError, match=r"can have 0\.1 GB"):
        check_memory(2e7, "It", "Use less.")
