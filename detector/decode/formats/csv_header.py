"""Finds the delimiter and the header among the first rows of CSV, as spreadsheets and historians write it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from detector.decode.formats.csv import cells
from detector.decode.record import BadRecord, as_text, shown
from detector.decode.roles import time_rank
from detector.decode.settings import InputSettings
from detector.decode.times import is_time
from detector.decode.values import NO_READING, number

DELIMITERS = "\t;,|"
"""In a tie the earlier wins, since a comma is likelier than the others to be part of a name or a number."""
HEAD_ROWS = 100
"""The header and the first data are looked for in this many rows."""
JUDGED_CELLS = 50
"""Enough of a row to tell names from values."""
UNNAMED = re.compile(r"Unnamed: \d+")
"""What pandas calls an index column that it has read and written again."""


@dataclass(frozen=True)
class Header:
    delimiter: str
    columns: tuple[str, ...]
    row: int | None
    """The header's place among the rows; None if the settings gave the names."""
    first_data: int


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    values: int
    """How many of the first cells hold a number or a time."""
    filled: int

    @classmethod
    def of(cls, line: bytes, delimiter: str) -> "_Row":
        try:
            row = cells(line.decode(errors="replace"), delimiter)
        except BadRecord:
            row = []
        return cls(row, sum(map(_is_value, row[:JUDGED_CELLS])), sum(map(bool, row)))


def find_header(lines: Sequence[bytes], inputs: InputSettings) -> Header | None:
    """The header, or None if these lines show no row of names above a row of values."""
    found = []
    for delimiter in inputs.delimiter or DELIMITERS:
        if delimiter != DELIMITERS[0] and not inputs.delimiter and not any(delimiter.encode() in x for x in lines):
            continue
        rows = [_Row.of(line, delimiter) for line in lines[:HEAD_ROWS]]
        if header := _given(rows, delimiter, inputs.columns) if inputs.columns else _written(rows, delimiter):
            if header.row is not None and not inputs.delimiter and _hides_columns(header, lines[header.row]):
                continue
            data = [row for row in rows[header.first_data :] if _fits(row, header.columns)]
            share = sum(row.values for row in data) / max(1, sum(min(row.filled, JUDGED_CELLS) for row in data))
            found.append(((len(header.columns) > 1 and bool(data), share), header))
    if not found:
        return None
    header = max(found, key=lambda pair: pair[0])[1]
    if header.row is not None:
        as_text(lines[header.row])  # a name in another encoding must not be mangled
    return header


def no_header(lines: Sequence[bytes]) -> BadRecord:
    """Why `find_header` found none."""
    try:
        first = as_text(lines[0])
    except BadRecord as error:
        return error
    delimiter = max(DELIMITERS, key=first.count)
    names, row = (_Row.of(line, delimiter) for line in (lines[0], lines[:HEAD_ROWS][-1]))
    if row.values and not names.values and 1 < len(names.cells) != len(row.cells):
        problem = f"the first row has {len(names.cells)} cells, and rows of numbers have {len(row.cells)}"
        return BadRecord("shape", f"{problem}: check --delimiter, and that decimal commas are in quotes")
    problem = f"no row of names above rows of numbers, from {shown(first)} on"
    return BadRecord("shape", f"{problem}: with no header, set --columns; for another separator, --delimiter")


def _hides_columns(header: Header, line: bytes) -> bool:
    """Under `a,b` as one name, the row `1,2` would pass for one number."""
    return len(header.columns) == 1 and not line.startswith(b'"') and any(mark in line for mark in DELIMITERS.encode())


def _given(rows: list[_Row], delimiter: str, columns: tuple[str, ...]) -> Header:
    repeats_names = bool(rows) and tuple(rows[0].cells) == columns
    return Header(delimiter, columns, 0 if repeats_names else None, int(repeats_names))


def _written(rows: list[_Row], delimiter: str) -> Header | None:
    with_values = [row for row in rows if row.values]
    if not with_values:
        return None
    latest = with_values[len(with_values) // 2 :]  # a title may hold numbers too
    width = Counter(len(row.cells) for row in latest).most_common(1)[0][0]
    filled = min(3, max(row.filled for row in latest))
    body = [place for place, row in enumerate(rows) if row.values and len(row.cells) == width and row.filled >= filled]
    above = rows[: body[0] + 1] if body else rows
    timed = [place for place, row in enumerate(rows[:-1]) if _names_time(row) and len(row.cells) >= width - 1]
    named = [place for place, row in enumerate(above) if _is_names(row, width)]
    named = [place for place in timed if _is_names(rows[place], width)][:1] or named or timed[:1]
    if not named:
        return None
    place = max(named, key=lambda place: (rows[place].filled, -place))
    first_data = place + 1
    while first_data < len(rows) and _is_units(rows[first_data], rows[place]):
        first_data += 1
    if first_data == len(rows):
        return None
    return Header(delimiter, _columns(rows[place].cells, rows[first_data].cells), place, first_data)


def _is_names(row: _Row, width: int) -> bool:
    names = [cell for cell in row.cells if cell]
    counts = len(names) > 1 and names == [str(place) for place in range(len(names))]  # as pandas names an array's
    named_width = max((place + 1 for place, cell in enumerate(row.cells) if cell), default=0)
    return (counts or not row.values) and 0 < named_width <= width <= len(row.cells) + 1 and width < 2 * len(row.cells)


def _names_time(row: _Row) -> bool:
    names = [cell for cell in row.cells[:JUDGED_CELLS] if len(cell) < 100]
    return any(time_rank(cell) is not None for cell in names) and not any(map(is_time, names))


def _is_units(row: _Row, header: _Row) -> bool:
    return not row.values and _fits(row, header.cells) and not all(cell in NO_READING for cell in row.cells)


def _fits(row: _Row, columns: Sequence[str]) -> bool:
    return not any(row.cells[len(columns) :]) and not any(columns[len(row.cells) :])


def _columns(names: list[str], first_row: list[str]) -> tuple[str, ...]:
    columns = ["" if UNNAMED.fullmatch(name) else " ".join(name.splitlines()) for name in names]
    if not columns[0] and first_row and is_time(first_row[0]) and all(time_rank(name) is None for name in columns):
        columns[0] = "time"  # a data frame's index of times
    if twice := [name for name, count in Counter(columns).items() if name and count > 1]:
        raise BadRecord("duplicate", f"two columns are both called {shown(twice[0])}: rename one in the header")
    return tuple(columns)


def _is_value(cell: str) -> bool:
    if not any(map(str.isdigit, cell[:40])):
        return cell.lower() in ("true", "false")
    amount = number(cell, ".")
    return amount == amount or is_time(cell)
