"""The rules of `reading`, a column at a time. A row in any doubt is left for those rules to judge."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np

from detector.decode.batch import Block
from detector.decode.reading import KEY_JOINER, Reading, joined_time
from detector.decode.record import LONGEST_NAME, BadRecord, Field, Own, Record, Table, Tag
from detector.decode.roles import Plan
from detector.decode.time_columns import read_counts, read_spelled, spelled
from detector.decode.times import Calendar
from detector.decode.values import normalised, number, text
from detector.model.rows import NO_TIME, Floats, Ints
from detector.records import Messages


class Columns:
    """Reads one table, of which `example` is a record."""

    def __init__(self, table: Table, example: Record, plan: Plan, reading: Reading) -> None:
        self._table = _WithConstants(table, constants) if (constants := reading.framing.constants) else table
        self._fields, self._plan, self._reading = example.fields, plan, reading
        self._count = len(table.places)
        self._sound = np.ones(self._count, np.bool_)

    def block(self, messages: Messages, message_keys: Callable[[Any], list[str]]) -> tuple[Block, Ints]:
        """The sound rows, and their places in the batch. A narrow record's one value has its sensor in `names`."""
        inputs, plan, places = self._reading.roles.inputs, self._plan, self._table.places
        values = self._numbers(plan.pivot[1:] or plan.sensors)
        time = self._times(messages)
        lists = (
            self._keys(messages, message_keys),
            self._names(self._values(plan.mode)) if inputs.mode else [],
            self._tested(),
            self._names(self._values(plan.label)) if inputs.label else [],
            self._names(self._values(plan.pivot[0]), required=True) if plan.pivot else [],
        )
        if not (sound := self._sound).all():
            values, time, places = values[sound], time[sound], places[sound]
            lists = tuple(list(compress(items, sound.tolist())) for items in lists)  # type: ignore[assignment]
        return Block(self._plan.sensors, values, time, messages.offsets[places], *lists), places

    def _numbers(self, names: Sequence[str]) -> Floats:
        numbers, decimal = self._table.numbers(names), self._reading.decimal
        if (doubtful := np.isnan(numbers)).any():
            for at in np.flatnonzero(doubtful.any(0)).tolist():
                if type(self._fields[names[at]]) is not Tag:
                    rows = np.flatnonzero(doubtful[:, at])
                    values = self._table.values(names[at], rows)
                    numbers[rows, at] = self._mapped(lambda value: number(value, decimal), values, math.nan, rows)
        return numbers

    def _keys(self, messages: Messages, message_keys: Callable[[Any], list[str]]) -> list[str]:
        by_default = self._reading.roles.inputs.key is None
        if self._plan.key:
            parts = [self._names(self._values(name), required=True) for name in self._plan.key]
            keys = parts[0] if len(parts) == 1 else self._short(list(map(KEY_JOINER.join, zip(*parts, strict=True))))
        elif by_default and Own.KEY in self._table.has:
            keys = self._short(_normalised(self._table.values(Own.KEY)))
        elif by_default and messages.keys:
            whole = self._count == len(messages.keys)
            own = messages.keys if whole else [messages.keys[at] for at in self._table.places.tolist()]
            keys = self._short(_normalised(message_keys(own)))
        else:
            return [self._reading.file_key] * self._count
        return self._mapped(self._reading.in_file, keys, "") if self._reading.file_key else keys

    def _times(self, messages: Messages) -> Ints:
        fields: Sequence[Field] = self._plan.time
        if Own.TIME in self._table.has and self._reading.roles.inputs.time is None:
            fields = [Own.TIME]
        if not fields:
            return np.full(self._count, NO_TIME) if messages.times is None else messages.times[self._table.places]
        calendar, table = self._reading.calendar(self._plan), self._table
        if len(fields) == 1 and (times := read_counts(calendar, table.numbers(fields)[:, 0]))[0] != NO_TIME:
            return times
        times = np.empty(self._count, np.int64)
        for calendar, rows in self._calendars():
            is_all = len(rows) == self._count
            lines = (
                table.spelled(fields[0]) if is_all and len(fields) == 1 else spelled(self._time_values(fields, rows))
            )
            times[rows] = found = read_spelled(calendar, lines, len(rows))
            if len(left := rows[found == NO_TIME]):
                times[left] = self._mapped(calendar.read, self._time_values(fields, left), NO_TIME, left)
        return times

    def _calendars(self) -> list[tuple[Calendar, Ints]]:
        """Each with its rows. There are several where the zone, or AM and PM, have a column."""
        plan, reading = self._plan, self._reading
        if not plan.qualifiers:
            return [(reading.calendar(plan), np.arange(self._count))]
        cells = list(zip(*(self._mapped(text, self._table.values(name), "") for name in plan.qualifiers), strict=True))
        codes: dict[Calendar, int] = {}
        code_of = {each: codes.setdefault(reading.calendar(plan, each), len(codes)) for each in set(cells)}
        coded = np.array(list(map(code_of.__getitem__, cells)))
        return [(calendar, np.flatnonzero(coded == code)) for calendar, code in codes.items()]

    def _time_values(self, fields: Sequence[Field], rows: Any) -> list[Any]:
        parts = [self._table.values(field, rows) for field in fields]
        format = self._reading.calendar(self._plan).format
        return parts[0] if len(parts) == 1 else [joined_time(each, format) for each in zip(*parts, strict=True)]

    def _tested(self) -> list[dict[str, float | str]]:
        found: list[dict[str, float | str]] = [{} for _ in range(self._count if self._plan.tested else 0)]
        for name, field in self._plan.tested:
            values: list[Any] = (numbers := self._table.numbers([field])[:, 0]).tolist()
            if len(rows := np.flatnonzero(np.isnan(numbers))):
                said = self._mapped(self._reading.tested, self._table.values(field, rows), None, rows)
                for row, value in zip(rows.tolist(), said, strict=True):
                    values[row] = value
            for tested, value in zip(found, values, strict=True):
                if value is not None:
                    tested[name] = value
        return found

    def _values(self, name: str | None) -> list[Any]:
        return self._table.values(name) if name else [None] * self._count

    def _names(self, values: list[Any], required: bool = False) -> list[str]:
        try:
            names = list(map(str.strip, _normalised(values)))
        except TypeError:
            names = self._mapped(text, values, "")
        if required and not all(names):
            self._sound &= np.array(list(map(bool, names)))
        return self._short(names)

    def _short(self, names: list[str]) -> list[str]:
        if max(map(len, names)) > LONGEST_NAME:
            self._sound &= np.array(list(map(len, names))) <= LONGEST_NAME
        return names

    def _mapped(self, rule: Callable[[Any], Any], values: list[Any], filler: Any, rows: Any = slice(None)) -> list[Any]:
        """The rule's result for each value, worked out once per distinct value. Refused rows are marked unsound."""
        alike = len(set(map(type, values)) - {str, type(None)}) < 2  # True, 1 and 1.0 are equal, yet read differently
        typed = values if alike else list(zip(values, map(type, values), strict=True))
        results, distinct = {}, dict(zip(typed, values, strict=True))
        for each, value in distinct.items():
            with suppress(BadRecord):
                results[each] = rule(value)
        if len(results) == len(distinct):
            return list(map(results.__getitem__, typed))
        self._sound[rows] &= np.array([each in results for each in typed])
        return [results.get(each, filler) for each in typed]


class _WithConstants:
    """A table with the fields that a file's records have from its place. A record's own field comes first."""

    def __init__(self, table: Table, constants: Sequence[tuple[str, str]]) -> None:
        self._table, self.places, self.has = table, table.places, table.has
        self._constants: dict[Field, str] = {name: value for name, value in constants if name not in table.names}

    def numbers(self, fields: Sequence[Field]) -> Floats:
        own = [at for at, field in enumerate(fields) if field not in self._constants]
        numbers = np.full((len(self.places), len(fields)), np.nan)
        numbers[:, own] = self._table.numbers([fields[at] for at in own])
        return numbers

    def values(self, field: Field, rows: Any = slice(None)) -> list[Any]:
        if field in self._constants:
            return [Tag(self._constants[field])] * len(self.places[rows])
        return self._table.values(field, rows)

    def spelled(self, field: Field) -> bytes:
        return b"" if field in self._constants else self._table.spelled(field)


def _normalised(names: list[str]) -> list[str]:
    """Raises TypeError unless all are texts."""
    return names if "".join(names).isascii() else list(map(normalised, names))
