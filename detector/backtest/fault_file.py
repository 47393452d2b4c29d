"""The file of known faults: CSV with a start and an end, and perhaps a key, sensors and a note."""

import csv
import io
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from detector.decode.formats.csv_header import DELIMITERS, HEAD_ROWS
from detector.decode.record import shown, some
from detector.decode.settings import InputSettings
from detector.errors import UsageError

log = logging.getLogger(__name__)

COLUMNS = {
    "start": ("start", "starttime", "startdate", "from", "begin"),
    "end": ("end", "endtime", "enddate", "to", "until", "stop"),
    "key": ("key",),
    "sensors": ("sensors", "sensor"),
    "note": ("note", "notes", "description", "comment"),
}
"""The headings of each column, in lower case and without separators. The key's may also be the --key field."""
MOST_FAULTS, MOST_CHARACTERS = 10_000, 2**24


@dataclass(frozen=True)
class Entry:
    """One row, as text: what its times mean depends on the history."""

    fields: dict[str, str]
    place: str


def read(path: str, inputs: InputSettings) -> list[Entry]:
    """The rows below the first that names a start and an end."""
    text = _text(path, inputs.encoding)
    meanings = {_bare(inputs.key or "key"): "key"} | {word: name for name, words in COLUMNS.items() for word in words}
    for delimiter in DELIMITERS:
        rows = _rows(text, delimiter, path)
        with suppress(UsageError):  # under another delimiter they may be right
            heads = (row for _, row in islice(rows, HEAD_ROWS))
            if header := next(
                (row for row in heads if {"start", "end"} <= {*map(meanings.get, map(_bare, row))}), None
            ):
                break
    else:
        raise UsageError(f"{path} needs a header with the columns start and end, and begins {shown(text)}")
    columns = _find_columns(header, meanings, path)
    entries = []
    for place, row in islice(rows, MOST_FAULTS + 1):
        if any(row[len(header) :]):
            raise UsageError(f"{place}: the row has {len(row)} cells, and the header has {len(header)}")
        entries.append(Entry({name: row[at] if at < len(row) else "" for name, at in columns.items()}, place))
    if not 0 < len(entries) <= MOST_FAULTS:
        raise UsageError(f"{path} lists " + (f"over {MOST_FAULTS:,} faults: use --label" if entries else "no fault"))
    return entries


def _text(path: str, encoding: str) -> str:
    try:
        with open(path, encoding=encoding) as file:
            text = file.read(MOST_CHARACTERS + 1)
    except OSError as error:
        raise UsageError(f"cannot read the faults {path}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{path} is not {encoding} text: save it as CSV in that encoding, or set --encoding") from None
    if len(text) > MOST_CHARACTERS:
        raise UsageError(f"{path} is too large for a list of faults: the limit is {MOST_CHARACTERS:,} characters")
    return text.removeprefix("\ufeff")


def _rows(text: str, delimiter: str, path: str) -> Iterator[tuple[str, list[str]]]:
    """Those that are not blank, each with its place."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield f"{path}, line {reader.line_num}", cells
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: check the quotes ({error})") from None


def _find_columns(header: list[str], meanings: dict[str, str], path: str) -> dict[str, int]:
    columns: dict[str, int] = {}
    for at, heading in enumerate(header):
        if (name := meanings.get(_bare(heading))) and columns.setdefault(name, at) != at:
            raise UsageError(f"{path}: {shown(header[columns[name]])} and {shown(heading)} could both be the {name}")
    if unread := [heading for at, heading in enumerate(header) if heading and at not in columns.values()]:
        log.info("%s: columns not read: %s", path, some(unread))
    return columns


def _bare(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())
