import doctest
from pathlib import Path

import pytest

DOC = Path(__file__).parents[2] / "doc"
PAGES = [p for p in sorted(DOC.glob("*.rst")) if ">>>" in p.read_text(encoding="utf-8")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_on_a_page_run(page):
    pytest.importorskip("pandas")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    flags = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    result = doctest.testfile(
        str(page), module_relative=False, optionflags=flags, encoding="utf-8"
    )
    pyplot.close("all")
    assert result.attempted
    assert not result.failed
