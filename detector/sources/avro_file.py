"""An Avro container file as batches of records, each of about the same size in bytes.

fastavro reads the values. Its own container reader unpacks a whole block at once, and some writers put a whole table
in one, so the blocks are unpacked here, a piece at a time.
"""

import bz2
import io
import json
import lzma
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from detector.decode.formats.avro import as_json
from detector.decode.formats.avro_schema import bounded
from detector.decode.lines import Lines
from detector.decode.record import Framing
from detector.errors import DetectorError
from detector.sources.chunks import CHUNK

MAGIC = b"Obj\x01"
SYNC_BYTES = 16
"""The marker that ends the header and each block."""


def read_avro(file: IO[bytes], path: str, limit: int) -> Iterator[tuple[Lines, Framing]]:
    """A container file carries its own schema, so its records go on as JSON. `limit` is `max_record_bytes`."""
    from fastavro.schema import SchemaParseException

    lines: list[bytes] = []
    size, problem = 0, None
    try:
        for line in _records(file, limit):
            lines.append(line)
            if (size := size + len(line)) >= CHUNK:
                yield Lines.of(lines), Framing("json", path)
                lines, size = [], 0
    except (
        ValueError, EOFError, LookupError, TypeError, ArithmeticError, MemoryError, RecursionError, OSError,
        zlib.error, lzma.LZMAError, SchemaParseException,
    ) as error:  # fmt: skip
        problem = str(error)[:200] or "it is cut short"
    if lines:
        yield Lines.of(lines), Framing("json", path)
    if problem:
        raise DetectorError(f"cannot read {path} as an Avro container file: {problem}")


def _records(file: Any, limit: int) -> Iterator[bytes]:
    from fastavro import schemaless_reader

    if file.read(len(MAGIC)) != MAGIC:
        raise ValueError("it does not start as one")
    header: Any = schemaless_reader(file, {"type": "map", "values": "bytes"})
    schema, codec = bounded(json.loads(header["avro.schema"]), {}), header.get("avro.codec", b"null").decode()
    sync = file.read(SYNC_BYTES)
    while file.peek(1):
        count: Any = schemaless_reader(file, "long")
        block: Any = schemaless_reader(file, "bytes")
        if (marker := file.read(SYNC_BYTES)) != sync:
            raise ValueError("it is cut short" if len(marker) < SYNC_BYTES else "a block is damaged")
        yield from _block_records(_unpacked(block, codec), count, schema, limit)


def _block_records(pieces: Iterator[bytes], count: int, schema: Any, limit: int) -> Iterator[bytes]:
    """Each record is read from a window that has room for the longest one allowed."""
    from fastavro import schemaless_reader

    window, refill_at, ended = io.BytesIO(), 0, False
    for left in reversed(range(count)):
        if not ended and window.tell() >= refill_at:
            text = bytearray(window.read())
            while not ended and len(text) <= limit + CHUNK:
                text += (piece := next(pieces, b""))
                ended = not piece
            window, refill_at = io.BytesIO(text), len(text) - limit
        start = window.tell()
        try:
            yield as_json(schemaless_reader(window, schema))
        except (EOFError, IndexError):
            if ended:
                raise EOFError from None
            if left:  # nothing says where the next record starts
                raise ValueError(f"a record is longer than {limit:,} bytes: raise --max-record-bytes") from None
            yield window.getvalue()[start:]  # long enough for the decoder to reject


def _unpacked(block: bytes, codec: str) -> Iterator[bytes]:
    """The block's content, in pieces of which none is empty."""
    if codec == "deflate":
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        while piece := inflater.decompress(block, CHUNK):
            yield piece
            block = inflater.unconsumed_tail
    else:
        yield from iter(partial(_opened(block, codec).read, CHUNK), b"")


def _opened(block: bytes, codec: str) -> Any:
    streams: dict[str, Any] = {"null": lambda raw: raw, "bzip2": bz2.open, "xz": lzma.open}
    if codec in streams:
        return streams[codec](io.BytesIO(block))
    import pyarrow

    if codec == "zstandard":
        return pyarrow.input_stream(pyarrow.py_buffer(block), "zstd")
    if codec == "snappy":  # its size as a varint comes first, and a checksum last
        last = next((place for place, byte in enumerate(block[:5]) if byte < 0x80), 0)
        size = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(block[: last + 1]))
        return pyarrow.input_stream(pyarrow.decompress(block[:-4], size, "snappy"))
    if codec == "lz4":  # fastavro's own, which starts with its size
        return pyarrow.input_stream(pyarrow.decompress(block[4:], int.from_bytes(block[:4], "little"), "lz4_raw"))
    raise ValueError(f"its codec {codec!r} is unknown")
