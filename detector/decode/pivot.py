"""Joins narrow records, of one sensor each, into rows. No wall clock has a part in it."""

import heapq
from functools import lru_cache

import msgspec

from detector.decode.batch import NO_CONTEXT, Context, Row
from detector.decode.keyed import Entry, Keyed
from detector.decode.names import Patterns
from detector.decode.pace import LEAP, is_leap, next_pace
from detector.decode.record import BadRecord, shown
from detector.decode.roles import too_many_fields
from detector.decode.settings import InputSettings
from detector.decode.times import HOUR, SECOND
from detector.model.rows import NO_TIME, iso_time

HELD_STEPS = 10
"""The default `max_age`, in steps of the grid."""
MOST_OPEN_ROWS = 100_000
"""For one key. Past it the oldest row is scored, whatever the lateness."""
CLOCK_RESET = 100
"""After this many readings in a row from before their own sensor's last, the key's clock was set back. Its rows then
go on to the model, whose rule for time decides on them."""
LAYOUTS = 64
"""Sets of sensors whose counters are remembered."""
MOST_DEPARTURES = 4
SHORT_LEAP = 60 * SECOND
"""Such a one is likelier a pause between bursts than a wrong clock, so no row waits on it."""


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


class Departure(msgspec.Struct):
    """Where a key's clock stood when it leapt ahead or was set back, in case it returns there."""

    newest: int
    pace: int
    to: int | None
    """The time to which it leapt; None if it was set back."""
    closed: int = NO_TIME
    held: dict[str, tuple[int, float]] | None = None
    """With `closed`, as they were before the first row on the other clock. None until that is scored."""


class Joining(Entry):
    """One key's half-built rows, and what it carries over from the rows before."""

    open: dict[int, OpenRow] = msgspec.field(default_factory=dict)
    starts: list[int] = msgspec.field(default_factory=list)
    """The times of the open rows, as a heap."""
    closed: int = NO_TIME
    held: dict[str, tuple[int, float]] = msgspec.field(default_factory=dict)
    mode: str | None = None
    off: bool | None = None
    """Only in a state of format version 1. It stands until the fields of `off_when` are next sent."""
    tested: dict[str, float | str] | None = None
    """Of records that made no row."""
    backward: int = 0
    newest: int = NO_TIME
    pace: int = 0
    departures: list[Departure] = msgspec.field(default_factory=list)


class Pivot:
    """A row is complete when its key has a reading from after the row's end and the allowed lateness.

    A time far ahead may be a slip of the clock, so it completes nothing until a later one bears it out. When the old
    clock resumes, the rows from the future are scored as they are, and the joining goes on from where it was.
    """

    def __init__(self, inputs: InputSettings, max_sensors: int, keyed: Keyed[Joining]) -> None:
        self._keyed, self._max_sensors = keyed, max_sensors
        self._step = round(inputs.grid * SECOND) if inputs.grid else 1
        self._wait = self._step + round(inputs.lateness * SECOND)
        max_age = HELD_STEPS * (inputs.grid or 0) if inputs.max_age is None else inputs.max_age
        self._max_age = round(max_age * SECOND)
        self._counters_among = lru_cache(LAYOUTS)(Patterns(inputs.counters).among)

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
        if joining.departures:
            self._return_if_due(sample.key, joining, start, rows)
        if start <= joining.closed:
            self._refuse_or_reset(sample, joining, rows)
        joining.backward = 0
        if start > joining.newest:
            self._advance(joining, start)
        starts, left = joining.starts, joining.departures[-1] if joining.departures else None
        in_doubt = left is not None and left.to == start and start - left.newest > SHORT_LEAP
        while starts and starts[0] + self._wait <= sample.time and not in_doubt:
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
        if sample.context is not NO_CONTEXT:
            row.context = row.context.merged(sample.context)
        row.offset, row.index = sample.offset, sample.index

    def _advance(self, joining: Joining, start: int) -> None:
        if joining.newest != NO_TIME:
            step, pace = start - joining.newest, joining.pace
            if step > LEAP * self._wait and (is_leap(step, pace) if pace else step > HOUR):
                _depart(joining, Departure(joining.newest, pace, start))
            joining.pace = next_pace(step, pace)
        joining.newest = start

    def _return_if_due(self, key: str, joining: Joining, start: int, rows: list[Row]) -> None:
        for at in reversed(range(len(joining.departures))):
            left = joining.departures[at]
            if start <= (joining.closed if left.held is None else left.closed):
                continue
            if left.to is None:
                self._close_all(key, joining, rows)
            elif start < (halfway := (left.newest + left.to) // 2):
                before = [each for each in joining.starts if each < halfway]
                joining.starts = sorted(each for each in joining.starts if each >= halfway)
                left.closed, left.held = (
                    (joining.closed, joining.held) if left.held is None else (left.closed, left.held)
                )
                self._close_all(key, joining, rows)
                joining.starts = sorted(before)
            else:
                continue
            joining.closed, joining.held, joining.newest, joining.pace = (
                left.closed,
                left.held or {},
                left.newest,
                left.pace,
            )
            del joining.departures[at:]
            return

    def _refuse_or_reset(self, sample: Sample, joining: Joining, rows: list[Row]) -> None:
        joining.backward += sample.name in joining.held and sample.time < joining.held[sample.name][0]
        if joining.backward < CLOCK_RESET:
            problem = f"the reading for {iso_time(sample.time)} came after its row was scored"
            raise BadRecord("late", f"{problem}: sort the records by time, or raise --lateness")
        self._close_all(sample.key, joining, rows)
        _depart(joining, Departure(joining.closed, joining.pace, None, joining.closed, joining.held))
        joining.closed, joining.newest, joining.held = NO_TIME, NO_TIME, {}

    def _close_all(self, key: str, joining: Joining, rows: list[Row]) -> None:
        while joining.starts:
            self._close(key, joining, rows)

    def _close(self, key: str, joining: Joining, rows: list[Row]) -> None:
        start = heapq.heappop(joining.starts)
        for left in joining.departures:
            if left.held is None and left.to is not None and start >= left.to:
                left.closed, left.held = joining.closed, joining.held
        row, joining.closed = joining.open.pop(start), start
        joining.mode = joining.mode if row.context.mode is None else row.context.mode
        joining.off = joining.off if row.context.off is None else row.context.off
        tested = Context(tested=joining.tested).merged(row.context).tested if joining.tested else row.context.tested
        joining.tested = None if row.readings else tested
        if not row.readings:
            return
        held = self._still_held(joining.held, start) if self._max_age else {}
        joining.held = held | row.readings if len(held.keys() | row.readings) <= self._max_sensors else row.readings
        sensors = tuple(sorted(joining.held))
        values = [joining.held[name][1] for name in sensors]
        context = Context(joining.mode, joining.off, row.context.label, tested)
        rows.append(Row(sensors, values, key, start, row.offset, row.index, context))

    def _still_held(self, held: dict[str, tuple[int, float]], now: int) -> dict[str, tuple[int, float]]:
        """A counter is never held: it would seem to stop, then leap."""
        fresh = {name: reading for name, reading in held.items() if now - reading[0] <= self._max_age}
        counters = self._counters_among(frozenset(held))
        return {name: reading for name, reading in fresh.items() if name not in counters}


def _depart(joining: Joining, departure: Departure) -> None:
    joining.departures = [*joining.departures, departure][-MOST_DEPARTURES:]
