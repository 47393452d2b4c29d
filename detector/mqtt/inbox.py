"""Messages that were acknowledged but are not yet reflected in the saved models. It is a stored format.

A batch is written here before it is acknowledged or scored. So the broker's window opens again after one small write,
however long the models take to save, and after a crash the same batches are scored again with the same arrival times.
"""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np

from detector.errors import StateError
from detector.mqtt.connection import RECEIVE_MAXIMUM, Received, new_client_id
from detector.state.format import deserialise, serialise

FILE = "mqtt-inbox"
REMEMBERED = RECEIVE_MAXIMUM
"""The latest messages by which a resent one is known: as many as the broker may have had no acknowledgement of."""
MICROSECOND = 1000
SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS session (one INTEGER PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS batches (next INTEGER PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS receipts (next INTEGER PRIMARY KEY, value BLOB);
"""


class Session(msgspec.Struct):
    """What the broker keeps for us."""

    client_id: str = msgspec.field(default_factory=new_client_id)
    filters: list[str] = []
    """All that it may still be subscribed to."""
    broker: str | None = None
    """The one that last confirmed the subscription."""


class InboxBatch(msgspec.Struct):
    first: int
    """The offset of its first message. Offsets count the messages of all runs with this folder."""
    topics: list[str]
    payloads: list[bytes]
    times: list[int]
    """Of arrival, in nanoseconds. They rise by at least a microsecond, so that no two records seem to be one."""

    @property
    def next(self) -> int:
        return self.first + len(self.topics)


class Receipts(msgspec.Struct):
    """For each message of a batch, its packet id and a checksum."""

    packets: list[int]
    checksums: list[int]


class Inbox:
    """With no folder it keeps no messages, and only numbers them and passes over those that are resent."""

    def __init__(self, folder: Path | None, longest_payload: int, next: int = 0) -> None:
        """`next` is the offset that the saved models have reached."""
        self._place, self._is_durable = str(folder / FILE) if folder else ":memory:", folder is not None
        self._longest, self._time = longest_payload, 0
        self._checksums: dict[int, tuple[int, int]] = {}
        """By packet id: the checksum of the last message that had it, and where its batch ended."""
        with self._failures():
            self._database = sqlite3.connect(self._place)
            self._database.executescript(SCHEMA)
            saved = self._database.execute("SELECT value FROM session").fetchone()
            self.session = deserialise(saved[0], Session, self._place) if saved else Session()
            self.next = next
            for end, value in self._database.execute("SELECT next, value FROM receipts ORDER BY next"):
                self._remember(deserialise(value, Receipts, self._place), end)
                self.next = max(self.next, end)

    def close(self) -> None:
        self._database.close()

    def save_session(self) -> None:
        with self._failures(), self._database:
            self._database.execute("REPLACE INTO session VALUES (1, ?)", [serialise(self.session)])

    def unscored(self, next: int) -> Iterator[InboxBatch]:
        """The batches from this offset on, one in memory at a time."""
        query = "SELECT value FROM batches WHERE next > ? ORDER BY next LIMIT 1"
        with self._failures():
            while row := self._database.execute(query, [next]).fetchone():
                batch = deserialise(row[0], InboxBatch, self._place)
                next, self._time = batch.next, batch.times[-1]
                yield batch

    def add(self, received: Sequence[Received]) -> InboxBatch | None:
        """Make the messages safe to acknowledge. Returns those that are news."""
        news = [each for each in received if not (each.is_retained or (each.is_resent and self._has(each)))]
        if not news:
            return None
        topics, payloads, times, packets, _, _ = map(list, zip(*news, strict=True))
        # One byte past the limit is enough for the decoder to reject it.
        batch = InboxBatch(
            self.next, topics, [payload[: self._longest + 1] for payload in payloads], self._rising(times)
        )
        receipts = Receipts(packets, list(map(_checksum, topics, payloads)))
        if self._is_durable:
            with self._failures(), self._database:
                self._database.execute("INSERT INTO batches VALUES (?, ?)", [batch.next, serialise(batch)])
                self._database.execute("INSERT INTO receipts VALUES (?, ?)", [batch.next, serialise(receipts)])
        self._remember(receipts, batch.next)
        self.next = batch.next
        return batch

    def forget_packets(self) -> None:
        """The broker has lost the session, so it will resend nothing, and its packet ids start again."""
        self._checksums.clear()
        with self._failures(), self._database:
            self._database.execute("UPDATE receipts SET value = ?", [serialise(Receipts([], []))])

    def clear_to(self, next: int) -> None:
        """The saved models reflect the messages before this offset."""
        with self._failures(), self._database:
            self._database.execute("DELETE FROM batches WHERE next <= ?", [next])
            self._database.execute("DELETE FROM receipts WHERE next <= ?", [next - REMEMBERED])

    def _has(self, message: Received) -> bool:
        """The broker resends whatever it has no acknowledgement of, which we may or may not have written."""
        checksum, end = self._checksums.get(message.packet, (None, 0))
        return end > self.next - REMEMBERED and checksum == _checksum(message.topic, message.payload)

    def _remember(self, receipts: Receipts, end: int) -> None:
        self._checksums.update(zip(receipts.packets, [(each, end) for each in receipts.checksums], strict=True))

    def _rising(self, times: list[int]) -> list[int]:
        steps = MICROSECOND * np.arange(1, len(times) + 1)
        whole = np.array(times) // MICROSECOND * MICROSECOND
        rising = (np.maximum.accumulate(np.maximum(whole - steps, self._time)) + steps).tolist()
        self._time = rising[-1]
        return rising

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StateError(f"cannot use {self._place}: {error}; the broker keeps what was not acknowledged") from None


def _checksum(topic: str, payload: bytes) -> int:
    return zlib.crc32(payload, zlib.crc32(topic.encode()))
