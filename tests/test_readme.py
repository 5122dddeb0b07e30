import re
from pathlib import Path

from numpy.testing import assert_allclose
from scipy.stats import poisson


def test_the_readme_example_forecasts_the_true_counts():
    text = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec(example, names := {})
    levels = [0.05, 0.5, 0.95]
    assert_allclose(
        names["dist"].quantile(levels), poisson.ppf(levels, [[20], [50]]), 0.15
    )
