"""The lines by which an output file is ahead of the saved models, after a crash or a restored backup.

They are never cut away, since their records may not come again. Where the records do come again, the lines are not
written twice. A line is known by what it is about, not by its verdict or its file's name, which may have changed.
So may its offset, if a file that needs sorting has grown.
"""

import hashlib
from collections.abc import Iterable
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

    def add(self, lines: Iterable[bytes], vague_too: bool, may_move: bool) -> None:
        """With `may_move`, a line that its time or its rejected record tells from the rest is known at any offset."""
        hashes, anywhere = _hashes_of(lines).T
        if may_move:
            _, places, counts = np.unique(anywhere, return_inverse=True, return_counts=True)
            hashes = np.where(counts[places] == 1, anywhere, hashes)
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
        hashes = _hashes_of(lines)
        places = np.minimum(self._hashes.searchsorted(hashes), len(self._hashes) - 1)
        found = self._hashes[places] == hashes
        for line, which in np.argwhere(found).tolist():
            if lines[line] and self._counts[place := places[line, which]]:
                self._counts[place] -= 1
                self._left -= 1
                lines[line] = b""
        return b"".join(lines)

    def _all(self) -> Any:
        return np.repeat(self._hashes, self._counts)

    def _keep(self, hashes: Any) -> None:
        (self._hashes, self._counts), self._left = np.unique(hashes, return_counts=True), len(hashes)


def _hashes_of(lines: Iterable[bytes]) -> Any:
    return np.fromiter(map(_both_hashes, lines), np.dtype(("<u8", 2)))


def _both_hashes(text: bytes) -> tuple[int, int]:
    """With the line's offset, and without it if the line has a time or is a reject."""
    try:
        line = _decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return _hash(text), _hash(text)
    if line.time is not None and line.cause is None:
        line.distance = line.record = None
    vague = line.time is None and line.distance is None and line.id is None and line.record is None
    about = _encode([line.index, line.key, line.time, line.id, line.status, line.reason, line.distance])
    about += repr(line.record).encode(errors="backslashreplace")
    exact = _hash(b"%d" % line.offset + about) | vague
    return exact, exact if vague or (line.time is None and line.cause is None) else _hash(about)


def _hash(about: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(about, digest_size=8).digest(), "little") & ~VAGUE
