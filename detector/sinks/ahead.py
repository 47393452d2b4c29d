"""The lines by which an output file is ahead of the saved models, after a crash or a restored backup.

They are never cut away, since their records may not come again. Where the records do come again, the lines are not
written twice. A line is known by what it is about, not by its verdict or its file's name, which may have changed.
"""

import hashlib
from collections.abc import Iterable
from itertools import compress
from typing import Any

import msgspec
import numpy as np

VAGUE = 1
"""The lowest bit of a line's hash is set if it has neither a time nor a verdict, so that only its offset tells it from
the lines of other records."""


class _Line(msgspec.Struct, gc=False):
    offset: int
    index: int | None = None
    key: str | None = None
    time: str | None = None
    distance: float | None = None
    id: str | None = None
    status: str | None = None
    cause: str | None = None
    record: Any = None


_decode = msgspec.json.Decoder(_Line).decode
_encode = msgspec.msgpack.Encoder().encode


class Ahead:
    """A set of lines, as a sorted array of their hashes."""

    def __init__(self, saved: bytes = b"") -> None:
        self._hashes = np.frombuffer(saved, "<u8")
        self._met = np.zeros(len(self._hashes), np.bool_)
        self._left = len(self._hashes)

    def __len__(self) -> int:
        return self._left

    def saved(self) -> bytes:
        """The lines that have not come again yet."""
        return self._hashes[~self._met].tobytes()

    def add(self, lines: Iterable[bytes], vague_too: bool = True) -> None:
        hashes = np.fromiter(map(_hash, lines), "<u8")
        self._keep(np.union1d(self._hashes[~self._met], hashes if vague_too else hashes[hashes & VAGUE == 0]))

    def forget_vague(self) -> None:
        """From now on the same offset is likelier to be another record's."""
        self._keep(self._hashes[~self._met & (self._hashes & VAGUE == 0)])

    def sift(self, text: bytes) -> bytes:
        """The lines that are new."""
        if not self._left:
            return text
        lines = text.splitlines(keepends=True)
        hashes = np.fromiter(map(_hash, lines), "<u8", len(lines))
        places = np.minimum(self._hashes.searchsorted(hashes), len(self._hashes) - 1)
        known = (self._hashes[places] == hashes) & ~self._met[places]
        self._met[places[known]] = True
        self._left -= len(np.unique(places[known]))
        return b"".join(compress(lines, (~known).tolist()))

    def _keep(self, hashes: Any) -> None:
        self._hashes, self._met, self._left = hashes, np.zeros(len(hashes), np.bool_), len(hashes)


def _hash(text: bytes) -> int:
    try:
        line = _decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        about, vague = text, False
    else:
        if line.time is not None and line.cause is None:
            line.distance = line.record = None
        vague = line.time is None and line.distance is None and line.id is None and line.record is None
        about = _encode([line.offset, line.index, line.key, line.time, line.id, line.status, line.distance])
        about += repr(line.record).encode(errors="backslashreplace")
    return int.from_bytes(hashlib.blake2b(about, digest_size=8).digest(), "little") & ~VAGUE | vague
