"""The file of known faults: CSV with a start and an end, and perhaps a key, sensors and a note."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from detector.backtest.history import DAY, History
from detector.backtest.truth import Fault
from detector.decode.formats.csv import cells
from detector.decode.record import BadRecord, Framing, as_text, shown, some
from detector.decode.settings import InputSettings
from detector.decode.times import Calendar, is_time
from detector.decode.values import number
from detector.errors import UsageError
from detector.sources.files import FileReader

log = logging.getLogger(__name__)

COLUMNS = {
    "start": ("start", "starttime", "startdate", "from", "begin"),
    "end": ("end", "endtime", "enddate", "to", "until", "stop"),
    "key": ("key",),
    "sensors": ("sensors", "sensor"),
    "note": ("note", "notes", "description", "comment"),
}
"""The headings of each column, in lower case and without separators. The key's may also be the --key field."""
SENSOR_MARK = "|"
MOST_FAULTS = 100_000


@dataclass(frozen=True)
class Entry:
    """One row, as text: what its times mean depends on the history."""

    fields: dict[str, str]
    place: str
    calendar: Calendar


def read(path: str, inputs: InputSettings) -> list[Entry]:
    """The file's rows. Its encoding, time zone and order of day and month are those given for the records."""
    if not os.path.exists(path) or os.path.isdir(path):
        raise UsageError(f"cannot read the faults {path}: no such file")
    entries: list[Entry] = []
    places: dict[str, int] = {}
    for line, framing in _rows(path, inputs):
        columns = framing.columns or ()
        places = places or _find_columns(columns, inputs.key, path)
        place = f"{path}, fault {len(entries) + 1}"
        try:
            row = cells(as_text(line), framing.delimiter)
        except BadRecord as error:
            raise UsageError(f"{place}: {error.reason}") from None
        if any(row[len(columns) :]):
            raise UsageError(f"{place}: the row has {len(row)} cells, and the header has {len(columns)}")
        if len(entries) == MOST_FAULTS:
            raise UsageError(f"{path} lists over {MOST_FAULTS:,} faults; mark them in the records, for --label")
        fields = {name: row[column] for name, column in places.items() if column < len(row)}
        entries.append(Entry(fields, place, Calendar(framing.date_order, inputs.time_unit, inputs.timezone)))
    if not entries:
        raise UsageError(f"{path} lists no fault")
    return entries


def faults(entries: list[Entry], history: History) -> list[Fault]:
    """The entries on the history's clock."""
    if len(history.keys) > 1 and "key" not in entries[0].fields:
        log.warning("the faults have no key column, so each is taken as a fault of all %d keys", len(history.keys))
    return [_fault(entry, history.timed) for entry in entries]


def _rows(path: str, inputs: InputSettings) -> Iterator[tuple[bytes, Framing]]:
    table = InputSettings(format="csv", encoding=inputs.encoding, date_order=inputs.date_order)
    for messages in FileReader(path, table):
        yield from ((line or b"", messages.framing) for line in messages.payloads)


def _find_columns(headings: tuple[str, ...], key: str | None, path: str) -> dict[str, int]:
    meanings = {_bare(key or "key"): "key"} | {word: name for name, words in COLUMNS.items() for word in words}
    places: dict[str, int] = {}
    for column, heading in enumerate(headings):
        if (name := meanings.get(_bare(heading))) and places.setdefault(name, column) != column:
            raise UsageError(f"{path}: {shown(headings[places[name]])} and {shown(heading)} could both be the {name}")
    if not {"start", "end"} <= places.keys():
        raise UsageError(f"{path} needs the columns start and end, and has {some(headings)}")
    if unread := [heading for column, heading in enumerate(headings) if heading and column not in places.values()]:
        log.info("%s: columns not read: %s", path, some(unread))
    return places


def _bare(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _fault(entry: Entry, timed: bool) -> Fault:
    fields = entry.fields
    start, end = ((_time if timed else _record_number)(entry, name) for name in ("start", "end"))
    if end < start:
        raise UsageError(f"{entry.place}: it ends at {shown(fields['end'])}, before its start {shown(fields['start'])}")
    sensors = tuple(filter(None, map(str.strip, fields.get("sensors", "").split(SENSOR_MARK))))
    return Fault(start, end, fields.get("key") or None, sensors, fields.get("note", ""), entry.place)


def _time(entry: Entry, name: str) -> int:
    """An end that is a bare date takes in the whole of that day."""
    text = entry.fields.get(name, "")
    try:
        time = entry.calendar.read(text)
    except BadRecord as error:
        raise UsageError(f"{entry.place}, {name}: {error.reason}") from None
    bare_date = ":" not in text and not re.search(r"\d{6}", text) and is_time(text)
    return time + DAY - 1 if name == "end" and bare_date else time


def _record_number(entry: Entry, name: str) -> int:
    text = entry.fields.get(name, "")
    count = number(text, ".")
    if not (0 <= count < 2**53 and count.is_integer()):
        raise UsageError(
            f"{entry.place}, {name}: {shown(text)} is no record number, and the records have no time; see --time"
        )
    return int(count)
