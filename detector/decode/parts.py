"""Makes one row of the records that a key sends for one time, each with some of its fields."""

import math
import operator
from itertools import compress

import msgspec
import numpy as np

from detector.decode.batch import Context, Row
from detector.decode.keyed import Entry, Keyed
from detector.decode.record import BadRecord
from detector.model.rows import NO_TIME, Rows

Outline = tuple[str, int, list[str]]
"""A row's key, its time and the sensors for which it has values."""


class Gathered(msgspec.Struct):
    time: int
    values: dict[str, float]
    context: Context
    offset: int
    index: int

    @property
    def fields(self) -> set[str]:
        """The mode has no name here, and "" is no field's."""
        return {*self.values, *(self.context.tested or ()), *([""] if self.context.mode else [])}


class Gathering(Entry):
    open: Gathered | None = None
    expected: list[str] = msgspec.field(default_factory=list)
    """Every field that the key's rows have had."""
    closed: int = NO_TIME


class Gatherer:
    """A row goes on as soon as it has all the fields of the key's earlier rows, or else at the key's next time."""

    def __init__(self, keyed: Keyed[Gathering], max_sensors: int) -> None:
        self._keyed, self._max_sensors = keyed, max_sensors

    def gather(self, parts: list[Row]) -> list[Row]:
        rows: list[Row] = []
        for part in parts:
            try:
                self._add(part, rows) if part.time != NO_TIME else rows.append(part)
            except BadRecord:  # the model has the same limit on keys, and refuses the row
                rows.append(part)
        return rows

    def finish(self) -> list[Row]:
        """Every half-built row, as it is."""
        rows: list[Row] = []
        for key, gathering in self._keyed.use_all():
            self._close(key, gathering, rows)
        return rows

    def _add(self, part: Row, rows: list[Row]) -> None:
        gathering, evicted = self._keyed.use(part.key, part.time)
        if evicted:
            self._close(*evicted, rows)
        values = {name: value for name, value in zip(part.sensors, part.values, strict=True) if math.isfinite(value)}
        new, row = Gathered(part.time, values, part.context, part.offset, part.index), gathering.open
        if row and row.time == new.time and self._fits(row, new):
            new.values, new.context = row.values | values, row.context.merged(new.context)
        elif row:
            self._close(part.key, gathering, rows)
        elif new.time == gathering.closed and not new.fields:
            return  # a last part that holds only text
        gathering.open = new
        if gathering.expected and new.fields.issuperset(gathering.expected):
            self._close(part.key, gathering, rows)

    def _fits(self, row: Gathered, part: Gathered) -> bool:
        """Two values for one sensor are two rows."""
        agrees = all(row.values.get(name, value) == value for name, value in part.values.items())
        return agrees and len(row.values.keys() | part.values) <= self._max_sensors

    def _close(self, key: str, gathering: Gathering, rows: list[Row]) -> None:
        if (row := gathering.open) is None:
            return
        if len(gathering.expected) < len(fields := row.fields.union(gathering.expected)) <= self._max_sensors:
            gathering.expected = sorted(fields)
        gathering.open, gathering.closed = None, row.time
        sensors = tuple(sorted(row.values))
        rows.append(
            Row(sensors, [row.values[name] for name in sensors], key, row.time, row.offset, row.index, row.context)
        )


def first_further_part(rows: Rows, before: Outline | None) -> int | None:
    """The first row that has the key and time of the one before it, and none of its sensors."""
    assert rows.time is not None
    if before and _continues(before, outline(rows, 0)):
        return 0
    alike = (rows.time[1:] == rows.time[:-1]) & (rows.time[1:] != NO_TIME)
    if rows.keys and alike.any():
        alike &= np.fromiter(map(operator.eq, rows.keys[1:], rows.keys), np.bool_, len(alike))
    places = (np.flatnonzero(alike) + 1).tolist()
    return next((at for at in places if _continues(outline(rows, at - 1), outline(rows, at))), None)


def outline(rows: Rows, at: int) -> Outline:
    assert rows.time is not None
    names = rows.layouts[rows.layout[at]]
    present = np.isfinite(rows.values[rows.start[at] :][: len(names)]).tolist()
    return rows.keys[at] if rows.keys else "", int(rows.time[at]), list(compress(names, present))


def _continues(first: Outline, second: Outline) -> bool:
    return first[:2] == second[:2] and first[1] != NO_TIME and set(first[2]).isdisjoint(second[2])
