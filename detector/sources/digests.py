"""Digests of the start of a file: of its bytes, and of its records however they are packed or cut into batches."""

import copy
import hashlib
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import IO, Any

from detector.decode.formats.parquet import ParquetRows
from detector.decode.lines import Lines
from detector.decode.names import as_spelled, fields_in
from detector.errors import DetectorError
from detector.records import Messages
from detector.sources.chunks import CHUNK
from detector.sources.quiet import quietly

LF, SPACE = b"\n "


class RecordDigest:
    """Of a file's first `count` records. A sheet's name is part of its rows if the setting `key` names it."""

    def __init__(self, key: str | None) -> None:
        self.count, self._key = 0, key
        self._keyed_by: list[str] = []
        self._hash = hashlib.sha256()

    def add(self, messages: Messages, start: int = 0, stop: int | None = None) -> None:
        """Take these records of a batch. Space around a record is no part of it."""
        payloads: Any = messages.payloads
        places = range(len(payloads))[start:stop]
        if not places:
            return
        constants = dict(messages.framing.constants if messages.framing else ())
        fields = as_spelled(fields_in(self._key), constants).values()
        if (keyed_by := [constants[field] for field in fields if field in constants]) != self._keyed_by:
            self._keyed_by = keyed_by
            self._hash.update(repr(keyed_by).encode())
        if isinstance(payloads, Lines):
            self._hash.update(_text(payloads[start:stop]))
        elif isinstance(payloads, ParquetRows) and payloads.names:  # its rows are slow to spell out
            self._hash.update(payloads.fingerprints()[start:stop].data)
        else:
            self._hash.update(b"".join(payloads[place] + b"\n" for place in places))
        self.count += len(places)

    def value(self) -> bytes:
        return self._hash.digest()[:16]

    def copy(self) -> "RecordDigest":
        twin = copy.copy(self)
        twin._hash = self._hash.copy()
        return twin


def first_record(messages: Messages) -> bytes:
    """A digest of a batch's first record, with the names of its columns."""
    named = repr(messages.framing.columns).encode() + (messages.payloads[0] or b"").strip()
    return hashlib.sha256(named).digest()[:16]


def record_digests(batches: Iterable[Messages], counts: Collection[int], key: str | None) -> dict[int, RecordDigest]:
    """At each count. If the file has fewer records, there is one at its end instead."""
    digest, left = RecordDigest(key), sorted(set(counts) - {0}, reverse=True)
    found = {0: digest.copy()}
    with quietly(), suppress(DetectorError):
        for messages in batches if left else ():
            first = digest.count
            while left and left[-1] <= first + len(messages.offsets):
                digest.add(messages, digest.count - first, left[-1] - first)
                found[left.pop()] = digest.copy()
            if not left:
                break
            digest.add(messages, digest.count - first)
    return found | {digest.count: digest}


def byte_digests(file: IO[bytes], sizes: Iterable[int]) -> dict[int, bytes]:
    """SHA-256 of the file's first so many bytes, for each size that it has."""
    digests: dict[int, bytes] = {}
    digest, done = hashlib.sha256(), 0
    with suppress(OSError, EOFError, zlib.error):  # the reader will say what is wrong
        for size in sorted(sizes):
            while done < size:
                if not (chunk := file.read(min(CHUNK, size - done))):
                    return digests
                digest.update(chunk)
                done += len(chunk)
            digests[size] = digest.digest()
    return digests


def _text(lines: Lines) -> bytes | memoryview:
    """The records, each with a line end. Most batches are that already."""
    starts, ends, letters = lines.starts, lines.ends, lines.letters
    if (
        ends[-1] < len(letters)
        and (starts[1:] == ends[:-1] + 1).all()
        and ((letters[ends] == LF) & (letters[starts] > SPACE) & (letters[ends - 1] > SPACE)).all()
    ):
        return memoryview(lines.text)[starts[0] : ends[-1] + 1]
    return b"\n".join(map(bytes.strip, lines)) + b"\n"
