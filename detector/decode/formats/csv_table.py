"""Many rows of CSV at once, through Arrow's reader."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from detector.decode.record import Framing, Table
from detector.decode.values import NO_READING

FEWEST_CELLS = 20_000
"""A smaller file is read row by row in less time than Arrow takes to import."""
FAILED_COLUMN = re.compile(r"In CSV column #(\d+)")


class CsvTables:
    """Remembers which columns have held words, so that they are read as text from then on."""

    def __init__(self) -> None:
        self._wordy: set[str] = set()

    def tables(self, lines: Sequence[Any], framing: Framing, numeric: Collection[str]) -> Iterator[Table]:
        """A table of the plain rows, if there are any. Columns that are not `numeric` are lists of text."""
        import pyarrow as pa

        columns, places = framing.columns or (), np.arange(len(lines))
        self._wordy.intersection_update(columns)
        text = b"\n".join([b"", *lines])  # Arrow would drop a byte-order mark at the very start
        table = None
        if b'"' not in text and b"\r" not in text and text.isascii() and text.count(b"\n") == len(lines):
            table = self._read(pa, text, framing, numeric)
        if table is None or table.num_rows != len(lines):
            places = np.flatnonzero(list(map(_plain_row(framing.delimiter, len(columns)), lines)))
            text = b"\n".join([b"", *(lines[place] for place in places.tolist())])
            table = self._read(pa, text, framing, numeric) if len(places) else None
        if table is not None and table.num_rows == len(places):
            yield Table(tuple(filter(None, columns)), [from_arrow(column.chunk(0)) for column in table.columns], places)

    def _read(self, pa: Any, text: bytes, framing: Framing, numeric: Collection[str]) -> Any:
        from pyarrow import csv

        named = {str(place): name for place, name in enumerate(framing.columns or ())}
        reading = csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=list(named))
        parsing = csv.ParseOptions(delimiter=framing.delimiter)
        for last_try in (False, False, False, True):
            floats = set() if last_try else set(numeric) - self._wordy
            converting = csv.ConvertOptions(
                column_types={place: pa.float64() if name in floats else pa.binary() for place, name in named.items()},
                include_columns=[place for place, name in named.items() if name],
                null_values=NO_READING,
                decimal_point=framing.decimal or ".",
            )
            try:
                return csv.read_csv(pa.py_buffer(text), reading, parsing, converting, pa.system_memory_pool())
            except pa.ArrowInvalid as error:
                if not (failed := FAILED_COLUMN.match(str(error))):
                    break
                self._wordy.add(named[failed[1]])
        return None


@lru_cache(16)
def _plain_row(delimiter: str, width: int) -> Any:
    """A test for rows of the right width and encoding, whose quotes every reader takes the same way."""
    mark = re.escape(delimiter).encode()
    cell = rb'(?:"[^"\r\n]*+"|[^"\r\n%b]*+)' % mark
    row = re.compile(rb"%b(?:%b%b){%d}" % (cell, mark, cell, width - 1))

    def is_plain(line: bytes) -> bool:
        is_text = line.isascii() or (line.decode(errors="replace").encode() == line and line[0] != 0xEF)
        return bool(line and is_text and row.fullmatch(line))

    return is_plain


def from_arrow(array: Any) -> Any:
    """Floats as an array, or one-line texts as a list.

    Built from the buffers, because Arrow's own conversions import pandas where it is installed.
    """
    valid, *buffers = array.buffers()
    if len(buffers) == 1:
        values = np.frombuffer(buffers[0], np.float64, len(array), 8 * array.offset)
        if array.null_count:
            present = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")
            return np.where(present[array.offset :][: len(array)], values, np.nan)
        return values
    bounds = np.frombuffer(buffers[0], np.int32, len(array) + 1)
    letters = np.frombuffer(buffers[1] or b"", np.uint8, bounds[-1])
    return np.insert(letters, bounds[1:-1], ord("\n")).tobytes().decode().split("\n")
