"""A Parquet file as batches of rows, each of about the same size in bytes however well the file is compressed."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from detector.decode.formats.parquet import ParquetRows
from detector.decode.record import Framing
from detector.errors import DetectorError
from detector.sources.chunks import CHUNK

VALUE_BYTES = 8
MOST_READ = 2**27
"""Bytes that one read may unpack to, should all the long rows of a row group lie together."""


class ParquetFile:
    """Iterate it for batches of rows. `limit` is `max_record_bytes`."""

    def __init__(self, file: IO[bytes], path: str, limit: int) -> None:
        self.share_read = 0.0
        self._file, self._path, self._limit = file, path, limit

    def __iter__(self) -> Iterator[tuple[Sequence[bytes], Framing]]:
        import pyarrow

        try:
            file, done = self._open(), 0
            for batch in _evened(self._reads(file)):
                rows = ParquetRows(batch)
                done += len(batch)
                self.share_read = done / max(1, file.metadata.num_rows)
                yield rows, Framing("parquet", self._path, rows.names)
        except (pyarrow.ArrowException, OSError, EOFError, UnicodeError, zlib.error) as error:
            raise DetectorError(f"cannot read {self._path} as Parquet: {' '.join(str(error).split())}") from None

    def _open(self, **options: Any) -> Any:
        from pyarrow import parquet

        return parquet.ParquetFile(self._file, buffer_size=2**16, pre_buffer=False, **options)

    def _reads(self, file: Any) -> Iterator[Any]:
        """Arrow reads by the row, so each row group's statistics say how many rows are safe to ask for."""
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            if not group.num_rows:
                continue
            columns = [self._extent(file, number, place) for place in range(group.num_columns)]
            values = sum(column.values for column in columns) // group.num_rows
            if values > self._limit:
                raise DetectorError(
                    f"{self._path} has rows of {values:,} values, so longer than {self._limit:,} bytes: "
                    "raise --max-record-bytes to allow them"
                )
            rows = max(1, CHUNK // max(1, VALUE_BYTES * values))
            while rows > 1 and sum(column.most_bytes(rows, self._limit) for column in columns) > MOST_READ:
                rows //= 2
            yield from file.iter_batches(rows, [number], use_threads=False)

    def _extent(self, file: Any, group: int, place: int) -> "_Extent":
        chunk, column = file.metadata.row_group(group).column(place), file.metadata.schema.column(place)
        longest, stored = max(VALUE_BYTES, column.length), 0
        if column.physical_type == "BYTE_ARRAY":
            stored = chunk.total_uncompressed_size
            if "DELTA_BYTE_ARRAY" in chunk.encodings:  # each value may repeat all of the one before
                longest = min(stored, self._limit)
            elif chunk.has_dictionary_page:
                small = stored * chunk.num_values <= CHUNK
                longest = stored if small else self._longest_in_dictionary(file, group, place)
        return _Extent(chunk.num_values, longest, stored, column.max_repetition_level > 0)

    def _longest_in_dictionary(self, file: Any, group: int, place: int) -> int:
        """Read as a dictionary, a column's first row brings all the values that its rows may repeat."""
        from pyarrow import types

        reader = self._open(metadata=file.metadata, read_dictionary=[place]).reader
        array = next(reader.iter_batches(1, [group], [place], use_threads=False)).column(0)
        while array.type.num_fields:
            array = array.field(0) if types.is_struct(array.type) else array.values
        if not types.is_dictionary(array.type) or not len(array.dictionary):
            return min(self._limit, file.metadata.row_group(group).column(place).total_uncompressed_size)
        texts = array.dictionary.cast("large_binary")
        return int(np.diff(np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1)).max()) + VALUE_BYTES


class _Extent(NamedTuple):
    """What one column of a row group may unpack to."""

    values: int
    longest: int
    """The bytes of one value, not counting text that is stored in full each time."""
    stored: int
    """The bytes of all such text."""
    in_list: bool

    def most_bytes(self, rows: int, limit: int) -> int:
        repeated = min(self.values * self.longest, rows * limit) if self.in_list else rows * self.longest
        return repeated + min(self.stored, rows * limit)


def _evened(batches: Iterable[Any]) -> Iterator[Any]:
    """The same rows, with small batches joined and large ones cut, to about CHUNK bytes."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += max(batch.get_total_buffer_size(), VALUE_BYTES * batch.num_rows * batch.num_columns)
        if size >= CHUNK // 2:
            yield from _halved(_joined(held), size)
            held, size = [], 0
    if held:
        yield _joined(held)


def _joined(batches: list[Any]) -> Any:
    from pyarrow import Table

    return batches[0] if len(batches) == 1 else Table.from_batches(batches).combine_chunks().to_batches()[0]


def _halved(batch: Any, size: int) -> Iterator[Any]:
    if size <= 4 * CHUNK or len(batch) == 1:
        yield batch
        return
    for half in batch.slice(0, len(batch) // 2), batch.slice(len(batch) // 2):
        yield from _halved(half, half.nbytes)
