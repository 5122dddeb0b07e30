"""Run a subcommand, and turn what goes wrong into one line."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from ._arguments import parse_arguments
from ._text import TableError

_EXTRA = [
    "pandas",
    "matplotlib",
    "chardet",
    "dateutil",
    "jinja2",
    "openpyxl",
    "pyarrow",
    "python_calamine",
]


def main(argv: Sequence[str] | None = None) -> None:
    options = parse_arguments(argv)
    if absent := [name for name in _EXTRA if find_spec(name) is None]:
        sys.exit(
            f"skcde: The command needs {', '.join(absent)}. "
            'Install them with: pip install "skcde[cli]"'
        )
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names may be in any script.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"Warning: {message}", file=sys.stderr
            )
            import_module(f"._{options.command}", __package__).run(options)
    except BrokenPipeError:  # The reader has left, and Python would say so on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (OSError, ValueError, MemoryError) as error:
        place = f"{options.file}: " if isinstance(error, TableError) else ""
        cause = str(error) or "There is not enough memory."
        sys.exit(" ".join(f"skcde: {place}{cause}".splitlines()))
    except KeyboardInterrupt:
        sys.exit(130)
