"""The data rows of a CSV file: no title, header, units or blank rows, and quoted line breaks rejoined."""

import logging
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec.structs import replace

from detector.decode.formats.csv_header import (
    DELIMITERS,
    EMPTY,
    HEAD_ROWS,
    WORD,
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
        assert self.header is not None
        names = None if self.header.row is None else head[self.header.row]
        if names is not None and len(above := head[: self.header.row]) > FEWEST_ROWS:
            # The header that was found may be that of a second file, joined to the first.
            self._without_header(Lines.of(above[:-FEWEST_ROWS]), names, self.header.delimiter.encode(), shared=2)
        for batch in chain([Lines.of(head[self.header.first_data :])], batches):
            batch = batch if names is None else self._without_header(batch, names, self.header.delimiter.encode())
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

    def _without_header(self, lines: Lines, header: bytes, delimiter: bytes, shared: int = 1) -> Lines:
        """Files that were joined end to end repeat it, perhaps with a byte-order mark.

        Another row of names, with so many `shared`, is refused: the rows below it would go to the wrong sensors.
        """
        names = header.split(delimiter)
        if not header.translate(None, b'0123456789"' + delimiter):  # `0,1` may well be data too
            return lines
        known = frozenset(names)

        def is_header(line: bytes) -> bool:
            line = line.removeprefix(BOM_UTF8)
            if line != header and line.partition(delimiter)[0] in known and len(names) > 1:
                common = known.intersection(cells := line.split(delimiter)) - {b""}
                if sorted(cells) == sorted(names) or (len(common) >= shared and _are_names(cells, common)):
                    row = shown(line.decode(errors="replace"))
                    raise DetectorError(f"{self._path}: the columns change at the row {row}: split the file there")
            return line == header

        return lines.without(b"".join(name[:1] for name in names) + delimiter + BOM_UTF8[:1], is_header)


def _are_names(cells: list[bytes], common: frozenset[bytes]) -> bool:
    """One cell may be like a name by chance, as the key `pump` is, unless it names a time."""
    if len(common) < 2 and all(time_rank(name.decode(errors="replace")) is None for name in common):
        return False
    return all(kind_of(cell.decode(errors="replace").strip(' "')) in (WORD, EMPTY) for cell in cells)


def _with_tabs(lines: Iterable[bytes]) -> list[bytes]:
    return [b"\t".join(line.split()) for line in lines]
