"""Run the skcde command in this process, and write files for it."""

import csv

import pytest

from skcde.cli import main
from skcde.cli._arguments import parse_arguments
from skcde.cli._columns import read_columns
from skcde.cli._problem import _types, problem_of
from skcde.cli._table import Account, read_table

QUICK = ["--target", "growth", "--methods", "EpsilonKDE", "--jobs", "1"]


def write(rows, path="table", **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)


def saved_rows(path="out.csv", **dialect):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, **dialect))


def _opened(path, flags):
    options, account = parse_arguments(["compare", path, *QUICK, *flags]), Account()
    return read_table(options, ["growth"], account), options, account


def columns(*flags, path="table"):
    """Return a file's columns as the command reads them, however few its rows."""
    table, options, account = _opened(path, flags)
    types = _types(table, options, account)
    return read_columns(table.text, types, table.reading, account.say)[0]


def problem(*flags, path="table"):
    table, options, account = _opened(path, flags)
    return problem_of(table, options, account), options


def refusal(capsys, *arguments):
    """Return the one line with which the command fails."""
    with pytest.raises(SystemExit) as caught:
        main(arguments)
    code = caught.value.code
    assert code
    [line] = (code if isinstance(code, str) else capsys.readouterr().err).splitlines()
    return line
