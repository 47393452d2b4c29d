"""How far a run had come in each file, in a form that tells whether a file is still the same one."""

import hashlib
import logging
import os
import zlib
from collections import defaultdict

import msgspec

log = logging.getLogger(__name__)

CHUNK_BYTES = 1 << 20
TAIL_BYTES = 4096
"""Of an output file: many lines, each with its offset and score."""


class InputMark(msgspec.Struct):
    """A file is the one that was marked if it has its name or inode, and still begins with the same bytes."""

    path: bytes
    inode: int
    size: int
    digest: bytes
    """SHA-256 of the first `size` bytes."""
    records: int = 0
    """How many the models reflect."""
    finished: bool = False


class OutputMark(msgspec.Struct, frozen=True):
    """The end of the lines that the models reflect."""

    size: int
    tail: int
    """CRC-32 of the bytes just before `size`."""


class InputMarks:
    """Finds a file's mark in a ledger's list, and keeps the list up to date."""

    def __init__(self, marks: list[InputMark]) -> None:
        self._marks = marks
        self._by_inode_or_name: defaultdict[int | bytes, list[InputMark]] = defaultdict(list)
        for mark in marks:
            self._index(mark)

    def of(self, path: str) -> InputMark:
        """The file's mark, as the file now stands. A new file gets a new one."""
        real, status = os.fsencode(os.path.realpath(path)), os.stat(path)
        inode, size = status.st_ino, status.st_size
        likely = self._by_inode_or_name[inode] + self._by_inode_or_name[os.path.basename(real)]
        digests = _prefix_digests(path, {size, *(mark.size for mark in likely if mark.size < size)})
        same = [mark for mark in likely if mark.records and digests.get(mark.size) == mark.digest]
        if mark := max(same, key=lambda mark: mark.size, default=None):
            if mark.finished and mark.size < size:
                mark.finished = False
                if _splits_a_line(path, mark.size):
                    log.warning(
                        "the last line of %s was not yet complete when it was read, and is not read again", path
                    )
            mark.path, mark.inode, mark.size, mark.digest = real, inode, size, digests[size]
        else:
            if any(other.path == real and other.records for other in likely):
                log.info("%s has been rewritten since it was last read, so it is read as a new file", path)
            self._marks.append(mark := InputMark(real, inode, size, digests[size]))
        self._index(mark)
        return mark

    def _index(self, mark: InputMark) -> None:
        for clue in (mark.inode, os.path.basename(mark.path)):
            self._by_inode_or_name[clue].append(mark)


def mark_output(path: str, size: int | None = None) -> OutputMark:
    """A mark at the end of a file, or at `size`."""
    size = os.path.getsize(path) if size is None else size
    start = max(0, size - TAIL_BYTES)
    with open(path, "rb") as file:
        file.seek(start)
        return OutputMark(size, zlib.crc32(file.read(size - start)))


def _splits_a_line(path: str, place: int) -> bool:
    with open(path, "rb") as file:
        file.seek(place - 1)
        around = file.read(2)
    return not path.endswith(".gz") and not set(around) & set(b"\r\n")


def _prefix_digests(path: str, sizes: set[int]) -> dict[int, bytes]:
    digest, digests = hashlib.sha256(), {}
    with open(path, "rb") as file:
        for size in sorted(sizes):
            while chunk := file.read(min(CHUNK_BYTES, size - file.tell())):
                digest.update(chunk)
            digests[size] = digest.digest()
    return digests
