"""A benchmark's timings under two commits of skcde, and their ratios.

    python examples/benchmarks/two_commits.py OLD NEW COMMAND ...

OLD and NEW are revisions of git, or ``.`` for the working tree. COMMAND runs under
each in turn, so that drift hits both alike, with that revision's ``skcde`` first on
PYTHONPATH. Of each line ``LABEL: NUMBER UNIT`` that it prints, the least number counts.
Run a script, since ``python -c`` and ``-m`` import from the current folder first.
"""

import argparse
import io
import os
import re
import subprocess
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIGURE = re.compile(r"^(.+): +(\d[\d.]*(?:e[-+]?\d+)?) (\w+)", re.M)


def exported(revision, folder):
    """Return a folder that holds the package as it is at `revision`."""
    if revision == ".":
        return ROOT
    archive = subprocess.check_output(["git", "archive", revision, "skcde"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def figures(command, folder):
    """Return ``{(label, unit): number}`` from one run."""
    paths = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    output = subprocess.check_output(command, env=environment, text=True)
    return {(label, unit): float(n) for label, n, unit in FIGURE.findall(output)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=3, help="runs under each")
    parser.add_argument("old")
    parser.add_argument("new")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if not arguments.command:
        parser.error("give the command that prints the timings")

    old, new = {}, {}
    with tempfile.TemporaryDirectory() as a, tempfile.TemporaryDirectory() as b:
        sides = (old, exported(arguments.old, a)), (new, exported(arguments.new, b))
        for least, folder in sides * arguments.repeats:
            for key, value in figures(arguments.command, folder).items():
                least[key] = min(value, least.get(key, value))
    shared = [key for key in old if key in new]
    if not shared:
        raise SystemExit("The command printed no 'LABEL: NUMBER UNIT' under both.")
    width = max(len(label) for label, _ in shared)
    print(f"{'':{width}}    {arguments.old:>10.9}{arguments.new:>10.9}  new / old")
    for label, unit in shared:
        then, now = old[label, unit], new[label, unit]
        ratio = now / then if then else float("nan")
        print(f"{label:{width}} {unit:<3}{then:10.3g}{now:10.3g}{ratio:11.2f}")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        raise SystemExit(str(error)) from None
