"""A file or a pipe as large pieces of bytes."""

import codecs
import gzip
import io
import os
import select
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from detector.errors import DetectorError, UsageError

CHUNK = 2**20
"""Bytes in a batch: enough that its fixed costs vanish, few enough to stay in the processor's cache."""
IDLE = 0.5
"""Seconds after which a silent pipe gives an empty chunk, so that the loop keeps turning."""


class _Start(io.FileIO):
    """A file that seems to end after `size` bytes, whatever its writer adds meanwhile."""

    def __init__(self, path: str, size: int) -> None:
        super().__init__(path)
        self._size = size

    def readinto(self, buffer: Any) -> int | None:
        return super().readinto(memoryview(buffer)[: max(0, self._size - self.tell())])

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self.tell()))


@contextmanager
def opened(path: str, size: int | None = None) -> Iterator[IO[bytes]]:
    """The file's raw bytes, or only the first `size` of them; `-` is standard input."""
    if path == "-":
        yield sys.stdin.buffer
        return
    try:
        file = open(path, "rb") if size is None else io.BufferedReader(_Start(path, size))  # noqa: SIM115
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    with file:
        yield file


def is_pipe(file: IO[bytes]) -> bool:
    """Whether the next bytes may be yet to come."""
    try:
        return not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    except OSError:  # bytes in memory
        return False


def unpacked(file: IO[bytes], path: str) -> Any:
    """The file, decompressed if its name says so."""
    return gzip.GzipFile(fileobj=file) if path.lower().endswith(".gz") else file


def read_chunks(file: IO[bytes], path: str) -> Iterator[bytes]:
    """All the bytes. What could be read of a damaged file comes before the error."""
    source, pieces, size = unpacked(file, path), [], 0
    if source is file and is_pipe(file):
        yield from _pipe_chunks(file.fileno())
        return
    try:
        while piece := source.read1(CHUNK - size):
            pieces.append(piece)
            if (size := size + len(piece)) >= CHUNK:
                yield b"".join(pieces)
                pieces, size = [], 0
    except (OSError, EOFError, zlib.error) as error:
        yield from [b"".join(pieces)] if pieces else []
        raise DetectorError(f"cannot read {path} to its end: {error}") from None
    if pieces:
        yield b"".join(pieces)


def as_utf8(chunks: Iterable[bytes], encoding: str, path: str) -> Iterator[bytes]:
    """The text in UTF-8. What is meant to be that already passes unchecked, so a bad byte costs one record."""
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        yield from chunks
        return
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        yield from (decoder.decode(chunk).encode() for chunk in chunks)
        decoder.decode(b"", final=True)
    except UnicodeError as error:
        raise DetectorError(f"{path} is not {encoding} text, as --encoding says: {error}") from None


def _pipe_chunks(descriptor: int) -> Iterator[bytes]:
    """Whatever has arrived, as soon as it has."""
    while True:
        chunk = bytearray()
        while len(chunk) < CHUNK and select.select([descriptor], [], [], 0 if chunk else IDLE)[0]:
            if not (piece := os.read(descriptor, CHUNK - len(chunk))):
                yield from [bytes(chunk)] if chunk else []
                return
            chunk += piece
        yield bytes(chunk)
