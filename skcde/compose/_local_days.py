"""Daily dates in a time zone, which are whole days apart only on the local clock."""

from dataclasses import dataclass, replace
from datetime import timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from .._data import Calendar
from .._persistence import saved
from .._tables import column_of

_MICROSECOND = timedelta(microseconds=1)
_DAY = timedelta(days=1) / _MICROSECOND


@saved("LocalDays")
@dataclass(frozen=True)
class LocalDays:
    """A `Calendar`'s `column`, read and written on the clocks of its zone."""

    column: Any
    step = 1.0

    def read(self, cells: Any, name: Any) -> Any:
        times = self.column.read(cells, name)
        return times._replace(instants=self.column.zone.local(times))

    def values(self, days: np.ndarray) -> list[Any]:
        zone, clocks = self.column.zone, replace(self.column, zone=None).values(days)
        if zone.name:
            return [clock.replace(tzinfo=ZoneInfo(zone.name)) for clock in clocks]
        offsets = zone.offsets_at(days * _DAY - zone.offsets_at(days * _DAY))
        return [
            clock.replace(tzinfo=timezone(_MICROSECOND * offset))
            for clock, offset in zip(clocks, offsets, strict=True)
        ]


def calendar_of(table: Any, rows: np.ndarray) -> Calendar:
    """Return the `Calendar` of some `rows`, with such columns in local days."""
    columns: dict[int, Any] = dict(Calendar.of(table, rows).columns)
    for j, column in columns.items():
        if column.zone is not None and column.step:
            local = LocalDays(column).read(column_of(table, j), j).instants[rows]
            if np.nanmax(local % _DAY) == np.nanmin(local % _DAY):
                columns[j] = LocalDays(column)
    return Calendar(columns)
