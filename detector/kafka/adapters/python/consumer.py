"""Reading, and group membership, through kafka-python."""

import time
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future, wait
from operator import attrgetter
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from detector.background import at_best, in_background
from detector.kafka.adapters import common
from detector.kafka.adapters.python.connection import Connection
from detector.kafka.port import Batch, Commit, Ownership, Place

FIXED = {
    "enable_auto_commit": False,
    "isolation_level": "read_committed",
    "key_deserializer": None,  # `poll` spins for ever once a deserializer has raised
    "value_deserializer": None,
}
COLUMNS = attrgetter("offset", "key", "value", "timestamp", "headers")
METADATA_PAUSE_SECONDS = 0.1
POLL_RECORDS = 2000
"""The library parses records inside `poll`, so a longer batch would hold up the next commit."""


def library_offsets(offsets: Mapping[Place, Commit]) -> dict[TopicPartition, OffsetAndMetadata]:
    return {TopicPartition(*place): OffsetAndMetadata(*commit, -1) for place, commit in offsets.items()}


class PythonReader:
    def __init__(self, connection: Connection) -> None:
        self._errors = connection.errors
        fixed = FIXED | {"group_id": None, "auto_offset_reset": "none"}
        self._consumer = connection.build(KafkaConsumer, {"fetch_max_wait_ms": common.FETCH_WAIT_MS}, fixed)
        self._positions: dict[TopicPartition, int] = {}
        self._doing = "read"

    def assign(self, starts: Mapping[Place, int]) -> None:
        self._positions = {TopicPartition(*place): offset for place, offset in starts.items()}
        self._doing = "read " + ", ".join(sorted({place.topic for place in starts}))
        self._consumer.assign(list(self._positions))
        for place, offset in self._positions.items():
            self._consumer.seek(place, offset)

    def poll(self, seconds: float, limit: int) -> list[Batch]:
        with self._errors(self._doing):
            records = self._consumer.poll(common.milliseconds(seconds), min(limit, POLL_RECORDS))
            moved = {place: found[-1].offset + 1 for place, found in records.items()} or self._markers_passed()
        self._positions |= moved
        return [
            Batch(Place(*place), position, *zip(*map(COLUMNS, records.get(place, ())), strict=True))
            for place, position in moved.items()
        ]

    def _markers_passed(self) -> dict[TopicPartition, int]:
        now = {place: self._consumer.position(place, 0) for place in self._positions}
        return {place: position for place, position in now.items() if (position or 0) > self._positions[place]}

    def close(self) -> None:
        self._consumer.close(autocommit=False)


class PythonMember(ConsumerRebalanceListener):
    """The listener's methods run on the library's I/O thread, so they only record."""

    def __init__(self, connection: Connection, group: str, stable: bool) -> None:
        settings = connection.settings
        self._errors, self._group = connection.errors, group
        self._timeout_ms = common.milliseconds(settings.timeout)
        defaults = {
            "session_timeout_ms": common.milliseconds(settings.session_timeout),
            "heartbeat_interval_ms": common.milliseconds(settings.session_timeout / common.HEARTBEATS_PER_SESSION),
        }
        fixed = FIXED | {"group_id": group, "group_instance_id": settings.instance}
        fixed |= {"partition_assignment_strategy": (RoundRobinPartitionAssignor,)}
        fixed |= {} if stable else {"isolation_level": "read_uncommitted"}
        self._consumer = connection.build(KafkaConsumer, defaults, fixed)
        self._ownership: Ownership | None = None
        self._polling: Future[None] | None = None

    def join(self, topics: Sequence[str]) -> None:
        self._consumer.subscribe(list(topics), listener=self)

    def on_partitions_assigned(self, assigned: Any) -> None:
        generation = self._consumer.group_metadata()
        if generation.generation_id >= 0:  # an evicted member reports -1, which the broker does not fence
            self._ownership = Ownership(frozenset(Place(*place) for place in assigned), generation)

    def on_partitions_revoked(self, revoked: Any) -> None:
        self._ownership = None

    on_partitions_lost = on_partitions_revoked

    def poll(self) -> Ownership | None:
        """The consumer's own `poll` has a timeout, and a join that completes between two calls is lost.

        The member then joins again, or never does. The coordinator's `poll` waits for the join and no longer.
        """
        coordinator = self._consumer._coordinator
        if self._ownership and not self._polling and not coordinator._heartbeat_enabled:
            coordinator.request_rejoin()  # a fenced member only stops its heartbeats, but a join raises
        polling = self._polling = self._polling or in_background(self._keep_membership)
        if not wait([polling], common.REBALANCE_SECONDS).done:
            return None
        self._polling = None
        with self._errors(f"join the group {self._group}"):
            polling.result()
        return self._ownership

    def _keep_membership(self) -> None:
        """A leader that joins before its topics' metadata has come would give their partitions to no one."""
        deadline = time.monotonic() + self._timeout_ms / 1000
        for topic in self._consumer.subscription() or ():
            while not self._consumer.partitions_for_topic(topic) and time.monotonic() < deadline:
                time.sleep(METADATA_PAUSE_SECONDS)
        self._consumer._coordinator.poll()

    def committed(self, places: Collection[Place]) -> dict[Place, Commit]:
        with self._errors(f"get the offsets of the group {self._group}"):
            found = {at: self._consumer.committed(TopicPartition(*at), True, self._timeout_ms) for at in places}
        return {place: Commit(saved.offset, saved.metadata or "") for place, saved in found.items() if saved}

    def commit(self, offsets: Mapping[Place, Commit]) -> None:
        with self._errors(f"commit the offsets of the group {self._group}"):
            self._consumer.commit(library_offsets(offsets), self._timeout_ms)

    def close(self) -> None:
        at_best(self._timeout_ms / 1000, lambda: self._consumer.close(autocommit=False, timeout_ms=self._timeout_ms))
