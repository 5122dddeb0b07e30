"""Turn the times in a table into numbers: elapsed days, and calendar cycles."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import UTC, timezone
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from .._persistence import saved
from .._tables import as_frame, column_names, column_of
from ._columns import Columns, read_columns
from ._times import (
    DATES,
    DAY,
    DURATIONS,
    EPOCH,
    MICROSECOND,
    MISSPELLED,
    TIMES_OF_DAY,
    Times,
    kind_of_times,
    read_times,
    warn_of_spelling,
)

_HOUR = DAY / 24
_STEPS = DAY, _HOUR, _HOUR / 60, _HOUR / 3600
_PERIODS = {"day": DAY, "week": 7 * DAY, "year": 365.25 * DAY}
_MONTH_STARTS = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])
# These three are chosen, not tuned. A cycle must have been seen about twice.
_MIN_PERIODS = 1.9
_MAX_SPACING = 0.75  # Periods: between two rows a period, and one.
_MAX_RESULTANT = 0.9  # Of phases; those that fill a quarter of the cycle have 0.9.


def _phases(local: np.ndarray, cycle: str, grain: str) -> np.ndarray:
    """Return the share of a `cycle` that has passed, counting in whole `grain`s."""
    if cycle != "year":
        local = local if cycle == "day" or grain == "us" else local - local % DAY
        return local % _PERIODS[cycle] / _PERIODS[cycle]
    days = (np.nan_to_num(local) // DAY).astype(np.int64).astype("M8[D]")
    months = days.astype("M8[M]")
    month, day = months.astype(np.int64) % 12, (days - months).astype(np.int64)
    # Every year counts as a leap year, so that a date always has the same phase.
    phases = month / 12 if grain == "M" else (_MONTH_STARTS[month] + day) / 366
    return np.where(np.isnan(local), np.nan, phases)


def _supported_cycles(local: np.ndarray) -> tuple[tuple[str, ...], str]:
    """Return the cycles that these sorted, distinct times support, and their grain."""
    if len(local) < 3:
        return (), "D"
    spacing, cycles = np.quantile(np.diff(local), 0.25), []
    is_monthly = spacing >= 28 * DAY
    for cycle, period in _PERIODS.items():
        # Irregular events resolve a cycle however sparse they are, by their phases.
        resultant = abs(np.exp(2j * np.pi * _phases(local, cycle, "us")).mean())
        is_scattered = resultant < _MAX_RESULTANT and not is_monthly
        is_resolved = spacing < _MAX_SPACING * period or is_scattered
        if is_resolved and np.ptp(local) + spacing >= _MIN_PERIODS * period:
            cycles.append(cycle)
    return tuple(cycles), "M" if is_monthly else "us" if "day" in cycles else "D"


@saved("TimeZone")
@dataclass(frozen=True)
class TimeZone:
    """That of the training rows: the `offsets` seen from their `starts` on.

    They stand in for the zone's rules if it has no `name`, as in ISO text.
    """

    name: str
    starts: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, times: Times) -> "TimeZone":
        starts, offsets = np.unique([times.instants, times.offsets], axis=1)
        changes, names = np.diff(offsets, prepend=np.inf) != 0, set(times.zones)
        name = names.pop() if len(names) == 1 else ""
        return cls(name, starts[changes], offsets[changes])

    def offsets_at(self, instants: np.ndarray) -> np.ndarray:
        if not self.name:
            return self.offsets[np.searchsorted(self.starts[1:], instants, "right")]
        distinct, places = np.unique(np.nan_to_num(instants), return_inverse=True)
        zone, epoch = ZoneInfo(self.name), EPOCH.replace(tzinfo=UTC)
        dates = ((epoch + MICROSECOND * int(t)).astimezone(zone) for t in distinct)
        return np.array([d.utcoffset() for d in dates], "m8[us]").astype(float)[places]

    def local(self, times: Times) -> np.ndarray:
        """Return what this zone's clocks show at these instants."""
        own = times.offsets
        is_local = np.isin(own, self.offsets)
        if len(self.offsets) == 1 and self.offsets[0]:  # Training saw one season only.
            is_local |= (np.abs(own - self.offsets[0]) == _HOUR) & (own != 0)
        is_local &= not self.name
        return times.instants + np.where(is_local, own, self.offsets_at(times.instants))


@saved("TimeColumn")
@dataclass(frozen=True)
class TimeColumn:
    """What the training rows say of a column of dates, durations or times of day."""

    kind: str
    step: float | None  # In days: the longest of `_STEPS` that divides all gaps.
    cycles: tuple[str, ...] = ()  # Shortest first.
    grain: str = "us"  # What phases are counted in, as a NumPy unit.
    zone: TimeZone | None = None

    @classmethod
    def of(cls, times: Times, rows: np.ndarray) -> "TimeColumn":
        rows = rows[~np.isnan(times.instants[rows])]
        times = Times(times.kind, *(array[rows] for array in times[1:]))
        gaps = np.diff(np.unique(times.instants))
        steps = (s / DAY for s in _STEPS if not (gaps % s).any())
        step = next(steps, None) if len(gaps) else None
        if times.kind != DATES:
            return cls(times.kind, step, () if times.kind == DURATIONS else ("day",))
        zone = None if np.isnan(times.offsets).all() else TimeZone.of(times)
        local = np.unique(times.instants + np.nan_to_num(times.offsets))
        return cls(DATES, step, *_supported_cycles(local), zone)

    def read(self, column: Any, name: Any) -> Times:
        times = read_times(column, name, self.kind)
        is_naive = np.isnan(times.offsets[~np.isnan(times.instants)])
        is_used = self.step is not None or self.cycles  # Not if it never varied.
        if is_used and (is_naive != (self.zone is None)).any():
            has, had, argument = (
                ("a", "none", "None") if self.zone is None else ("no", "one", "zone")
            )
            raise ValueError(
                f"Column {name!r} of X has {has} time zone, but had {had} in fit. Make "
                f"them alike, as by X[{name!r}].dt.tz_localize({argument}) in pandas."
            )
        return times

    def waves(self, times: Times) -> Iterator[np.ndarray]:
        """Yield the cosine and then the sine of each cycle, in local time."""
        local = times.instants if self.zone is None else self.zone.local(times)
        for cycle in self.cycles:
            angles = 2 * np.pi * _phases(local, cycle, self.grain)
            yield from np.round([np.cos(angles), np.sin(angles)], 12) + 0.0  # No -0.

    def values(self, days: np.ndarray) -> list[Any]:
        """Return the datetimes, timedeltas or times that these `days` stand for."""
        unit = _STEPS[-1] if self.step else 1.0
        instants = np.round(days * (DAY / unit)) * unit
        spans = [MICROSECOND * int(instant) for instant in instants]
        if self.kind != DATES:
            return (
                spans if self.kind == DURATIONS else [(EPOCH + s).time() for s in spans]
            )
        if self.zone is None:
            return [EPOCH + span for span in spans]
        name, offsets = self.zone.name, self.zone.offsets_at(instants)
        return [
            (EPOCH.replace(tzinfo=UTC) + span).astimezone(
                ZoneInfo(name) if name else timezone(MICROSECOND * offset)
            )
            for span, offset in zip(spans, offsets, strict=True)
        ]


def _feature(table: Any, j: int, skip: int | None) -> tuple[Any, Any]:
    """Return a column and its name, counting all but the one to `skip`."""
    position, names = j + (skip is not None and j >= skip), column_names(table)
    return column_of(table, position), names[position] if names else position


@saved("Calendar")
@dataclass(frozen=True)
class Calendar:
    """The columns of a table that hold times, by their positions among the features."""

    columns: dict[int, TimeColumn] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Any, rows: np.ndarray, skip: int | None = None) -> "Calendar":
        """Return that of some `rows`. Neither their order nor repeats matter."""
        if as_frame(table) is None and table.dtype.kind not in "OmM":
            return cls()
        columns = {}
        for j in range(table.shape[1] - (skip is not None)):
            column, name = _feature(table, j, skip)
            if (kind := kind_of_times(column)) == MISSPELLED:
                warn_of_spelling(column, name)
            elif kind:
                columns[j] = TimeColumn.of(read_times(column, name, kind), rows)
        return cls(columns)

    @property
    def sources(self) -> tuple[int, ...]:
        """The feature that each appended column comes from."""
        return tuple(j for j, own in self.columns.items() for _ in 2 * own.cycles)

    def _times(self, table: Any, skip: int | None) -> dict[int, Times]:
        return {j: c.read(*_feature(table, j, skip)) for j, c in self.columns.items()}

    def in_days(
        self, table: Any, categorical: Collection[int] | None = None
    ) -> Columns:
        """Return `read_columns` of a table, with its times in days and no cycles."""
        days = {j: t.instants / DAY for j, t in self._times(table, None).items()}
        return read_columns(table, categorical, known=days)

    def with_cycles(
        self, table: Any, categorical: Collection[int] | None, skip: int | None = None
    ) -> Columns:
        """Return the same, followed by a cosine and a sine for each cycle.

        A time of day is only its cycle: its own column is 0, and has no jump at
        midnight.
        """
        times = self._times(table, skip)
        days = {
            j: own.instants / DAY * (own.kind != TIMES_OF_DAY)
            for j, own in times.items()
        }
        columns = read_columns(table, categorical, skip=skip, known=days)
        if not times:
            return columns
        waves: list[np.ndarray] = []
        pairs = {}
        for j, own in self.columns.items():
            start = columns.values.shape[1] + len(waves)
            waves += own.waves(times[j])
            if own.kind == DATES:
                cosines = range(start, start + 2 * len(own.cycles), 2)
                pairs[j] = tuple((k, k + 1) for k in cosines)
        values = np.column_stack([columns.values, *waves])
        return Columns(values, columns.labels, pairs, self.sources)
