"""The data rows of a CSV file: no title, header, units or blank rows, and quoted line breaks rejoined."""

import logging
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from detector.decode.formats.csv_header import DELIMITERS, HEAD_ROWS, Header, find_header, no_header
from detector.decode.lines import Lines
from detector.decode.record import BadRecord, shown
from detector.decode.settings import InputSettings
from detector.errors import DetectorError
from detector.sources.chunks import CHUNK
from detector.sources.lines import split_lines

log = logging.getLogger(__name__)

MOST_BREAKS = 100
"""In one row's quoted cells. Past it, the opening quote is taken for a mistake that costs only its own line."""


class CsvFile:
    """Iterate it for batches of rows. `header` is set before the first row comes."""

    def __init__(self, chunks: Iterable[bytes], inputs: InputSettings, path: str) -> None:
        self.header: Header | None = None
        self._chunks, self._inputs, self._path = chunks, inputs, path
        marks = (inputs.delimiter or DELIMITERS).encode()
        self._blank = b' \t"\x1a' + marks
        mark = re.escape(marks)
        self._opens = re.compile(rb'(?:^|[%b]) *"(?:[^"]|"")*+$' % mark)
        self._closes = re.compile(rb'(?:[^"]|"")*+(?:$|" *(?:[%b]|$))' % mark)

    def __iter__(self) -> Iterator[Lines]:
        batches = map(self._filled, self._rejoined(split_lines(self._chunks, self._inputs.max_record_bytes)))
        head: list[bytes] = []
        for batch in batches:
            head += batch
            if batch and self._find_header(head):
                break
            yield Lines.of([])
        if self.header is None:
            if len(head) > 1 or (head and any(map(str.isdigit, head[0].decode(errors="replace")[:1]))):
                raise self._refusal(no_header(head))
            return
        names = None if self.header.row is None else head[self.header.row]
        for batch in chain([Lines.of(head[self.header.first_data :])], batches):
            yield batch if names is None else self._without_header(batch, names, self.header.delimiter.encode())

    def _find_header(self, head: list[bytes]) -> bool:
        limit = self._inputs.max_record_bytes
        try:
            self.header = find_header([line if len(line) <= limit else b'"' for line in head[:HEAD_ROWS]], self._inputs)
            if self.header is None and (len(head) >= HEAD_ROWS or sum(map(len, head)) > 4 * (limit + CHUNK)):
                raise no_header(head)
        except BadRecord as error:
            raise self._refusal(error) from None
        for place in range(self.header.first_data if self.header else 0):
            if self.header and place != self.header.row:
                log.info("%s: not data: %s", self._path, shown(head[place].decode(errors="replace")))
        return self.header is not None

    def _refusal(self, error: BadRecord) -> DetectorError:
        return DetectorError(f"{self._path}: {error.reason}")

    def _filled(self, lines: Lines) -> Lines:
        return lines.without(self._blank, lambda line: not line.strip(self._blank))

    def _without_header(self, lines: Lines, header: bytes, delimiter: bytes) -> Lines:
        """Files that were joined end to end repeat it, perhaps with a byte-order mark."""
        names = sorted(header.split(delimiter))
        if not header.translate(None, b'0123456789"' + delimiter):  # `0,1` may well be data too
            return lines

        def is_header(line: bytes) -> bool:
            line = line.removeprefix(BOM_UTF8)
            if line != header and len(line) == len(header) and sorted(line.split(delimiter)) == names:
                problem = f"the columns change their order at the row {shown(line.decode())}: split the file there"
                raise DetectorError(f"{self._path}: {problem}")
            return line == header

        return lines.without(b"".join(name[:1] for name in names) + delimiter + BOM_UTF8[:1], is_header)

    def _rejoined(self, batches: Iterable[Lines]) -> Iterator[Lines]:
        waiting: list[bytes] = []
        for batch in batches:
            if waiting or _has_odd_quotes(batch):
                rows, waiting = self._rejoin([*waiting, *batch], ended=False)
                batch = Lines.of(rows)
            yield batch
        if waiting:
            yield Lines.of(self._rejoin(waiting, ended=True)[0])

    def _rejoin(self, lines: list[bytes], ended: bool) -> tuple[list[bytes], list[bytes]]:
        """The whole rows, and the lines of one that is not whole yet."""
        rows: list[bytes] = []
        done = 0
        for first in [place for place, line in enumerate(lines) if line.count(b'"') % 2]:
            if first >= done and self._opens.search(lines[first]):
                last = self._row_end(lines, first)
                if last == len(lines) and not ended:
                    return rows + lines[done:first], lines[first:]
                if first < last < len(lines):
                    rows += [*lines[done:first], b"\n".join(lines[first : last + 1])]
                    done = last + 1
        return rows + lines[done:], []

    def _row_end(self, lines: list[bytes], first: int) -> int:
        """The line that closes the quote which `first` opens; `first` if none does; the length if one still may."""
        size = 0
        for place in range(first + 1, len(lines)):
            size += len(lines[place - 1])
            if place - first > MOST_BREAKS or size > self._inputs.max_record_bytes:
                return first
            if not self._closes.match(lines[place]):
                return first
            if lines[place].count(b'"') % 2:
                return place
        return len(lines)


def _has_odd_quotes(lines: Lines) -> bool:
    if b'"' not in lines.text:
        return False
    quotes = np.flatnonzero(lines.letters == ord('"'))
    return bool(((np.searchsorted(quotes, lines.ends) - np.searchsorted(quotes, lines.starts)) % 2).any())
