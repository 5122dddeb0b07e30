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
