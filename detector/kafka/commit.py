"""The commit: outputs, state and offsets, in one transaction or in an order that loses nothing."""

import uuid
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from detector.config.kafka import KafkaSettings
from detector.kafka.archive import Archive
from detector.kafka.manifest import manifest_key
from detector.kafka.marks import Mark, new_id
from detector.kafka.port import Client, Commit, Interrupted, Member, NoTransactions, Ownership, Place, Writer
from detector.kafka.sinks import HeldOutputs
from detector.kafka.topics import state_topic
from detector.state.format import serialise

STATE_BUDGET = 4 * 2**20
"""Bytes of snapshot in one transaction. It bounds the delay that a snapshot adds to verdicts."""

Chunk = tuple[Place, bytes, bytes]


class Committer:
    def __init__(self, client: Client, member: Member, group: str, settings: KafkaSettings, held: HeldOutputs) -> None:
        self._client, self._member, self._settings, self._held = client, member, settings, held
        self._topic = state_topic(group)
        self._id = f"{group}.{settings.instance or uuid.uuid4().hex[:12]}"
        self._writer: Writer | None = None
        self.transactional = settings.guarantee != "at-least-once"
        try:
            self.open()
        except Interrupted as error:
            raise Interrupted(f"{error}; without transactions, set kafka.guarantee: at-least-once") from None
        except NoTransactions as error:
            if settings.guarantee == "exactly-once":
                raise NoTransactions(
                    f"exactly once needs transactions, which {client.brokers} lacks: {error}"
                ) from None
            self.transactional = False
            self.open()

    def open(self) -> Writer:
        """The producer. A new one first settles the transaction that the last one left in doubt."""
        if self._writer is None:
            self._writer = self._client.writer(self._id if self.transactional else None, self._settings.timeout)
        return self._writer

    def close(self) -> None:
        """Drop the producer, and all that was waiting for it."""
        self._held.clear()
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()

    def save_ahead(self, archives: Sequence[Archive], ownership: Ownership, beat: Callable[[], None]) -> list[Chunk]:
        """Write these archives' snapshots, but for the last budget's worth, which is returned for `commit`.

        No manifest names the chunks yet, so they need no fence.
        """
        while (chunks := _take_chunks(archives)) and any(archive.drafts for archive in archives):
            writer = self._begin()
            self._send_state(writer, chunks)
            writer.flush()
            if self.transactional:
                writer.commit({}, ownership)
            beat()
        return chunks

    def commit(self, archives: Sequence[Archive], ownership: Ownership, chunks: list[Chunk]) -> bool:
        """Make all work so far permanent. False if there was none."""
        chunks = chunks or _take_chunks(archives)
        # A change to an outbox brings a manifest, and so an offset, with it: only an offset fences the transaction.
        letters = {archive: archive.outbox_messages() for archive in archives}
        manifests = {each: manifest for each in archives if (manifest := each.next_manifest(bool(letters[each])))}
        if not (chunks or manifests):
            return False
        mark = new_id()
        offsets = {
            each.partition.place: Commit(manifests[each].next, str(Mark(mark, each.floor))) for each in manifests
        }
        if self.transactional:
            manifests = {archive: replace(manifest, mark=mark) for archive, manifest in manifests.items()}
        places = {archive: archive.partition.place for archive in manifests}

        # 1. Scores, events and rejects, the outboxes, and the next part of any snapshot.
        writer = self._begin()
        self._held.send(writer)
        self._send_state(writer, chunks)
        self._send_state(writer, [(at, *message) for archive, at in places.items() for message in letters[archive]])
        self._barrier(writer, archives)
        # 2. The manifests. From here on, a restore takes the work as done.
        messages = [(at, manifest_key(at), serialise(manifests[archive])) for archive, at in places.items()]
        self._send_state(writer, messages)
        self._barrier(writer)
        # 3. Tombstones for the chunks that the manifests no longer name.
        self._send_state(writer, [(at, key, None) for archive, at in places.items() for key in archive.garbage])
        writer.flush()
        # 4. The offsets. The broker refuses them, and so the whole transaction, unless we still own the partitions.
        writer.commit(offsets, ownership) if self.transactional else self._commit_offsets(offsets)
        for archive, place in places.items():
            archive.committed, archive.garbage = offsets[place], []
            archive.partition.outbox.release()
        return True

    def _begin(self) -> Writer:
        writer = self.open()
        if self.transactional:
            writer.begin()
        return writer

    def _barrier(self, writer: Writer, fence: Sequence[Archive] = ()) -> None:
        """Without a transaction, each step must be safe before the next starts.

        Committing the old offsets again changes nothing, and fails if the partitions have gone to another member.
        """
        if not self.transactional:
            writer.flush()
            self._commit_offsets({archive.partition.place: archive.committed for archive in fence if archive.committed})

    def _commit_offsets(self, offsets: dict[Place, Commit]) -> None:
        if offsets:
            self._member.commit(offsets)

    def _send_state(self, writer: Writer, messages: Iterable[tuple[Place, bytes, bytes | None]]) -> None:
        for place, key, value in messages:
            writer.send(self._topic, [key], [value], place.partition)


def plan_snapshots(archives: Sequence[Archive], now: float, interval: float, whole: bool) -> list[Archive]:
    """The archives whose manifests must wait for a snapshot. The rest take turns, so that no pause is long."""
    urgent, backlog = [], sum(archive.unwritten() for archive in archives)
    for archive in sorted(archives, key=lambda archive: archive.taken_at):
        backlog -= archive.unwritten()
        if archive.plan(now, interval, whole, has_room=backlog < STATE_BUDGET):
            urgent.append(archive)
        backlog += archive.unwritten()
    return urgent


def _take_chunks(archives: Sequence[Archive]) -> list[Chunk]:
    chunks, size = [], 0
    for archive in archives:
        while archive.drafts and size < STATE_BUDGET:
            key, value = archive.next_chunk()
            chunks.append((archive.partition.place, key, value))
            size += len(value)
    return chunks
