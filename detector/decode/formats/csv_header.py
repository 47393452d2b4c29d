"""Finds the delimiter and the header among the first rows of CSV, as spreadsheets and historians write it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile

from detector.decode.formats.csv import cells
from detector.decode.names import time_rank
from detector.decode.record import BadRecord, as_text, shown
from detector.decode.settings import InputSettings
from detector.decode.times import is_time
from detector.decode.values import NO_READING, loose_number
from detector.decode.zones import zone_above, zone_in

DELIMITERS = "\t;,|"
"""In a tie the earlier wins, since a comma is likelier than the others to be part of a name or a number."""
HEAD_ROWS = 500
"""The header and the first data are looked for in this many rows."""
MODEL_ROWS = 20
"""The last so many of them that hold values show what a row of data is like."""
JUDGED_CELLS = 50
"""Enough of a row to tell names from values."""
UNNAMED = re.compile(r"Unnamed: \d+")
"""What pandas calls an index column that it has read and written again."""
QUOTED = re.compile(rb'"[^"]*"')
TIME, NUMBER, WORD, EMPTY = "tnw-"
"""What a cell may hold."""


@dataclass(frozen=True)
class Header:
    delimiter: str
    columns: tuple[str, ...]
    row: int | None
    """The header's place among the rows; None if the settings gave the names."""
    first_data: int
    optional: int = 0
    """So many of the last columns are left off the rows, as a logger's remarks are."""
    zone: str | None = None
    """If a row of units gives one for the time, or else the preamble does."""


class _Row:
    """Split and judged only if it is looked at."""

    def __init__(self, line: bytes, delimiter: str) -> None:
        self._line, self._delimiter = line, delimiter

    @cached_property
    def cells(self) -> list[str]:
        try:
            return cells(self._line.decode(errors="replace"), self._delimiter)
        except BadRecord:
            return []

    @cached_property
    def kinds(self) -> str:
        return "".join(map(kind_of, self.cells[:JUDGED_CELLS]))

    @property
    def values(self) -> int:
        return self.kinds.count(TIME) + self.kinds.count(NUMBER)

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def named_width(self) -> int:
        return max((place + 1 for place, cell in enumerate(self.cells) if cell), default=0)

    @property
    def names_time(self) -> bool:
        names = [cell for cell in self.cells[:JUDGED_CELLS] if len(cell) < 100]
        return TIME not in self.kinds and any(time_rank(cell) is not None for cell in names)

    @property
    def may_be_split(self) -> bool:
        """As a name such as `Temp, °C` is, if its quotes were lost."""
        return self._delimiter.encode() + b" " in QUOTED.sub(b"", self._line)

    @property
    def may_be_names(self) -> bool:
        """Sensors may be called by numbers beside a time, or from 0 up, as pandas names an array's columns."""
        names = [cell for cell in self.cells if cell]
        return not self.values or self.names_time or (len(names) > 1 and names == list(map(str, range(len(names)))))


def find_header(lines: Sequence[bytes], inputs: InputSettings) -> Header | None:
    """The header, or None if these lines show no row of names above a row of values."""
    found = []
    for delimiter in inputs.delimiter or DELIMITERS:
        if delimiter != DELIMITERS[0] and not inputs.delimiter and not any(delimiter.encode() in x for x in lines):
            continue
        rows = [_Row(line, delimiter) for line in lines[:HEAD_ROWS]]
        if header := _given(rows, delimiter, inputs.columns) if inputs.columns else _written(rows, delimiter):
            if header.row is not None and not inputs.delimiter and _hides_columns(header, lines[header.row]):
                continue
            required = header.columns[: len(header.columns) - header.optional]
            data = [row for row in rows[header.first_data :][-MODEL_ROWS:] if _fits(row, header.columns, required)]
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
    names, row = (_Row(line, delimiter) for line in (lines[0], lines[:HEAD_ROWS][-1]))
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
    """A preamble may hold numbers, times and whole tables. So the data is found first, and the header above it."""
    latest = list(islice((row for row in reversed(rows) if row.values), 2 * MODEL_ROWS))
    if not (latest := latest[: (len(latest) + 1) // 2]):
        return None
    width = Counter(len(row.cells) for row in reversed(latest)).most_common(1)[0][0]
    model = [row for row in latest if len(row.cells) == width]
    first = next((place for place, row in enumerate(rows) if place and _is_like(row, model)), len(rows) - 1)
    if (place := _names_row(rows[:first], width)) is None:
        return None
    names, first_data = rows[place], place + 1
    while first_data < len(rows) and _is_units(rows[first_data], names):
        first_data += 1
    if first_data == len(rows):
        return None
    times = [at for at, kind in enumerate(model[0].kinds) if kind == TIME]
    units = " ".join(row.cells[at] for row in rows[place + 1 : first_data] for at in times if at < len(row.cells))
    columns = _columns(names.cells, [rows[first_data], *model])
    optional = len(columns) - width if names.named_width > width else 0
    zones = zone_in(units, None), *(zone_above(row.cells) for row in rows[:place])
    return Header(delimiter, columns, place, first_data, optional, next(filter(None, zones), None))


def _is_like(row: _Row, model: list[_Row]) -> bool:
    """Whether the row has times just where most of the model's have, and starts with a word only if they do."""
    if not row.values or len(row.cells) < len(model[0].cells) or row.named_width > 2 * len(model[0].cells):
        return False
    usual = [Counter(kinds).most_common(1)[0][0] for kinds in zip(*(each.kinds for each in model), strict=True)]
    if any(
        (wanted == TIME) != (kind == TIME) and wanted in (TIME, NUMBER)
        for kind, wanted in zip(row.kinds, usual, strict=False)
    ):
        return False
    is_labelled = row.kinds[0] == WORD != usual[0] or row.names_time
    return not is_labelled and (TIME in usual or row.filled >= min(3, max(each.filled for each in model)))


def _names_row(rows: list[_Row], width: int) -> int | None:
    """In the last run of rows without values that has one to fit: the first to name a time, or else the fullest."""
    end = len(rows)
    while end:
        run = list(takewhile(lambda place: rows[place].may_be_names, reversed(range(end))))[::-1]
        fitting = [place for place in run if _can_name(rows[place], width, is_last=place == len(rows) - 1)]
        if fitting:
            timed = [place for place in fitting if rows[place].names_time and 2 * rows[place].filled >= width]
            return timed[0] if timed else max(fitting, key=lambda place: (min(rows[place].filled, width), -place))
        end -= len(run) or 1
    return None


def _can_name(row: _Row, width: int, is_last: bool) -> bool:
    """It may name more columns than the rows fill, if nothing else suggests that it is a title."""
    most = 2 * width + 1 if ((is_last and width > 1) or row.names_time) and not row.may_be_split else width
    return 0 < row.named_width <= most and width <= len(row.cells) + 1 and width < 2 * len(row.cells)


def _is_units(row: _Row, header: _Row) -> bool:
    fits = _fits(row, header.cells, header.cells)
    return not row.values and fits and not all(cell in NO_READING for cell in row.cells)


def _fits(row: _Row, columns: Sequence[str], required: Sequence[str]) -> bool:
    return not any(row.cells[len(columns) :]) and not any(required[len(row.cells) :])


def _columns(names: list[str], rows: list[_Row]) -> tuple[str, ...]:
    """A name that comes twice, such as Unit, is left out if it holds only words."""
    columns = ["" if UNNAMED.fullmatch(name) else " ".join(name.splitlines()) for name in names]
    if not columns[0] and rows[0].kinds[:1] == TIME and all(time_rank(name) is None for name in columns):
        columns[0] = "time"  # a data frame's index of times
    counts = Counter(columns)
    for at, name in enumerate(columns):
        if name and counts[name] > 1:
            if any(kind_of(cell) != WORD for row in rows for cell in row.cells[at : at + 1]):
                raise BadRecord("duplicate", f"two columns are both called {shown(name)}: rename one in the header")
            columns[at] = ""
    return tuple(columns)


def kind_of(cell: str) -> str:
    if not any(map(str.isdigit, cell[:40])):
        return NUMBER if cell.lower() in ("true", "false") else EMPTY if cell in NO_READING else WORD
    amount = loose_number(cell)
    return NUMBER if amount == amount else TIME if is_time(cell) else WORD
