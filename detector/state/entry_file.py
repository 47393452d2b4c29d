"""A file of `format.write_file`, read and written an entry at a time, since it may be as large as all the models."""

import os
import weakref
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import msgspec

from detector.state import format

LENGTH_BYTES = {0xC4: 1, 0xC5: 2, 0xC6: 4, 0xD9: 1, 0xDA: 2, 0xDB: 4, 0xDE: 2, 0xDF: 4}
"""MessagePack's first byte of a binary, text or map, and the size of the length that follows it."""
SHORT_MAP, SHORT_TEXT, LONG_MAP = 0x80, 0xA0, 0xDF
BUFFER = 2**20


class _Entries(Mapping[str, bytes]):
    """Holds the file open, so it stays as it was even if a save replaces it."""

    def __init__(self, descriptor: int, places: dict[str, tuple[int, int]]) -> None:
        self._descriptor, self._places = descriptor, places
        weakref.finalize(self, os.close, descriptor)

    def __getitem__(self, name: str) -> bytes:
        return os.pread(self._descriptor, *self._places[name])

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def read(path: Path, without: str) -> tuple[Mapping[str, bytes], bytes | None]:
    """The entries, which stay on the disk until they are asked for, and apart from them the one named `without`."""
    with path.open("rb", BUFFER) as file:
        if _is_sound(file):
            places = {}
            for _ in range(_length(file)):
                name, size = file.read(_length(file)).decode(), _length(file)
                places[name] = size, file.seek(size, os.SEEK_CUR) - size
            apart = places.pop(without, None)
            return _Entries(os.dup(file.fileno()), places), apart and os.pread(file.fileno(), *apart)
    entries = format.read_file(path)  # which says what is wrong
    return entries, entries.pop(without, None)


def write(path: Path, entries: Mapping[str, bytes], changes: Mapping[str, bytes | None]) -> None:
    """Replace the file in one step with the entries as changed. None deletes one."""
    names = [name for name in dict.fromkeys([*entries, *changes]) if changes.get(name, b"") is not None]
    with format.replacing(path, BUFFER) as file:
        file.seek(format.HEADER.size)
        file.write(start := bytes([LONG_MAP]) + len(names).to_bytes(4))
        checksum, encode = zlib.crc32(start), msgspec.msgpack.Encoder().encode
        for name in names:
            file.write(pair := encode(name) + encode(changes[name] if name in changes else entries[name]))
            checksum = zlib.crc32(pair, checksum)
        length = file.tell() - format.HEADER.size
        file.seek(0)
        file.write(format.HEADER.pack(format.VERSION, format.MAGIC, checksum, length))


def _is_sound(file: IO[bytes]) -> bool:
    """Leaves the file at the start of its body."""
    if len(header := file.read(format.HEADER.size)) < format.HEADER.size:
        return False
    version, magic, checksum, length = format.HEADER.unpack(header)
    found = 0
    while piece := file.read(BUFFER):
        found = zlib.crc32(piece, found)
    size = file.tell() - file.seek(format.HEADER.size)
    return 1 <= version <= format.VERSION and (magic, checksum, length) == (format.MAGIC, found, size)


def _length(file: IO[bytes]) -> int:
    [first] = file.read(1)
    if first in LENGTH_BYTES:
        return int.from_bytes(file.read(LENGTH_BYTES[first]))
    return first - (SHORT_TEXT if first >= SHORT_TEXT else SHORT_MAP)
