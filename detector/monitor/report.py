"""The status of a set of streams. Its JSON form is what `/status` and `detector status --json` give."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec

from detector.errors import DetectorError
from detector.model.results import KINDS, Event, KeyStatus
from detector.model.rows import iso_time

if TYPE_CHECKING:
    from detector.model.engine import Engine
    from detector.stream import Stream

PATIENCE_SECONDS = 2.0
"""How long to wait for a batch to end. Only compiling the kernel takes longer."""


class BusyError(DetectorError):
    """The loop is holding a stream."""


class Key(KeyStatus, frozen=True, kw_only=True):
    """A key's status and where its model lives."""

    topic: str | None = None
    partition: int | None = None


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


class Report(msgspec.Struct, kw_only=True):
    healthy: bool | None = None
    """With `ready`, None in a report of saved state."""
    ready: bool | None = None
    blind: str | None = None
    """Why, while a stream gets nothing but rejects."""
    checkpoint: str | None = None
    lag: list[Lag] = []
    counts: Counts
    incidents: list[Event]
    """Open ones: those of the listed keys, and those of a whole partition."""
    keys: list[Key]
    """By name, but those with an open incident first."""
    truncated: bool
    """More keys match than are listed."""


def survey(streams: Sequence["Stream"], pattern: str, limit: int) -> tuple[Report, list[Event]]:
    """A report that lists at most `limit` of the keys that match the glob, and every open incident."""
    counts = Counts()
    keys: list[Key] = []
    incidents: list[Event] = []
    keyless: list[Event] = []
    for stream in streams:
        with looking_at(stream) as engine:
            census, opened = engine.census(), stream.incidents()
            # Once the list is full, only a key with an incident can still get in.
            wanted = limit + 1 if len(keys) <= limit else min(limit, len(opened))
            statuses = engine.status(pattern, wanted) if wanted else []
        counts.keys += census.keys
        counts.warming += census.warming
        counts.held += census.held
        keys += [_key(status, stream) for status in statuses]
        incidents += opened
        keyless += [placed(event, stream) for event in opened if event.key is None]
    counts.incidents = dict.fromkeys(KINDS, 0) | Counter(event.kind for event in incidents)
    listed = sorted(keys, key=lambda key: (not key.incidents, key.key))[:limit]
    shown = keyless + [event for key in listed for event in key.incidents]
    report = Report(blind=why_blind(streams), counts=counts, incidents=shown, keys=listed, truncated=len(keys) > limit)
    return report, incidents


def why_blind(streams: Sequence["Stream"]) -> str | None:
    """Of the first stream that gets nothing but rejects. It takes no lock."""
    for stream in streams:
        if why := stream.blindness.why:
            return why if stream.partition is None else f"partition {stream.partition}: {why}"
    return None


def add_progress(report: Report, lag: Mapping[tuple[str, int], int], saved_at: float | None) -> None:
    """Fill in how far the reader has come."""
    report.lag = [Lag(topic, partition, records) for (topic, partition), records in sorted(lag.items())]
    report.checkpoint = None if saved_at is None else iso_time(int(saved_at) * 10**9)


@contextmanager
def looking_at(stream: "Stream") -> Iterator["Engine"]:
    """The stream's engine, between two batches."""
    if not stream.lock.acquire(timeout=PATIENCE_SECONDS):
        raise BusyError("the detector is busy with one batch, as when it first compiles its kernel: try again")
    try:
        yield stream.engine
    finally:
        stream.lock.release()


def placed(event: Event, stream: "Stream") -> Event:
    """A copy of the event that says where it is from."""
    return msgspec.structs.replace(event, source=stream.source or event.source, partition=stream.partition)


def _key(status: KeyStatus, stream: "Stream") -> Key:
    fields = msgspec.structs.asdict(status)
    fields["incidents"] = [placed(event, stream) for event in status.incidents]
    return Key(**fields, topic=stream.source, partition=stream.partition)
