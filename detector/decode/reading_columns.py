"""The rules of `reading`, a column at a time. A row in any doubt is left for those rules to judge."""

import math
import struct
from collections.abc import Callable
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.decode.batch import Block
from detector.decode.reading import KEY_JOINER, Reading, with_date
from detector.decode.record import LONGEST_NAME, BadRecord, Table
from detector.decode.roles import Plan
from detector.decode.time_columns import read_column
from detector.decode.values import number, text
from detector.model.rows import NO_TIME, Floats, Ints
from detector.records import Messages

Mask = NDArray[np.bool_]


def read_table(
    table: Table, plan: Plan, reading: Reading, messages: Messages, message_key: Callable[[Any], str]
) -> tuple[Block, Ints]:
    """The table's sound rows, and their places in the batch."""
    columns, places, roles = dict(zip(table.names, table.columns, strict=True)), table.places, reading.roles
    sound = np.ones(len(places), np.bool_)
    values = np.empty((len(places), len(plan.sensors)))
    for place, name in enumerate(plan.sensors):
        values[:, place] = _numbers(columns[name], reading.decimal, sound)
    if plan.key:
        parts = [_names(columns[name], sound, required=True) for name in plan.key]
        keys = parts[0] if len(parts) == 1 else _names(list(map(KEY_JOINER.join, zip(*parts, strict=True))), sound)
    else:
        keys = _message_keys(messages, places, message_key, sound)
    if reading.file_key:
        keys = _mapped(reading.in_file, keys, sound, "")
    time = _times(columns, plan, reading, sound) if plan.time else _message_times(messages, places)
    absent = [None] * len(places)
    modes = _names(columns.get(roles.inputs.mode, absent), sound) if roles.inputs.mode else []
    labels = _names(columns.get(roles.inputs.label, absent), sound) if roles.inputs.label else []
    off = []
    if condition := roles.off:
        column = columns.get(condition.field, absent)
        off = _mapped(lambda value: condition.holds(value, reading.decimal), column, sound, False)
    if not sound.all():
        values, time, places = values[sound], time[sound], places[sound]
        keys, modes, off, labels = (list(compress(items, sound.tolist())) for items in (keys, modes, off, labels))
    return Block(plan.sensors, values, keys, time, messages.offsets[places], modes, off, labels), places


def _numbers(column: Any, decimal: str | None, sound: Mask) -> Floats:
    if isinstance(column, np.ndarray):
        return column
    with suppress(struct.error, OverflowError):
        return np.frombuffer(struct.pack(f"{len(column)}d", *column))
    with suppress(ValueError, TypeError):
        if decimal != "," and "_" not in "".join(column):
            return np.array(list(map(float, column)))
    with suppress(BadRecord):
        if type(column[0]) is not str:  # mostly numbers, so not worth looking for repeats
            return np.array([value if type(value) is float else number(value, decimal) for value in column])
    return np.array(_mapped(lambda value: number(value, decimal), column, sound, math.nan))


def _names(column: list[Any], sound: Mask, required: bool = False) -> list[str]:
    distinct = set(column)
    with suppress(TypeError):
        fine = max(map(len, distinct)) <= LONGEST_NAME and not (required and "" in distinct)
        if fine and list(map(str.strip, distinct)) == list(distinct):
            return column
    return _mapped(lambda value: _name(text(value), required), column, sound, "")


def _name(name: str, required: bool = False) -> str:
    if len(name) > LONGEST_NAME or (required and not name):
        raise BadRecord("", "")
    return name


def _mapped(rule: Callable[[Any], Any], column: list[Any], sound: Mask, filler: Any) -> list[Any]:
    """The rule's result for each value, worked out once per distinct value. Refused rows are marked unsound."""
    kinds = set(map(type, column))
    typed = list(zip(column, map(type, column), strict=True)) if bool in kinds else column  # True equals 1
    results, distinct = {}, dict(zip(typed, column, strict=True))
    for each, value in distinct.items():
        with suppress(BadRecord):
            results[each] = rule(value)
    if len(results) == len(distinct):
        return list(map(results.__getitem__, typed))
    sound &= np.array([each in results for each in typed])
    return [results.get(each, filler) for each in typed]


def _message_keys(messages: Messages, places: Ints, message_key: Callable[[Any], str], sound: Mask) -> list[str]:
    if messages.keys is None:
        return [""] * len(places)
    keys = list(messages.keys) if len(places) == len(messages.keys) else [messages.keys[at] for at in places.tolist()]
    return _mapped(lambda key: _name(message_key(key)), keys, sound, "")


def _message_times(messages: Messages, places: Ints) -> Ints:
    return np.full(len(places), NO_TIME) if messages.times is None else messages.times[places]


def _times(columns: dict[str, Any], plan: Plan, reading: Reading, sound: Mask) -> Ints:
    parts = [columns[name] for name in plan.time]
    times = read_column(reading.calendar, parts[0] if len(parts) == 1 else list(map(with_date, *parts)))
    sound &= times != NO_TIME
    return times
