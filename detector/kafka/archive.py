"""When a partition's stream is snapshotted, and what is still to be written of it. No I/O."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from detector.kafka.manifest import Content, Manifest, Segment, chunk_keys, cut, outbox_key
from detector.kafka.partition import Partition, Span
from detector.kafka.port import Commit

INPUT_PER_SNAPSHOT = 2
"""Bytes of input that pay for a byte of snapshot. More would write less state, and replay more after a crash."""
LEAST_INPUT = 4 * 2**20
"""Bytes of input that replay in well under a second, so are not worth a snapshot."""
MOST_SEGMENTS = 32
MOST_NOTES = 100
"""With MOST_SEGMENTS, this keeps the manifest small: it is written in every transaction."""
MOST_OFFSETS, BYTES_PER_OFFSET = 10_000, 2000
"""A restore passes at most so many offsets of the state topic, or as many as take it as long as the snapshot's bytes.
That is under half a second, and eight minutes of commits. Past it, all the state is written anew."""


@dataclass
class Draft:
    """A snapshot that was taken and is not yet all in the topic."""

    offset: int
    segments: tuple[Segment, ...]
    before: Span
    """What led to it from the snapshot before."""
    chunks: deque[tuple[bytes, memoryview]]
    floor: int
    """The archive's, once this is written."""


class Archive:
    """It runs ahead of the topic while a transaction is open, so it is thrown away if one fails."""

    def __init__(self, partition: Partition, counts: Mapping[str, int], now: float) -> None:
        """`counts` has the number of partitions of each input topic."""
        self.partition, self.partitions = partition, counts[partition.place.topic]
        self._group_topics = tuple(sorted(counts)) if partition.place.partition == 0 else ()
        self.committed: Commit | None = None
        """The group's offset, as we last knew it."""
        self.garbage: list[bytes] = []
        """Keys of chunks that no manifest will name again."""
        self.drafts: deque[Draft] = deque()
        self.floor = self.state_end = 0
        """Offsets in the state topic: what is needed lies past `floor`, and what is to come past `state_end`."""
        self._outbox_is_owed = False
        self._written: Manifest | None = None
        self._segments: tuple[Segment, ...] = ()
        self._saved, self.taken_at = partition.next, now
        self._start_afresh = True

    def resume(self, manifest: Manifest, keys: Iterable[bytes], unbroken: bool) -> None:
        """Take over what is in the topic. Unless the stream follows `unbroken` from it, a new snapshot is owed."""
        self._written, self._segments, self._saved = replace(manifest, mark=""), manifest.segments, manifest.saved
        self._start_afresh = not unbroken
        self.garbage = sorted(set(keys) - set(self._keys(manifest.segments)))

    def plan(self, now: float, interval: float, whole: bool, has_room: bool) -> bool:
        """Take a snapshot if one is owed, or is due and there is room. Says whether the manifest must wait for it."""
        span = self.partition.span
        whole = whole or self._start_afresh or len(span.journal) > MOST_NOTES
        last_size = self._segments[-1].size if self._segments else 0
        due = span.size >= max(LEAST_INPUT, INPUT_PER_SNAPSHOT * last_size) or now - self.taken_at >= interval
        is_far_back = self._is_far_back()  # an idle partition gets there by the commits of another topic's
        changed = self._start_afresh or span.records or span.journal or is_far_back
        if changed and (whole or ((due or is_far_back) and has_room and not self.drafts)):
            self._take_snapshot()
            self.taken_at = now
        return whole

    def unwritten(self) -> int:
        """In bytes."""
        return sum(len(chunk) for draft in self.drafts for _, chunk in draft.chunks)

    def _is_far_back(self) -> bool:
        size = sum(segment.size for segment in self._segments)
        floor = max([self.floor, *(draft.floor for draft in self.drafts)])
        return self.state_end - floor > max(MOST_OFFSETS, size // BYTES_PER_OFFSET)

    def _take_snapshot(self) -> None:
        partition, floor = self.partition, self.state_end if self._is_far_back() else 0
        base = self.drafts[-1].segments if self.drafts else self._segments
        if (
            self._start_afresh
            or floor
            or len(base) >= MOST_SEGMENTS
            or 2 * sum(part.size for part in base[1:]) >= base[0].size
        ):
            base = ()
        segment, chunks = cut(Content(partition.setup.without_secrets(), partition.snapshot(changed_only=bool(base))))
        keyed = deque(zip(chunk_keys(partition.place, segment), chunks, strict=True))
        self.drafts.append(Draft(partition.next, (*base, segment), partition.span, keyed, floor))
        partition.span, self._start_afresh = Span(), False

    def next_chunk(self) -> tuple[bytes, bytes]:
        """A message to write. A snapshot takes over from the one before only with its last chunk."""
        draft = self.drafts[0]
        key, chunk = draft.chunks.popleft()
        if not draft.chunks:
            self._complete(self.drafts.popleft())
        return key, bytes(chunk)

    def _complete(self, draft: Draft) -> None:
        self.garbage += self._keys(segment for segment in self._segments if segment not in draft.segments)
        self._segments, self._saved = draft.segments, draft.offset
        if draft.floor > self.floor:
            self.floor, self._outbox_is_owed = draft.floor, True

    def outbox_messages(self) -> list[tuple[bytes, bytes | None]]:
        """What has changed in the outbox. Deletions come last, so that a letter that moves is never in no page."""
        changes = self.partition.outbox.snapshot(changed_only=True)
        if self._outbox_is_owed:
            changes, self._outbox_is_owed = self.partition.outbox.last_snapshot() | changes, False
        entries = sorted(changes.items(), key=lambda pair: pair[1] is None)
        return [(outbox_key(self.partition.place, name), value) for name, value in entries]

    def next_manifest(self, always: bool = False) -> Manifest | None:
        """The manifest to write, or None if the topic has it already and there is nothing to clear away."""
        spans = [*(draft.before for draft in self.drafts), self.partition.span]
        records, journal = sum(span.records for span in spans), [note for span in spans for note in span.journal]
        manifest = Manifest(
            partitions=self.partitions,
            segments=self._segments,
            saved=self._saved if records or journal else self.partition.next,
            next=self.partition.next,
            records=records,
            journal=journal,
            commands=self.partition.commands,
            group_topics=self._group_topics,
            floor=self.floor,
        )
        if manifest == self._written and not (self.garbage or always):
            return None
        self._written = manifest
        return manifest

    def _keys(self, segments: Iterable[Segment]) -> list[bytes]:
        return [key for segment in segments for key in chunk_keys(self.partition.place, segment)]
