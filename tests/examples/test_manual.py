"""The examples of the manual run, and print what it shows."""

import doctest
from pathlib import Path

import pytest

HERE = Path(__file__).parent
FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS

PAGES = {
    page.stem: text
    for page in sorted((HERE.parents[1] / "doc").glob("*.rst"))
    if ">>>" in (text := page.read_text(encoding="utf-8"))
}


@pytest.mark.parametrize("name", PAGES)
def test_the_examples_on_a_page_run(name):
    pytest.importorskip("pandas")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    test = doctest.DocTestParser().get_doctest(PAGES[name], {}, name, name, 0)
    result = doctest.DocTestRunner(verbose=False, optionflags=FLAGS).run(test)
    pyplot.close("all")
    assert result.attempted
    assert not result.failed
