"""What a group keeps in its state topic. These shapes and keys are a stored format.

    TOPIC/PARTITION              the manifest: which segments make the snapshot, and what has happened since
    TOPIC/PARTITION/SEGMENT/N    the Nth chunk of a segment
    TOPIC/PARTITION/outbox/...   the entries of the stream's outbox

A segment is never rewritten, so compaction cannot remove a part of a snapshot that a manifest names.
"""

import uuid
from collections.abc import Callable, Sequence

import msgspec

from detector.decode.settings import SECRETS, InputSettings
from detector.kafka.port import MESSAGE_BYTES, Place
from detector.model.actions import Action
from detector.model.settings import ModelSettings
from detector.state.format import deserialise, serialise


class Setup(msgspec.Struct, frozen=True):
    """All that decides what a stream makes of its records."""

    inputs: InputSettings
    model: ModelSettings
    source: str | None
    method: int

    def without_secrets(self) -> "Setup":
        return msgspec.structs.replace(self, inputs=msgspec.structs.replace(self.inputs, **dict.fromkeys(SECRETS)))

    def with_registry_of(self, inputs: InputSettings) -> "Setup":
        """Where the schemas are and how to log in are no part of history, so a replay uses today's."""
        names = [name for name in inputs.__struct_fields__ if name.startswith("registry")]
        today = {name: getattr(inputs, name) for name in names} if inputs.registry and self.inputs.registry else {}
        return msgspec.structs.replace(self, inputs=msgspec.structs.replace(self.inputs, **today))


class Content(msgspec.Struct):
    """What a segment holds: every entry of a stream, or those that changed since the segment before."""

    setup: Setup
    entries: dict[str, bytes | None]


class _View(msgspec.Struct):
    """A Content whose entries are not copied."""

    setup: Setup
    entries: dict[str, memoryview | None]


class Segment(msgspec.Struct, frozen=True, array_like=True):
    id: str
    chunks: int
    size: int


class Note(msgspec.Struct, frozen=True, array_like=True):
    """An action that was applied just before the record at `offset`."""

    offset: int
    action: Action


class Manifest(msgspec.Struct, kw_only=True):
    """The stream is the snapshot, followed by the input from `saved` to `next` with the journal woven in."""

    partitions: int
    """Of the input topic."""
    segments: tuple[Segment, ...]
    """A whole snapshot, then changes to it, oldest first."""
    saved: int
    next: int
    records: int
    """How many lie between the two offsets. It shows if any are gone."""
    journal: list[Note]
    commands: int
    """The next offset of the commands topic."""
    group_topics: tuple[str, ...] = ()
    """All that the group reads. Only a manifest of a partition 0 has them, and none of format version 1."""
    mark: str = ""
    """The id of the mark on the offset that was committed in the same transaction, if there was one."""
    floor: int = 0
    """As in that mark, for when the offset is gone."""


def manifest_key(place: Place) -> bytes:
    return f"{place.topic}/{place.partition}".encode()


def chunk_keys(place: Place, segment: Segment) -> list[bytes]:
    return [manifest_key(place) + f"/{segment.id}/{number}".encode() for number in range(segment.chunks)]


def outbox_key(place: Place, entry: str) -> bytes:
    return manifest_key(place) + f"/{entry}".encode()


def place_of(key: bytes | None) -> Place | None:
    """The input partition that a key of the state topic belongs to, if it is one of ours."""
    topic, _, rest = (key or b"").partition(b"/")
    number = rest.partition(b"/")[0]
    return Place(topic.decode(errors="replace"), int(number)) if number.isdigit() else None


def cut(content: Content) -> tuple[Segment, list[memoryview]]:
    """Serialise the content, and cut it into chunks that fit in messages."""
    blob = memoryview(serialise(content))
    chunks = [blob[start : start + MESSAGE_BYTES] for start in range(0, len(blob), MESSAGE_BYTES)]
    return Segment(uuid.uuid4().hex[:16], len(chunks), len(blob)), chunks


def join(
    place: Place, segments: Sequence[Segment], chunks: dict[bytes, bytes], wanted: Callable[[str], bool] | None = None
) -> tuple[Setup, dict[str, bytes]]:
    """The snapshot that the segments add up to, and the setup of the newest.

    To spare memory the chunks are emptied as they are used, and so are entries that are not `wanted`.
    """
    entries: dict[str, bytes] = {}
    for segment in segments:
        blob = bytearray()
        for key in chunk_keys(place, segment):
            blob += chunks[key]
            chunks[key] = b""
        content = deserialise(blob, _View, f"the saved models of {place}")  # type: ignore[arg-type]
        for name, entry in content.entries.items():
            if entry is None:
                entries.pop(name, None)
            else:
                entries[name] = bytes(entry) if wanted is None or wanted(name) else b""
    return content.setup, entries
