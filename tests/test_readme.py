import re
from pathlib import Path

import numpy as np


def test_the_readme_example_runs(capsys):
    text = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec(example, {})
    output = capsys.readouterr().out
    assert np.isfinite(float(output.splitlines()[0]))
    assert "EpsilonKDE" in output
