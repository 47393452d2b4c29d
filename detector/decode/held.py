"""Carries values that are sent only on change into the rows that follow, and decides whether the machine is off."""

import math

import msgspec
import numpy as np

from detector.decode.batch import Context, Row
from detector.decode.keyed import Entry, Keyed
from detector.decode.names import Patterns
from detector.decode.record import BadRecord
from detector.decode.roles import Roles
from detector.model.rows import NO_TIME

MISSED_REPORTS = 10
"""A field of `off_when` that came again and again unchanged is not sent on change. After it has missed so many
reports it is unknown, so that a dead sensor cannot keep a machine off for ever."""


class Report(msgspec.Struct, gc=False):
    """The last value of a field that `off_when` tests."""

    value: float | str
    age: int = 0
    """In rows."""
    repeats: int = 0
    interval: int = 0
    """The most rows between two of those repeats."""


class Memory(msgspec.Struct):
    values: dict[str, float] = msgspec.field(default_factory=dict)
    mode: str | None = None
    reports: dict[str, Report] = msgspec.field(default_factory=dict)


class Holding(Entry):
    now: Memory = msgspec.field(default_factory=Memory)
    latest: int = NO_TIME
    left: tuple[int, Memory] | None = None
    """The time and the memory from which the key stepped back, so that old rows' values go when its clock returns."""


class Holder:
    def __init__(self, roles: Roles, keyed: Keyed[Holding]) -> None:
        self._keyed, self._off, self._max_sensors = keyed, roles.off, roles.max_sensors
        self._on_change, self._counters = Patterns(roles.inputs.on_change), Patterns(roles.inputs.counters)
        self._holds_mode = bool(roles.inputs.mode and roles.inputs.mode in self._on_change.among([roles.inputs.mode]))
        self._is_narrow = roles.inputs.narrow

    def apply(self, rows: list[Row]) -> None:
        """Change the rows, which are in the order of the stream."""
        places = {sensors: self._places(sensors) for sensors in {row.sensors for row in rows}}
        tested: dict[str, list[float | str | None]] = {name: [] for name in (self._off.names if self._off else ())}
        for row in rows:
            memory = self._memory(row.key, row.time)
            if self._on_change.names:
                self._fill(row, memory, places[row.sensors])
            for name, column in tested.items():
                column.append(_last_report(memory.reports, name, row.context.tested))
        if self._off:
            columns = {name: np.array(column, object) for name, column in tested.items()}
            for at, off in enumerate(self._off.holds(columns, len(rows)).tolist()):
                context = rows[at].context
                if context.off and any(column[at] is not None for column in tested.values()):
                    rows[at].context = Context(context.mode, off, context.label)
                elif off:
                    rows[at].context = Context(context.mode, True, context.label)

    def _places(self, sensors: tuple[str, ...]) -> list[tuple[int, str]]:
        """A counter is never held: it would seem to stop, then leap."""
        held, counters = self._on_change.among(sensors), self._counters.among(sensors)
        return [(at, name) for at, name in enumerate(sensors) if name in held and name not in counters]

    def _memory(self, key: str, time: int) -> Memory:
        try:
            holding = self._keyed.use(key, time)[0]
        except BadRecord:  # the model has the same limit on keys, and refuses the row
            return Memory()
        if holding.left is None:
            if time < holding.latest:
                holding.left = holding.latest, _copy(holding.now)
        elif time > holding.left[0]:
            (then, memory), holding.left = holding.left, None
            if then - holding.latest >= time - then:  # it came back by a leap, and did not just catch up
                holding.now = memory
        holding.latest = time
        return holding.now

    def _fill(self, row: Row, memory: Memory, places: list[tuple[int, str]]) -> None:
        """An empty cell of a table says nothing. A narrow record with no number says that the sensor has none."""
        held = memory.values
        for at, name in places:
            if math.isfinite(value := row.values[at]):
                if name in held or len(held) < self._max_sensors:
                    held[name] = value
            elif self._is_narrow:
                held.pop(name, None)
            else:
                row.values[at] = held.get(name, value)
        if not held.keys() <= set(row.sensors):
            values = held | dict(zip(row.sensors, row.values, strict=True))
            row.sensors = tuple(sorted(values))
            row.values = [values[name] for name in row.sensors]
        if self._holds_mode:
            memory.mode = row.context.mode or memory.mode
            row.context = msgspec.structs.replace(row.context, mode=memory.mode)


def _last_report(reports: dict[str, Report], name: str, said: dict[str, float | str] | None) -> float | str | None:
    report, value = reports.get(name), said.get(name) if said else None
    if report is not None:
        report.age += 1
        if value is None:
            is_overdue = report.repeats > 1 and report.age > MISSED_REPORTS * report.interval
            return math.nan if is_overdue else report.value
        if value == report.value:
            report.age, report.repeats, report.interval = 0, report.repeats + 1, max(report.interval, report.age)
            return value
    if value is not None:
        reports[name] = Report(value)
    return value


def _copy(memory: Memory) -> Memory:
    reports = {name: msgspec.structs.replace(report) for name, report in memory.reports.items()}
    return Memory(dict(memory.values), memory.mode, reports)
