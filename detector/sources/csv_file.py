"""The data rows of a CSV file: no title, header, units or blank rows, and quoted line breaks rejoined."""

import logging
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec.structs import replace

from detector.decode.formats.csv_header import (
    DELIMITERS,
    HEAD_ROWS,
    NUMBER,
    TIME,
    Header,
    find_header,
    kind_of,
    no_header,
)
from detector.decode.lines import Lines
from detector.decode.names import time_rank
from detector.decode.record import BadRecord, shown
from detector.decode.settings import InputSettings
from detector.errors import DetectorError
from detector.sources.chunks import CHUNK
from detector.sources.line_breaks import Quoting, rejoined
from detector.sources.lines import split_lines
from detector.text import counted

log = logging.getLogger(__name__)

LISTED_ROWS = 5
FEWEST_ROWS = 3
"""A table with fewer, above the header, is part of the preamble."""


class CsvFile:
    """Iterate it for batches of rows. `header` is set before the first row comes."""

    def __init__(self, chunks: Iterable[bytes], inputs: InputSettings, path: str, is_pipe: bool) -> None:
        self.header: Header | None = None
        self._chunks, self._inputs, self._path, self._is_pipe = chunks, inputs, path, is_pipe
        marks = (inputs.delimiter or DELIMITERS).encode()
        self._blank = b' \t"\x1a' + marks
        self._is_spaced = False

    def __iter__(self) -> Iterator[Lines]:
        limit, quoting = self._inputs.max_record_bytes, Quoting.of_csv(self._inputs.delimiter or DELIMITERS)
        batches = map(self._filled, rejoined(split_lines(self._chunks, limit), quoting, limit))
        head: list[bytes] = []
        for batch in batches:
            head += batch
            if (
                batch
                and (self._is_pipe or len(head) >= HEAD_ROWS or sum(map(len, head)) > CHUNK)
                and self._find_header(head)
            ):
                break
            yield Lines.of([])
        if self.header is None and not (head and self._find_header(head)):
            if len(head) > 1 or (head and any(map(str.isdigit, head[0].decode(errors="replace")[:1]))):
                raise self._refusal(no_header(head))
            return
        header = self.header
        assert header is not None
        if header.row is not None:
            joins = _Joins(head[header.row : header.first_data], header, self._path)
            joins.check_above(head[: header.row])
        for batch in chain([Lines.of(head[header.first_data :])], batches):
            batch = batch if header.row is None else joins.without_headers(batch)
            yield Lines.of(_with_tabs(batch)) if self._is_spaced else batch

    def _find_header(self, head: list[bytes]) -> bool:
        limit = self._inputs.max_record_bytes
        try:
            lines = [line if len(line) <= limit else b'"' for line in head[:HEAD_ROWS]]
            self.header = find_header(lines, self._inputs) or self._spaced_header(lines)
            if self.header is None and (len(head) >= HEAD_ROWS or sum(map(len, head)) > 4 * (limit + CHUNK)):
                raise no_header(head)
        except BadRecord as error:
            raise self._refusal(error) from None
        passed = (
            [line for at, line in enumerate(head[: self.header.first_data]) if at != self.header.row]
            if self.header
            else []
        )
        for line in passed[:LISTED_ROWS]:
            log.info("%s: not data: %s", self._path, shown(line.decode(errors="replace")))
        if len(passed) > LISTED_ROWS:
            log.info("%s: not data: %s more", self._path, counted(len(passed) - LISTED_ROWS, "row"))
        return self.header is not None

    def _spaced_header(self, lines: list[bytes]) -> Header | None:
        """Of a table that is set out with spaces. A name may hold one too, so there must be a name for every cell."""
        if self._inputs.delimiter or any(mark in lines[-1] for mark in DELIMITERS.encode()):
            return None
        header = find_header(_with_tabs(lines), replace(self._inputs, delimiter="\t"))
        self._is_spaced = header is not None and len(header.columns) == len(lines[-1].split()) > 1
        return header if self._is_spaced else None

    def _refusal(self, error: BadRecord) -> DetectorError:
        return DetectorError(f"{self._path}: {error.reason}")

    def _filled(self, lines: Lines) -> Lines:
        return lines.without(self._blank, lambda line: not line.strip(self._blank))


class _Joins:
    """Files that were joined end to end repeat the header. Under another, values would go to the wrong sensors."""

    def __init__(self, head: list[bytes], header: Header, path: str) -> None:
        """`head` is the header and its rows of units."""
        self._head, self._delimiter, self._path = head, header.delimiter.encode(), path
        self._names = head[0].split(self._delimiter)
        self._widths = range(len(self._names) - header.optional, len(self._names) + 1)
        self._known = frozenset(self._names)

    def check_above(self, preamble: list[bytes]) -> None:
        """The header that was found may be the second file's, with all of the first taken for a preamble."""
        for line in preamble[:-FEWEST_ROWS]:
            if line != self._head[0] and line.startswith(self._names[0]) and len(self._shared_names(line)) > 1:
                raise self._refusal("change", self._head[0])

    def without_headers(self, lines: Lines) -> Lines:
        if not self._head[0].translate(None, b'0123456789"' + self._delimiter):  # `0,1` may well be data too
            return lines
        first_letters = b"".join(name[:1] for name in self._names) + self._delimiter + BOM_UTF8[:1]
        return lines.without(first_letters, self._is_header)

    def _is_header(self, line: bytes) -> bool:
        """Under names of another number, the rows are rejected for their shape."""
        line = line.removeprefix(BOM_UTF8)
        if line.partition(self._delimiter)[0] in self._known and line not in self._head:
            cells = line.split(self._delimiter)
            if sorted(cells) == sorted(self._names):
                raise self._refusal("change their order", line)
            shared = self._shared_names(line) if len(cells) in self._widths else []
            if len(shared) > 1 or (shared and time_rank(shared[0]) is not None):  # the key `pump` may be under `pump`
                raise self._refusal("change", line)
        return line == self._head[0]

    def _shared_names(self, line: bytes) -> list[str]:
        """The header's names in a row that holds no values."""
        cells = {cell: cell.decode(errors="replace").strip(' "') for cell in line.split(self._delimiter)}
        has_values = any(kind_of(cell) in (NUMBER, TIME) for cell in cells.values())
        return [] if has_values else [name for cell, name in cells.items() if name and cell in self._known]

    def _refusal(self, change: str, line: bytes) -> DetectorError:
        row = shown(line.decode(errors="replace"))
        return DetectorError(f"{self._path}: the columns {change} at the row {row}: split the file there")


def _with_tabs(lines: Iterable[bytes]) -> list[bytes]:
    return [b"\t".join(line.split()) for line in lines]
