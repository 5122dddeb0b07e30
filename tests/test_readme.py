import re
from pathlib import Path


def test_the_readme_example_runs(capsys):
    text = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec(example, {})
    output = capsys.readouterr().out
    # A normal law that ignores X scores -5.73, and one about a linear fit -5.20.
    assert -5.45 < float(output.splitlines()[0]) < -4.9
    assert "EpsilonKDE" in output
