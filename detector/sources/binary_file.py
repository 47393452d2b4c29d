"""Parquet files and Avro container files as batches of records."""

import json
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO

from detector.decode.formats.avro import as_json
from detector.decode.formats.avro_schema import bounded
from detector.decode.formats.parquet import ParquetRows
from detector.decode.lines import Lines
from detector.decode.record import Framing
from detector.errors import DetectorError

BATCH_VALUES = 2**17
"""About as many as a chunk of text holds."""
AVRO_BATCH = 1000


class ParquetFile:
    """Iterate it for batches of rows."""

    def __init__(self, file: IO[bytes], path: str, skip: int) -> None:
        self.share_read = 0.0
        self._file, self._path, self._skip = file, path, skip

    def __iter__(self) -> Iterator[tuple[Sequence[bytes], Framing]]:
        import pyarrow
        from pyarrow import parquet

        try:
            file, done = parquet.ParquetFile(self._file, buffer_size=2**16, pre_buffer=False), 0
            size = max(1, BATCH_VALUES // max(1, file.metadata.num_columns))
            for batch in file.iter_batches(size, use_threads=False):
                rows = ParquetRows(batch.slice(min(len(batch), max(0, self._skip - done))))
                done += len(batch)
                self.share_read = done / max(1, file.metadata.num_rows)
                yield rows, Framing("parquet", self._path, rows.names)
        except (pyarrow.ArrowException, OSError, EOFError, UnicodeError, zlib.error) as error:
            raise DetectorError(f"cannot read {self._path} as Parquet: {' '.join(str(error).split())}") from None


def read_avro(file: IO[bytes], path: str) -> Iterator[tuple[Lines, Framing]]:
    """A container file carries its own schema, so its records go on as JSON."""
    import fastavro
    from fastavro.schema import SchemaParseException

    try:
        reader = fastavro.reader(file)
        bounded(json.loads(reader.metadata["avro.schema"]), {})
        records = map(as_json, reader)
        while lines := list(islice(records, AVRO_BATCH)):
            yield Lines.of(lines), Framing("json", path)
    except (
        ValueError, EOFError, LookupError, TypeError, ArithmeticError, MemoryError, RecursionError, OSError,
        zlib.error, SchemaParseException,
    ) as error:  # fmt: skip
        problem = str(error)[:200] or "it is cut short"
        raise DetectorError(f"cannot read {path} as an Avro container file: {problem}") from None
