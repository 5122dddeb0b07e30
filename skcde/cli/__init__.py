"""The ``skcde`` command. Nothing in this package is public Python."""

from ._main import main
