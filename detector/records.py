"""What flows through the loop: messages from a source, decoded rows, and the output for the sinks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from detector.model.results import Event, Verdicts
from detector.model.rows import Ints, Rows


@dataclass(slots=True)
class Messages:
    """Consecutive records of one file or Kafka partition, not yet decoded."""

    payloads: Sequence[bytes | None]
    """None is a Kafka tombstone."""
    offsets: Ints
    """Rising. In a file, the record's index from 0."""
    source: str | None = None
    """The file or topic, when the run has several."""
    keys: Sequence[bytes | None] | None = None
    """Kafka message keys."""
    times: Ints | None = None
    """Kafka message timestamps, in nanoseconds."""
    framing: Any = None
    """What a file's reader tells the decoder, such as a CSV header. None for Kafka."""
    headers: Sequence[Any] = ()
    """Of each Kafka message: its pairs of a name and bytes, or None."""


@dataclass(slots=True)
class Reject:
    """A record that gave no score."""

    offset: int
    cause: str
    """One of a few fixed words, fit for a metric label."""
    reason: str
    """A sentence that names the cause and the place."""
    record: bytes
    index: int | None = None


@dataclass(slots=True)
class Decoded:
    """A batch of messages as rows."""

    rows: Rows
    rejects: list[Reject] = field(default_factory=list)
    tombstones: Sequence[int] = ()
    """Their offsets."""
    labels: list[str] | None = None
    """With the `label` setting, that field's text for each row; "" where there is none."""


@dataclass(slots=True)
class Output:
    """All that one step of a stream gave. `verdicts` has one entry per row; a rejected row has no score line."""

    events: list[Event] = field(default_factory=list)
    rows: Rows | None = None
    verdicts: Verdicts | None = None
    rejects: list[Reject] = field(default_factory=list)
    tombstones: Sequence[int] = ()
    """Their offsets."""
    messages: Messages | None = None
    """The batch that the rows came from."""
    source: str | None = None
    partition: int | None = None
    labels: list[str] | None = None
    """As in Decoded."""
    history: Collection[str] = ()
    """The incidents among the events that ended too long ago to page anyone. The first sink fills it in."""
