import re
from pathlib import Path

from numpy.testing import assert_allclose
from scipy.stats import poisson


def test_the_readme_example_forecasts_the_true_counts():
    text = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec(example, names := {})
    low, median, high = names["dist"].quantile([0.05, 0.5, 0.95]).T
    truth = poisson([20, 50])
    assert_allclose(median, truth.median(), rtol=0.1)
    assert_allclose(truth.cdf(high) - truth.cdf(low - 1), 0.92, atol=0.06)
