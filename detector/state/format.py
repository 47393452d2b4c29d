"""The one format of saved state.

A serialised value is a version byte, the magic word, a CRC-32 and length of the body, then the body in MessagePack.
State is a set of named entries, each a serialised value. The state topic holds them as messages; a file is itself
a serialised value that maps names to entries.
"""

import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec

from detector.errors import StateError

VERSION = 2
MAGIC = b"detector"
HEADER = struct.Struct("<B8sIQ")


def serialise(value: Any) -> bytes:
    """The value in the current version of the format."""
    body = msgspec.msgpack.encode(value)
    return HEADER.pack(VERSION, MAGIC, zlib.crc32(body), len(body)) + body


def version_of(blob: bytes) -> int:
    """Each entry has its own: one that has not changed since an upgrade may still be as it was saved."""
    return int.from_bytes(blob[:1])


def deserialise(blob: bytes, shape: Any, place: str) -> Any:
    """The value of type `shape` that `blob` holds. `place` names the blob in errors."""
    if not MAGIC.startswith(blob[1 : 1 + len(MAGIC)]):
        raise StateError(f"{place} is not a detector's saved state")
    if len(blob) < HEADER.size:
        raise StateError(f"{place} is truncated: it has {len(blob)} bytes, too few for a header")
    version, _, checksum, length = HEADER.unpack_from(blob)
    body = memoryview(blob)[HEADER.size :]
    if version > VERSION:
        raise StateError(f"{place} has format version {version}, newer than this release's {VERSION}: upgrade detector")
    if len(body) < length:
        raise StateError(f"{place} is truncated: it has {len(body)} of {length} bytes")
    if version < 1 or len(body) > length or zlib.crc32(body) != checksum:
        raise StateError(f"{place} is damaged: its checksum does not match")
    try:
        return msgspec.msgpack.decode(body, type=shape)
    except msgspec.DecodeError as error:
        raise StateError(f"{place} is damaged: {error}") from None


@contextmanager
def replacing(path: Path, buffering: int = -1) -> Iterator[IO[bytes]]:
    """Replace the file in one step. A crash or a full disk leaves the earlier file as it was."""
    draft = path.with_name(path.name + ".tmp")
    try:
        with draft.open("wb", buffering) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def write_file(path: Path, entries: Mapping[str, bytes]) -> None:
    with replacing(path) as file:
        file.write(serialise(entries))


def read_file(path: Path) -> dict[str, bytes]:
    """The entries of a file that `write_file` wrote."""
    return deserialise(path.read_bytes(), dict[str, bytes], str(path))
