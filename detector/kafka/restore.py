"""Rebuilding streams from the state topic: load each snapshot, then replay the input since, with output muted."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from detector.config import Config
from detector.errors import StateError
from detector.kafka.manifest import Manifest, Note, chunk_keys, join, manifest_key, outbox_key, place_of
from detector.kafka.partition import Partition, as_messages
from detector.kafka.port import Batch, Place
from detector.kafka.ranges import Scanner, split
from detector.kafka.topics import state_topic
from detector.model.engine import METHOD
from detector.state import outbox
from detector.state.format import unseal

log = logging.getLogger(__name__)

Lose = Callable[[str], None]
"""Is told what is gone. It raises, or lets the work go on without it."""


@dataclass
class Saved:
    """What the state topic holds for one input partition."""

    manifest: Manifest | None
    chunks: dict[bytes, bytes]
    outbox: dict[str, bytes] = field(default_factory=dict)


def read_state(scanner: Scanner, group: str, numbers: Collection[int]) -> dict[Place, Saved]:
    """The live messages in these partitions of the state topic, by the input partition that they belong to."""
    topic = state_topic(group)
    live: dict[Place, dict[bytes, bytes]] = defaultdict(dict)
    for batch in scanner.read(scanner.extents([Place(topic, number) for number in numbers])):
        for key, value in zip(batch.keys, batch.values, strict=True):
            if key is None or (place := place_of(key)) is None:
                raise StateError(f"{batch.place} holds messages that are not a detector's state: use another --group")
            if value is None:
                live[place].pop(key, None)
            else:
                live[place][key] = value
    return {at: Saved(_manifest(at, found, topic), found, _outbox(at, found)) for at, found in live.items()}


def _outbox(place: Place, messages: dict[bytes, bytes]) -> dict[str, bytes]:
    keys = [key for key in messages if key.startswith(outbox_key(place, outbox.PREFIX))]
    return {key.removeprefix(outbox_key(place, "")).decode(): messages.pop(key) for key in keys}


def _manifest(place: Place, messages: dict[bytes, bytes], topic: str) -> Manifest | None:
    blob = messages.pop(manifest_key(place), None)
    return None if blob is None else unseal(blob, Manifest, f"the manifest of {place} in {topic}")


def restore(scanner: Scanner, config: Config, saved: Mapping[Place, Saved], lose: Lose) -> dict[Place, Partition]:
    """Each stream as it was at its last commit, under the settings that it had then."""
    replays = {}
    for place, found in saved.items():
        scanner.pulse()
        if found.manifest and (partition := _load(place, found.manifest, found.chunks, config, lose)):
            replays[place] = Replay(partition, found.manifest, scanner.pulse)
    extents = scanner.extents([place for place, replay in replays.items() if replay.manifest.records])
    for batch in scanner.read({place: replays[place].within(extent) for place, extent in extents.items()}):
        replays[batch.place].feed(batch)
    return {place: replay.finish(lose) for place, replay in replays.items()}


def _load(place: Place, manifest: Manifest, chunks: dict[bytes, bytes], config: Config, lose: Lose) -> Partition | None:
    if not all(key in chunks for segment in manifest.segments for key in chunk_keys(place, segment)):
        lose(f"part of the saved models of {place} is missing from {state_topic(config.group or '')}")
        return None
    setup, entries = join(place, manifest.segments, chunks)
    if setup.method != METHOD and manifest.records:
        log.warning(
            "%s was not stopped cleanly before an upgrade: its latest records are learned by the new method", place
        )
    setup = setup.with_registry_of(config.inputs)
    partition = Partition(place, setup, config.group or "", manifest.saved, manifest.commands)
    partition.restore(entries)
    return partition


class Replay:
    """Takes a stream from its snapshot to its last commit. The outputs were sent at the time, so are dropped."""

    def __init__(self, partition: Partition, manifest: Manifest, pulse: Callable[[], None]) -> None:
        self.partition, self.manifest, self._pulse = partition, manifest, pulse
        self._journal: deque[Note] = deque(manifest.journal)

    def within(self, extent: range) -> range:
        return range(max(self.manifest.saved, extent.start), min(self.manifest.next, extent.stop))

    def feed(self, batch: Batch) -> None:
        while self._journal and self._journal[0].offset <= batch.next:
            before, batch = split(batch, self._journal[0].offset)
            self._learn(before)
            self._act(self._journal.popleft())
        self._learn(batch)

    def finish(self, lose: Lose) -> Partition:
        partition, manifest = self.partition, self.manifest
        while self._journal:
            self._act(self._journal.popleft())
        partition.next = manifest.next
        if partition.span.records != manifest.records:
            lose(
                f"{partition.place} now holds {partition.span.records:,} of the {manifest.records:,} records at "
                f"offsets {manifest.saved} to {manifest.next - 1}, which its saved models have yet to learn"
            )
        return partition

    def _learn(self, batch: Batch) -> None:
        if batch.offsets:
            messages = as_messages(batch, self.partition.source)
            while not self.partition.can_take(messages):
                self._pulse()
            self.partition.step(messages)

    def _act(self, note: Note) -> None:
        self.partition.next = note.offset
        self.partition.step(note.action)
