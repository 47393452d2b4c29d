"""How far a run had come in each file, in a form that tells whether a file is still the same one."""

import zlib
from typing import IO, NamedTuple

import msgspec

TAIL_BYTES = 4096
"""Of an output file: many lines, each with its offset and score."""


class Part(NamedTuple):
    """Consecutive records of a file that were put in order together."""

    records: int
    reversed: bool = False
    sorted: bool = False

    @property
    def is_moved(self) -> bool:
        return self.reversed or self.sorted


class InputMark(msgspec.Struct):
    """A file that was read, known by its bytes and, should it be copied, packed or written anew, by its records."""

    path: bytes
    inode: int
    size: int
    digest: bytes
    """SHA-256 of the first `size` bytes."""
    records: int = 0
    """How many have been read."""
    finished: bool = False
    rejected: int = 0
    """How many of the last ones were rejected, and so may be tried again."""
    settings: bytes = b""
    """A digest of the settings that rejected them."""
    last: int = 0
    """CRC-32 of the last of them."""
    first: bytes = b""
    """A digest of the first record. Empty in a mark of format version 1."""
    content: bytes = b""
    """A digest of the judged records."""
    distinctive: bool = False
    """The records have times or vary, so no other file has the same ones by chance."""
    parts: list[Part] = []
    """The order in which the records are counted, if it is not the file's. What the file gains is a new part."""
    head: bytes = b""
    """A digest of the record at the top of the file, which sorting may not leave first."""
    read: bytes = b""
    """A digest of all that have been read, the last rejected ones too."""
    reported: int = 0
    """How many have had their say in an output, if that is more than `records`, as it is while rejects are retried."""

    @property
    def judged(self) -> int:
        return self.records - self.rejected


class OutputMark(msgspec.Struct, frozen=True):
    """The end of the lines that the models reflect."""

    size: int
    tail: int
    """CRC-32 of the bytes just before `size`."""


def mark_output(file: IO[bytes], size: int) -> OutputMark:
    """A mark at `size` bytes into the file."""
    start = max(0, size - TAIL_BYTES)
    file.seek(start)
    return OutputMark(size, zlib.crc32(file.read(size - start)))
