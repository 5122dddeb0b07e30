"""Check a column of exposures, and the y that goes with it."""

from typing import Any

import numpy as np

from .._data import Declaration, is_auto, parsed_support
from .._tables import column_name, column_position, column_values
from ..distributions import Observations


def exposures(table: Any, column: int | str) -> np.ndarray:
    """Return those (rows,) of a validated table."""
    position = column_position(table, column)
    values = column_values(table, position)
    if (is_bad := ~(np.isfinite(values) & (values >= 0))).any():
        row, name = int(is_bad.argmax()), column_name(table, position, str(position))
        found = "is missing" if np.isnan(values[row]) else f"is {values[row]:g}"
        raise ValueError(
            f"The exposure in column {name!r} of X must be a finite number that is not "
            f"negative, but in row {row} it {found}."
        )
    return values


def check_accruals(y: Observations, exposure: np.ndarray, is_used: np.ndarray) -> None:
    """Refuse a y that cannot have accrued over these exposures."""
    values = y.exact("exposure", "Give the exposure as a plain column of X instead.")
    if values.shape[1] > 1:
        raise ValueError(
            f"exposure is for one column of y, and y has {values.shape[1]}. Fit a "
            "model to each."
        )
    values = values[:, 0] * is_used
    for is_bad, rule in [
        (values < 0, "With an exposure, y is a count or an amount and is not negative"),
        ((values > 0) & (exposure == 0), "At an exposure of 0, y must be 0"),
    ]:
        if is_bad.any():
            row = int(is_bad.argmax())
            raise ValueError(f"{rule}, but row {row} has y={values[row]:g}.")
    if not values.any():
        raise ValueError("y is 0 in every row, so it has no rate per unit of exposure.")


def accruing(declared: Declaration) -> Declaration:
    """Return the declaration of a y that starts at 0 and grows without a limit."""
    support = parsed_support(declared.support, declared.periodic, np.zeros((1, 1)))
    if support.low[0] > 0 or np.isfinite(support.high[0]):
        raise ValueError(
            "With an exposure, y starts at 0 and has no upper bound or period, but "
            f"support={declared.support!r} and periodic={declared.periodic!r}."
        )
    if (
        declared.atoms is not None
        and not is_auto(declared.atoms)
        and np.any(declared.atoms)
    ):
        raise ValueError(
            f"With an exposure, only 0 can be an atom; got atoms={declared.atoms!r}."
        )
    resolution = "auto" if declared.resolution is None else declared.resolution
    return Declaration((0, np.inf), False, resolution, None)
