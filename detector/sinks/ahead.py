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
    reason: str | None = None
    record: Any = None


_decode = msgspec.json.Decoder(_Line).decode
_encode = msgspec.msgpack.Encoder().encode


class Ahead:
    """A bag of lines, as their sorted hashes and how often each is in it."""

    def __init__(self, saved: bytes = b"") -> None:
        self._keep(np.frombuffer(saved, "<u8"))

    def __len__(self) -> int:
        return self._left

    def saved(self) -> bytes:
        """The lines that have not come again yet."""
        return self._all().tobytes()

    def add(self, lines: Iterable[bytes], vague_too: bool = True) -> None:
        hashes = np.fromiter(map(_hash, lines), "<u8")
        self._keep(np.append(self._all(), hashes if vague_too else hashes[hashes & VAGUE == 0]))

    def forget_vague(self) -> None:
        """From now on the same offset is likelier to be another record's."""
        hashes = self._all()
        self._keep(hashes[hashes & VAGUE == 0])

    def sift(self, text: bytes) -> bytes:
        """The lines of one batch that are new."""
        if not self._left:
            return text
        lines = text.splitlines(keepends=True)
        hashes = np.fromiter(map(_hash, lines), "<u8", len(lines))
        places = np.minimum(self._hashes.searchsorted(hashes), len(self._hashes) - 1)
        known = (self._hashes[places] == hashes) & (self._counts[places] > 0)
        self._counts[met := np.unique(places[known])] -= 1
        self._left -= len(met)
        return b"".join(compress(lines, (~known).tolist()))

    def _all(self) -> Any:
        return np.repeat(self._hashes, self._counts)

    def _keep(self, hashes: Any) -> None:
        (self._hashes, self._counts), self._left = np.unique(hashes, return_counts=True), len(hashes)


def _hash(text: bytes) -> int:
    try:
        line = _decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        about, vague = text, False
    else:
        if line.time is not None and line.cause is None:
            line.distance = line.record = None
        vague = line.time is None and line.distance is None and line.id is None and line.record is None
        about = _encode(
            [line.offset, line.index, line.key, line.time, line.id, line.status, line.reason, line.distance]
        )
        about += repr(line.record).encode(errors="backslashreplace")
    return int.from_bytes(hashlib.blake2b(about, digest_size=8).digest(), "little") & ~VAGUE | vague
