"""Rebuilding streams from the state topic: load each snapshot, then replay the input since, with output muted."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from detector.config import Config
from detector.errors import StateError
from detector.kafka import archive
from detector.kafka.manifest import Manifest, Note, chunk_keys, join, manifest_key, outbox_key, place_of
from detector.kafka.marks import Mark, mark_of
from detector.kafka.partition import Partition, as_messages
from detector.kafka.port import Batch, Commit, Interrupted, Place
from detector.kafka.ranges import Scanner, split
from detector.kafka.topics import state_topic
from detector.model.engine import METHOD
from detector.model.results import Event
from detector.records import Messages
from detector.state import outbox
from detector.state.format import deserialise

log = logging.getLogger(__name__)

TAIL_OFFSETS, TAIL_GROWTH = 10, 10
"""The search for a manifest reads so many offsets at the end of the state, then so many times more before those."""

Live = dict[Place, dict[bytes, bytes]]
Lose = Callable[[str], None]
"""Is told what is gone. It raises, or lets the work go on without it."""


@dataclass
class Saved:
    """What the state topic holds for one input partition."""

    manifest: Manifest | None
    chunks: dict[bytes, bytes]
    outbox: dict[str, bytes]
    floor: int
    end: int
    """With `floor`, the offsets between which that was looked for."""

    def is_whole(self, place: Place) -> bool:
        """Whether there is a manifest, with all the chunks that it names."""
        segments = self.manifest.segments if self.manifest else ()
        return bool(segments) and all(key in self.chunks for part in segments for key in chunk_keys(place, part))


def read_state(
    scanner: Scanner, group: str, places: Collection[Place], committed: Mapping[Place, Commit], is_latest: bool
) -> dict[Place, Saved]:
    """The live messages of these input partitions. `is_latest`: no later commit than `committed` can have been made."""
    marks = {place: mark for place in places if (mark := mark_of(committed.get(place)))}
    if unmarked := [place for place in places if place not in marks]:
        floors = _find_floors(scanner, group, unmarked)
        marks |= {place: Mark("", floors.get(place, 0)) for place in unmarked}
    found = _read(scanner, group, marks, is_latest)
    if lacking := [place for place in places if marks[place].floor and not found[place].is_whole(place)]:
        found |= _read(scanner, group, dict.fromkeys(lacking, Mark("", 0)), False)  # the topic was remade, or worse
    return found


def read_all_state(scanner: Scanner, group: str, partitions: int) -> dict[Place, Saved]:
    """The same of every input partition that the group has ever had, from all of the state topic."""
    topic = state_topic(group)
    live: Live = defaultdict(dict)
    for batch in scanner.read(scanner.extents([Place(topic, number) for number in range(partitions)])):
        _take(batch, live, lambda place: True)
    return {place: _saved(place, messages, topic, 0, 0) for place, messages in live.items()}


def find_topics(scanner: Scanner, group: str) -> tuple[str, ...]:
    """The group's input topics as its latest manifest names them, sought back from the end. It may name none."""
    home, length = Place(state_topic(group), 0), TAIL_OFFSETS
    unread = scanner.extents([home])[home]
    while unread:
        manifests = [
            (place, value)
            for batch in scanner.read({home: unread[-length:]})
            for key, value in zip(batch.keys, batch.values, strict=True)
            if value and (place := place_of(key)) and key == manifest_key(place)
        ]
        if manifests:
            return _manifest(*manifests[-1], home.topic).group_topics
        unread, length = unread[:-length], TAIL_GROWTH * length
    return ()


def _find_floors(scanner: Scanner, group: str, places: Collection[Place]) -> dict[Place, int]:
    """The floor in each one's latest manifest, sought back from the end. A short partition needs none."""
    topic, length = state_topic(group), TAIL_OFFSETS
    homes = {place: Place(topic, place.partition) for place in places}
    unread = {
        home: span for home, span in scanner.extents(set(homes.values())).items() if len(span) > archive.MOST_OFFSETS
    }
    floors: dict[Place, int] = {}
    while sought := {manifest_key(at): at for at, home in homes.items() if at not in floors and unread.get(home)}:
        tails = {homes[at]: unread[homes[at]][-length:] for at in sought.values()}
        for batch in scanner.read(tails):
            for key, value in zip(batch.keys, batch.values, strict=True):
                if key in sought:
                    floors[sought[key]] = _manifest(sought[key], value, topic).floor if value else 0
        unread, length = {home: unread[home][:-length] for home in tails}, TAIL_GROWTH * length
    return floors


def _read(scanner: Scanner, group: str, marks: Mapping[Place, Mark], is_latest: bool) -> dict[Place, Saved]:
    topic = state_topic(group)
    homes = {place: Place(topic, place.partition) for place in marks}
    extents, live = scanner.extents(set(homes.values())), Live({place: {} for place in marks})
    ranges = {}
    for home, extent in extents.items():
        floor = min(mark.floor for place, mark in marks.items() if homes[place] == home)
        ranges[home] = range(max(floor, extent.start), extent.stop)

    def is_at_its_manifest(place: Place) -> bool:
        blob = live[place].get(manifest_key(place))
        return blob is not None and _manifest(place, blob, topic).mark == marks[place].id != ""

    for batch in scanner.read(ranges):
        _take(batch, live, marks.__contains__)
        # Near the end it reads on, to find the chunks of any snapshot that a crash left unfinished.
        is_far = ranges[batch.place].stop - batch.next > archive.MOST_OFFSETS
        if is_latest and is_far and all(is_at_its_manifest(place) for place in marks if homes[place] == batch.place):
            ranges[batch.place] = range(0)
    return {at: _saved(at, live[at], topic, marks[at].floor, extents[homes[at]].stop) for at in marks}


def _take(batch: Batch, live: Live, is_wanted: Callable[[Place], bool]) -> None:
    for key, value in zip(batch.keys, batch.values, strict=True):
        if key is None or (place := place_of(key)) is None:
            raise StateError(f"{batch.place} holds messages that are not a detector's state: use another --group")
        if is_wanted(place) and value is None:
            live[place].pop(key, None)
        elif is_wanted(place) and value is not None:
            live[place][key] = value


def _saved(place: Place, messages: dict[bytes, bytes], topic: str, floor: int, end: int) -> Saved:
    blob = messages.pop(manifest_key(place), None)
    return Saved(
        None if blob is None else _manifest(place, blob, topic), messages, _outbox(place, messages), floor, end
    )


def _outbox(place: Place, messages: dict[bytes, bytes]) -> dict[str, bytes]:
    keys = [key for key in messages if key.startswith(outbox_key(place, outbox.PREFIX))]
    return {key.removeprefix(outbox_key(place, "")).decode(): messages.pop(key) for key in keys}


def _manifest(place: Place, blob: bytes, topic: str) -> Manifest:
    return deserialise(blob, Manifest, f"the manifest of {place} in {topic}")


def restore(scanner: Scanner, config: Config, saved: Mapping[Place, Saved], lose: Lose) -> dict[Place, Partition]:
    """Each stream as it was at its last commit, under the settings that it had then."""
    replays = {}
    for place, found in saved.items():
        scanner.pulse()
        if found.manifest and (partition := _load(place, found.manifest, found, config, lose)):
            replays[place] = Replay(partition, found.manifest, scanner)
    extents = scanner.extents([place for place, replay in replays.items() if replay.manifest.records])
    for batch in scanner.read({place: replays[place].within(extent) for place, extent in extents.items()}):
        replays[batch.place].feed(batch)
    return {place: replay.finish(lose) for place, replay in replays.items()}


def _load(place: Place, manifest: Manifest, found: Saved, config: Config, lose: Lose) -> Partition | None:
    if not found.is_whole(place):
        lose(f"part of the saved models of {place} is missing from {state_topic(config.group or '')}")
        return None
    setup, entries = join(place, manifest.segments, found.chunks)
    if setup.method != METHOD and manifest.records:
        log.warning(
            "%s was not stopped cleanly before an upgrade: its latest records are learned by the new method", place
        )
    setup = setup.with_registry_of(config.inputs)
    partition = Partition(place, setup, config.group or "", manifest.saved, manifest.commands)
    partition.restore(entries)
    return partition


class Replay:
    """Takes a stream from its snapshot to its last commit. The outputs were sent at the time, so are dropped.

    After an upgrade an incident may end in the replay that did not end at the time, so those ends are sent after all.
    """

    def __init__(self, partition: Partition, manifest: Manifest, scanner: Scanner) -> None:
        self.partition, self.manifest, self._scanner = partition, manifest, scanner
        self._journal: deque[Note] = deque(manifest.journal)
        upgraded = partition.setup.method != METHOD
        self._open = {event.id for event in partition.incidents() + partition.engine.pending} if upgraded else set()
        self._ends: list[Event] = []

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
        partition.engine.pending += self._ends
        if partition.span.records != manifest.records:
            lose(
                f"{partition.place} now holds {partition.span.records:,} of the {manifest.records:,} records at "
                f"offsets {manifest.saved} to {manifest.next - 1}, which its saved models have yet to learn"
            )
        return partition

    def _learn(self, batch: Batch) -> None:
        if batch.offsets:
            messages = as_messages(batch, self.partition.source)
            self._await_schemas(messages)
            events = self.partition.step(messages).events
            self._ends += [event for event in events if event.status == "resolved" and event.id in self._open]

    def _await_schemas(self, messages: Messages) -> None:
        scanner = self._scanner
        deadline = scanner.clock() + scanner.settings.timeout
        while not self.partition.can_take(messages):
            scanner.pulse()
            if scanner.clock() > deadline:
                raise Interrupted(f"cannot restore the models of {self.partition.place} without the Schema Registry")

    def _act(self, note: Note) -> None:
        self.partition.next = note.offset
        self.partition.step(note.action)
