"""The subcommands and their flags."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .. import __version__
from ._text import key

FEWEST_ROWS, MOST_MEGABYTES = 10, 100

_METHODS = [
    "AutoCDE",
    "ResidualKCEF",
    "KCEF",
    "LSCDE",
    "EpsilonKDE",
    "MixtureDensityNetwork",
    "DDE",
]
_FILE = (
    "a table with a header: CSV or TSV, also as .gz, or .parquet, .xlsx or .xls; "
    f"at most {MOST_MEGABYTES} MB when unpacked"
)
_PICKLE = "A model file is a pickle, which can run any code: open it only if trusted."
_TABLES = ".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx"
#: The flags that name a file to write, and how its name may end.
_OUTPUTS: dict[str, dict[str, tuple[str, ...]]] = {
    "compare": {
        "report": (".html", ".htm"),
        "output": (".png", ".pdf", ".svg", ".jpg"),
        "predictions": _TABLES,
    },
    "fit": {"save": ("",)},
    "predict": {"output": _TABLES},
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _add_reading(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("how the file is written, if that is unclear")
    add, either = group.add_argument, group.add_mutually_exclusive_group().add_argument
    add("--encoding", metavar="NAME", help="of a text file, such as cp1250")
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")
    either("--day-first", dest="order", action="store_const", const="day",
        help="01/02/2024 is in February")  # fmt: skip
    either("--month-first", dest="order", action="store_const", const="month",
        help="01/02/2024 is in January")  # fmt: skip
    either("--year-first", dest="order", action="store_const", const="year",
        help="24-01-06 is in 2024")  # fmt: skip
    add("--missing", nargs="+", action="extend", default=[], metavar="CODE",
        help="values that mean missing in every column, such as -999")  # fmt: skip


def _add_roles(parser: ArgumentParser, needs_target: bool) -> None:
    group = parser.add_argument_group("what the columns are")
    add = group.add_argument
    add("--target", required=needs_target, metavar="COLUMN",
        help="the column to predict from the others")  # fmt: skip
    for flag, words in [
        ("--drop", "columns to leave out"),
        ("--categories", "columns of labels, to be taken as they are written"),
    ]:
        add(flag, nargs="+", action="extend", default=[], metavar="COLUMN", help=words)
    add("--weights", metavar="COLUMN", help="each row's weight in fits and scores")
    add("--continuous", action="store_true",
        help="do not look for steps, point masses or bounds in the target")  # fmt: skip
    either = group.add_mutually_exclusive_group().add_argument
    either("--groups", metavar="COLUMN", help="predict for new patients, shops...")
    either("--time", metavar="COLUMN",
        help="predict later rows from earlier ones (a column of dates)")  # fmt: skip
    if not needs_target:
        either(
            "--shuffle", action="store_true", help="test on random rows, despite dates"
        )


def _parser() -> ArgumentParser:
    parser = _Parser("skcde", description="Whole densities of a column of your table.")
    parser.add_argument("--version", action="version", version=f"skcde {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, more: str) -> ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}. {more}"
        return commands.add_parser(name, help=summary, description=description)

    compare = command(
        "compare",
        "rank methods on held-out rows of a file",
        "With no file, the example is scikit-learn's wines: flavanoids given alcohol.",
    )
    add = compare.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help=_FILE)
    add("--methods", nargs="+", choices=_METHODS, default=_METHODS, metavar="NAME",
        help=f"some of: {', '.join(_METHODS)}")  # fmt: skip
    add("--max-rows", type=int, default=2000, metavar="N",
        help="sample larger files (%(default)s)")  # fmt: skip
    add(
        "--jobs", type=int, metavar="N", help="fits to run at once (the cores, up to 4)"
    )
    add("--report", type=Path, metavar="FILE.html", help="write a page to hand on")
    add("--output", type=Path, metavar="FILE.png", help="draw each method's density")
    add("--predictions", type=Path, metavar="FILE.csv",
        help="write the best method's out-of-fold means and quantiles")  # fmt: skip
    _add_roles(compare, needs_target=False)

    fit = command("fit", "fit AutoCDE to a file, and save it", _PICKLE)
    add = fit.add_argument
    add("file", type=Path, metavar="FILE", help=_FILE)
    add("--save", type=Path, required=True, metavar="MODEL", help="the file to write")
    _add_roles(fit, needs_target=True)

    predict = command(
        "predict",
        "add a saved model's predictions to a file",
        "They are the mean, five quantiles, and the novelty: from 0 for a row like the "
        f"fit's to 1 for one beyond them all. {_PICKLE}",
    )
    add = predict.add_argument
    add("model", type=Path, metavar="MODEL", help="what skcde fit saved")
    add("file", type=Path, metavar="FILE", help=_FILE)
    add("--output", type=Path, required=True, metavar="FILE",
        help=f"the table to write: {', '.join(_TABLES)}")  # fmt: skip
    for each in compare, fit, predict:
        _add_reading(each)
    return parser


def _fault_of_roles(options: Namespace) -> str | None:
    roles = options.target, options.weights, options.groups or options.time
    named = [key(name) for name in roles if name is not None]
    if options.file is None and (named or options.drop or options.categories):
        return "a flag that names a COLUMN needs a FILE"
    if options.file is not None and options.target is None:
        return "FILE needs --target COLUMN"
    if len(set(named)) < len(named):
        return "--target, --weights and --groups or --time must differ"
    return None


def _fault_of_sizes(options: Namespace) -> str | None:
    if options.max_rows < FEWEST_ROWS:
        return f"--max-rows must be at least {FEWEST_ROWS}"
    return "--jobs must be positive, or -1 for all cores" if options.jobs == 0 else None


def _is_same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()


def _fault_of_outputs(options: Namespace) -> str | None:
    taken = [*filter(None, [options.file, getattr(options, "model", None)])]
    for flag, endings in _OUTPUTS[options.command].items():
        if (path := getattr(options, flag)) is None:
            continue
        if any(_is_same(path, other) for other in taken):
            return f"--{flag}: {str(path)!r} is in use, and must not be overwritten"
        if path.exists() and not path.is_file():
            return f"--{flag}: {str(path)!r} is not a file"
        if not path.name.lower().endswith(endings):
            return f"--{flag} must end in one of {', '.join(endings)}"
        if flag == "save" and path.name.lower().endswith((*_TABLES, ".xls")):
            return f"--save: {str(path)!r} is a table's name; end it in .pickle"
        if not path.parent.is_dir():
            return f"--{flag}: there is no folder {str(path.parent)!r}"
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            return f"--{flag}: there is no permission to write {str(path)!r}"
        taken.append(path)
    return None


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    """Return the options, or exit before any long work if they cannot be met."""
    parser = _parser()
    options = parser.parse_args(argv)
    checks = {"compare": [_fault_of_roles, _fault_of_sizes], "fit": [_fault_of_roles]}
    try:
        for check in *checks.get(options.command, []), _fault_of_outputs:
            if fault := check(options):
                parser.error(fault)
    except OSError as error:
        parser.error(str(error))
    return options
