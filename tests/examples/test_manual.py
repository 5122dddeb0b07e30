"""The examples of this manual, and of the first release's, run and print the same."""

import doctest
import re
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
NUMBER = re.compile(r"-?\d+\.\d*")
FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS

PAGES = {
    page.stem: text
    for page in sorted((HERE.parents[1] / "doc").glob("*.rst"))
    if ">>>" in (text := page.read_text(encoding="utf-8"))
}
_, *parts = re.split(
    r"^== (\w+)$", (HERE / "manual_of_0_1.txt").read_text("utf-8"), flags=re.M
)
FIRST_PAGES = dict(zip(parts[::2], parts[1::2], strict=True))


class AboutTheSame(doctest.OutputChecker):
    """A fit may have got better, so a rounded decimal may have moved by one digit."""

    def check_output(self, want, got, optionflags):
        if not super().check_output(NUMBER.sub("#", want), NUMBER.sub("#", got), FLAGS):
            return False
        pairs = zip(NUMBER.findall(want), NUMBER.findall(got), strict=True)
        return all(
            np.isclose(float(a), float(b), rtol=0.03, atol=0.101) for a, b in pairs
        )


def run(name, text, checker=None):
    pytest.importorskip("pandas")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    test = doctest.DocTestParser().get_doctest(text, {}, name, name, 0)
    result = doctest.DocTestRunner(checker, False, FLAGS).run(test)
    pyplot.close("all")
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("name", PAGES)
def test_the_examples_on_a_page_run(name):
    run(name, PAGES[name])


@pytest.mark.parametrize("name", FIRST_PAGES)
def test_the_examples_of_the_first_release_still_run(name):
    text = FIRST_PAGES[name].replace("format_version_\n1", "format_version_\n2")
    # EpsilonKDE's search now picks a smaller ball there, which moves one region's end.
    text = text.replace("[ 2.4,  3.5]]", "[ 2.2,  3.5]]")
    run(name, text, AboutTheSame())
