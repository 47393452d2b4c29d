"""The rows of a file of known faults, as intervals on a history's clock."""

import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from detector.backtest.fault_file import Entry
from detector.backtest.history import History
from detector.backtest.truth import Fault
from detector.decode.record import BadRecord, shown, some
from detector.decode.settings import InputSettings
from detector.decode.times import Calendar, OrderUnknown, is_time, usual_spelling
from detector.decode.values import number
from detector.errors import UsageError

log = logging.getLogger(__name__)

SENSOR_MARK = "|"


def faults(entries: list[Entry], history: History, inputs: InputSettings) -> list[Fault]:
    """The entries on the history's clock. Their times are read with the settings given for the records."""
    if len(history.keys) > 1 and "key" not in entries[0].fields:
        log.warning("the faults have no key column, so each is taken as a fault of all %d keys", len(history.keys))
    found = read(entries, inputs, history.timed)
    if unknown := {name for fault in found for name in fault.sensors} - history.sensor_names:
        log.warning("no page can blame these sensors of the faults, which no record has: %s", some(sorted(unknown)))
    return found


def read(entries: list[Entry], inputs: InputSettings, timed: bool) -> list[Fault]:
    """The entries in nanoseconds if the records are `timed`, and otherwise in record numbers."""
    order = inputs.date_order or _evident_order(entry.fields[name] for entry in entries for name in ("start", "end"))
    calendar = Calendar(order, inputs.time_unit, inputs.timezone, inputs.time_format) if timed else None
    return [_fault(entry, calendar) for entry in entries]


def _evident_order(times: Iterable[str]) -> str | None:
    """The order of day and month that the first date to prove one proves."""
    for text in times:
        try:
            Calendar().read(text)
        except BadRecord as error:
            if isinstance(error, OrderUnknown) and error.evident:
                return error.evident
    return None


def _fault(entry: Entry, calendar: Calendar | None) -> Fault:
    fields = entry.fields
    start, end = (_time(entry, name, calendar) if calendar else _number(entry, name) for name in ("start", "end"))
    if end < start:
        raise UsageError(f"{entry.place}: it ends at {shown(fields['end'])}, before its start {shown(fields['start'])}")
    sensors = tuple(filter(None, map(str.strip, fields.get("sensors", "").split(SENSOR_MARK))))
    return Fault(start, end, fields.get("key") or None, sensors, fields.get("note", ""), entry.place)


def _time(entry: Entry, name: str, calendar: Calendar) -> int:
    """An end that is a bare date takes in the whole of that day, which need not last 24 hours."""
    text = entry.fields[name]
    if calendar.format and re.search("%[HI]", calendar.format):
        with suppress(BadRecord):
            return calendar.read(text)
    calendar = replace(calendar, format=None)  # faults are often typed by hand, in another form than the records'
    try:
        time = calendar.read(text)
        is_bare_date = ":" not in usual_spelling(text) and not re.search(r"\d{6}", text) and is_time(text)
        return calendar.read(f"{text} 24:00") - 1 if name == "end" and is_bare_date else time
    except BadRecord as error:
        raise UsageError(f"{entry.place}, {name}: {error.reason}") from None


def _number(entry: Entry, name: str) -> int:
    count = number(entry.fields[name], ".")
    if not (0 <= count < 2**53 and count.is_integer()):
        problem = f"{shown(entry.fields[name])} is no record number, and the records have no time; see --time"
        raise UsageError(f"{entry.place}, {name}: {problem}")
    return int(count)
