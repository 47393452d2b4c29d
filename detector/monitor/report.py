"""The status of a set of streams. Its JSON form is what `/status` and `detector status --json` give."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec

from detector.errors import DetectorError
from detector.model.results import KINDS, Event, Hold, KeyStatus
from detector.model.rows import iso_time

if TYPE_CHECKING:
    from detector.model.engine import Engine
    from detector.stream import Stream

PATIENCE_SECONDS = 2.0
"""How long to wait for a batch to end. Only compiling the kernel takes longer."""
STATES = ("incident", "silent", "warming", "held", "off", "normal")
"""What can be said of a key, the worst first."""


class BusyError(DetectorError):
    """The loop is holding a stream."""


class Key(KeyStatus, frozen=True, kw_only=True):
    """A key's status and where its model lives."""

    topic: str | None = None
    partition: int | None = None
    states: tuple[str, ...] = ()
    """All of STATES that hold, of the key or of one of its sensors. It is `normal` only if no other does."""
    heard: str | None = None
    """When its latest record arrived, if its records have no time of their own."""


class Rejects(msgspec.Struct, frozen=True):
    """The records that a running detector has rejected for one cause."""

    cause: str
    records: int
    reason: str
    time: str | None
    """With `reason`, of the latest."""


class Lag(msgspec.Struct, frozen=True):
    topic: str
    partition: int
    records: int


class Counts(msgspec.Struct, kw_only=True):
    """Of all keys, listed or not."""

    keys: int = 0
    warming: int = 0
    held: int = 0
    incidents: dict[str, int] = {}
    """Open ones, by kind."""
    states: dict[str, int] = {}
    """Keys in each of STATES. One key can be in several."""


class Report(msgspec.Struct, kw_only=True):
    healthy: bool | None = None
    """With `ready`, None in a report of saved state."""
    ready: bool | None = None
    blind: str | None = None
    """Why, while a stream gets nothing but rejects."""
    heard: str | None = None
    """When a running detector last got a usable record."""
    rejects: list[Rejects] = []
    receivers_down: list[str] = []
    checkpoint: str | None = None
    lag: list[Lag] = []
    counts: Counts
    incidents: list[Event]
    """Open ones: those of the listed keys, and those of a whole partition."""
    keys: list[Key]
    """The worst first."""
    awaited: list[Hold] = []
    """The holds of keys that have yet to report."""
    matches: dict[str, int] = {}
    """How many keys have the name that was asked for: `all`, and those in each state."""
    truncated: bool
    """More keys match than are listed."""


def count(streams: Sequence["Stream"]) -> tuple[Counts, list[list[Event]]]:
    """The counts that take no look at any single key, and each stream's open incidents."""
    counts, opened = Counts(), []
    for stream in streams:
        with looking_at(stream) as engine:
            census = engine.census()
            opened.append(stream.incidents())
        counts.keys += census.keys
        counts.warming += census.warming
        counts.held += census.held
    counts.incidents = dict.fromkeys(KINDS, 0) | Counter(event.kind for events in opened for event in events)
    return counts, opened


def status_of(engine: "Engine", key: str) -> KeyStatus | None:
    """Of exactly this key, if it is still there."""
    if key not in engine.table:  # or else it would be matched, as a glob, against every key
        return None
    return next((status for status in engine.status("[*]" if key == "*" else key, 1) if status.key == key), None)


def clock_time(seconds: float | None) -> str | None:
    """A reading of the wall clock, as the outputs spell times."""
    return None if seconds is None else iso_time(int(seconds) * 10**9)


def why_blind(streams: Sequence["Stream"]) -> str | None:
    """Of the first stream that gets nothing but rejects. It takes no lock."""
    for stream in streams:
        if why := stream.blindness.why:
            return why if stream.partition is None else f"partition {stream.partition}: {why}"
    return None


def add_progress(report: Report, lag: Mapping[tuple[str, int], int], saved_at: float | None) -> None:
    """Fill in how far the reader has come."""
    report.lag = [Lag(topic, partition, records) for (topic, partition), records in sorted(lag.items())]
    report.checkpoint = clock_time(saved_at)


@contextmanager
def looking_at(stream: "Stream") -> Iterator["Engine"]:
    """The stream's engine, between two batches."""
    if not stream.lock.acquire(timeout=PATIENCE_SECONDS):
        raise BusyError("the detector is busy with one batch, as when it first compiles its kernel: try again")
    try:
        yield stream.engine
    finally:
        stream.lock.release()
