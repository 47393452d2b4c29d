"""Joins narrow records, of one sensor each, into rows. No wall clock has a part in it."""

import heapq

import msgspec

from detector.decode.batch import NO_CONTEXT, Context, Row
from detector.decode.keyed import Entry, Keyed
from detector.decode.record import BadRecord, shown
from detector.decode.roles import Patterns, too_many_fields
from detector.decode.settings import InputSettings
from detector.decode.times import SECOND
from detector.model.rows import NO_TIME, iso_time

HELD_STEPS = 10
"""The default `max_age`, in steps of the grid."""
MOST_OPEN_ROWS = 100_000
"""For one key. Past it the oldest row is scored, whatever the lateness."""
CLOCK_RESET = 100
"""After this many readings in a row from before their own sensor's last, the key's clock was set back or once leapt
ahead. Its times are then believed, or it would be late for ever."""


class Sample(msgspec.Struct, gc=False):
    """One narrow record. `name` is None if it only bears on the context."""

    key: str
    time: int
    name: str | None
    value: float
    context: Context
    offset: int
    index: int


class OpenRow(msgspec.Struct):
    readings: dict[str, tuple[int, float]] = msgspec.field(default_factory=dict)
    """Time and value by sensor."""
    context: Context = msgspec.field(default_factory=Context)
    offset: int = 0
    index: int = -1


class Joining(Entry):
    """One key's half-built rows, and what it carries over from the rows before."""

    open: dict[int, OpenRow] = msgspec.field(default_factory=dict)
    starts: list[int] = msgspec.field(default_factory=list)
    """The times of the open rows, as a heap."""
    closed: int = NO_TIME
    held: dict[str, tuple[int, float]] = msgspec.field(default_factory=dict)
    mode: str | None = None
    off: bool | None = None
    backward: int = 0


class Pivot:
    """A row is complete when its key has a reading from after the row's end and the allowed lateness."""

    def __init__(self, inputs: InputSettings, max_sensors: int, keyed: Keyed[Joining]) -> None:
        self._keyed, self._max_sensors = keyed, max_sensors
        self._step = round(inputs.grid * SECOND) if inputs.grid else 1
        self._wait = self._step + round(inputs.lateness * SECOND)
        max_age = HELD_STEPS * (inputs.grid or 0) if inputs.max_age is None else inputs.max_age
        self._max_age = round(max_age * SECOND)
        self._counters = Patterns(inputs.counters)

    def add_message(self, samples: list[Sample], rows: list[Row]) -> list[tuple[int, BadRecord]]:
        """Take in one message's readings, and append the rows that they complete. Returns the refused, by index."""
        if len(samples) > 1:  # a gateway may list them sensor by sensor
            samples.sort(key=lambda sample: sample.time)
        several_rows = len(samples) > 1 and len({(sample.key, sample.time // self._step) for sample in samples}) > 1
        failed = []
        for sample in samples:
            index = sample.index
            sample.index = index if several_rows else -1
            try:
                self.add(sample, rows)
            except BadRecord as error:
                failed.append((index, error.bare()))
        return failed

    def finish(self) -> list[Row]:
        """Every half-built row, as it is."""
        rows: list[Row] = []
        for key, joining in self._keyed.use_all():
            self._close_all(key, joining, rows)
        return rows

    def add(self, sample: Sample, rows: list[Row]) -> None:
        """Take in one reading, and append the rows that it completes. Raises BadRecord."""
        if sample.time == NO_TIME:
            raise BadRecord("time", "a narrow record needs a time to be joined on: name its field with --time")
        joining, evicted = self._keyed.use(sample.key, sample.time)
        if evicted:
            self._close_all(*evicted, rows)
        start = sample.time - sample.time % self._step
        if start <= joining.closed:
            self._refuse_or_reset(sample, joining, rows)
        joining.backward = 0
        starts = joining.starts
        while starts and starts[0] + self._wait <= sample.time:
            self._close(sample.key, joining, rows)
        if start not in joining.open:
            joining.open[start] = OpenRow()
            heapq.heappush(starts, start)
        self._put(sample, joining.open[start])
        if len(starts) > MOST_OPEN_ROWS:
            self._close(sample.key, joining, rows)

    def _put(self, sample: Sample, row: OpenRow) -> None:
        if sample.name is not None:
            time, value = row.readings.get(sample.name, (NO_TIME, 0.0))
            if time == sample.time and value == value and value != sample.value:
                problem = f"{shown(sample.name)} already has another value at {iso_time(time)}"
                raise BadRecord("duplicate", f"{problem}: if several machines report it, set --key")
            if time == NO_TIME and len(row.readings) >= self._max_sensors:
                raise too_many_fields(self._max_sensors)
            if time <= sample.time:
                row.readings[sample.name] = (sample.time, sample.value)
        for role in () if sample.context is NO_CONTEXT else Context.__struct_fields__:
            if (said := getattr(sample.context, role)) is not None:
                setattr(row.context, role, said)
        row.offset, row.index = sample.offset, sample.index

    def _refuse_or_reset(self, sample: Sample, joining: Joining, rows: list[Row]) -> None:
        joining.backward += sample.name in joining.held and sample.time < joining.held[sample.name][0]
        if joining.backward < CLOCK_RESET:
            problem = f"the reading for {iso_time(sample.time)} came after its row was scored"
            raise BadRecord("late", f"{problem}: sort the records by time, or raise --lateness")
        self._close_all(sample.key, joining, rows)
        joining.closed, joining.held = NO_TIME, {}

    def _close_all(self, key: str, joining: Joining, rows: list[Row]) -> None:
        while joining.starts:
            self._close(key, joining, rows)

    def _close(self, key: str, joining: Joining, rows: list[Row]) -> None:
        start = joining.closed = heapq.heappop(joining.starts)
        row = joining.open.pop(start)
        joining.mode = joining.mode if row.context.mode is None else row.context.mode
        joining.off = joining.off if row.context.off is None else row.context.off
        if not row.readings:
            return
        held = self._still_held(joining.held, start) if self._max_age else {}
        joining.held = held | row.readings if len(held.keys() | row.readings) <= self._max_sensors else row.readings
        sensors = tuple(sorted(joining.held))
        values = [joining.held[name][1] for name in sensors]
        context = Context(joining.mode, joining.off, row.context.label)
        rows.append(Row(sensors, values, key, start, row.offset, row.index, context))

    def _still_held(self, held: dict[str, tuple[int, float]], now: int) -> dict[str, tuple[int, float]]:
        """A counter is never held: it would seem to stop, then leap."""
        fresh = {name: reading for name, reading in held.items() if now - reading[0] <= self._max_age}
        return {name: reading for name, reading in fresh.items() if name not in self._counters}
