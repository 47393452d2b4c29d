"""Reading, and group membership, through confluent-kafka."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from detector.background import at_best, within
from detector.kafka.adapters import common
from detector.kafka.adapters.confluent.connection import Connection
from detector.kafka.port import Batch, Commit, Fenced, Ownership, Place, Unseated

FIXED = {"enable.auto.commit": False, "enable.auto.offset.store": False, "isolation.level": "read_committed"}
READER_DEFAULTS = {
    "fetch.wait.max.ms": common.FETCH_WAIT_MS,
    "fetch.queue.backoff.ms": 10,  # the default idles for a second whenever the queue fills
    "fetch.error.backoff.ms": 50,
    "queued.max.messages.kbytes": 16_384,
}
READER_FIXED = {"group.id": common.CLIENT_ID, "auto.offset.reset": "error", "enable.partition.eof": True}
"""The library insists on a group id. A reader never joins that group or commits to it."""
JOIN_POLL_SECONDS = 0.02
"""A poll runs to its timeout even after an assignment has come."""
HARMLESS = (KafkaError._PARTITION_EOF, KafkaError.GROUP_AUTHORIZATION_FAILED)


def library_offsets(offsets: Mapping[Place, Commit]) -> list[TopicPartition]:
    return [TopicPartition(*place, *commit) for place, commit in offsets.items()]


class ConfluentReader:
    def __init__(self, connection: Connection) -> None:
        self._errors = connection.errors
        self._consumer = connection.build(Consumer, READER_DEFAULTS, FIXED | READER_FIXED)
        self._doing = "read"

    def assign(self, starts: Mapping[Place, int]) -> None:
        self._doing = "read " + ", ".join(sorted({place.topic for place in starts}))
        with self._errors(self._doing):
            self._consumer.assign([TopicPartition(*place, offset) for place, offset in starts.items()])

    def poll(self, seconds: float, limit: int) -> list[Batch]:
        with self._errors(self._doing):
            messages, ends = _without_notices(self._consumer.consume(limit, seconds))
        runs: dict[Any, list[Any]] = defaultdict(list)
        for topic, of_topic in groupby(messages, Message.topic):
            for number, run in groupby(of_topic, Message.partition):
                runs[topic, number] += run
        batches = {place: _batch(Place(*place), run) for place, run in runs.items()}
        for place, end in ends.items():
            batch = batches.setdefault(place, Batch(place, end))
            batch.next = max(batch.next, end)
        return list(batches.values())

    def close(self) -> None:
        self._consumer.close()


def _without_notices(messages: list[Any]) -> tuple[list[Any], dict[Place, int]]:
    """The records, and the ends that were reached. An end is the only sign that transaction markers were passed."""
    notices = list(filter(Message.error, messages))
    for notice in notices:
        if notice.error().code() not in HARMLESS:
            raise KafkaException(notice.error())
    ends = [notice for notice in notices if notice.error().code() == KafkaError._PARTITION_EOF]
    records = [message for message in messages if message.error() is None] if notices else messages
    return records, {Place(end.topic(), end.partition()): end.offset() for end in ends}


def _batch(place: Place, run: list[Any]) -> Batch:
    offsets: list[Any] = list(map(Message.offset, run))
    times = list(map(itemgetter(1), map(Message.timestamp, run)))
    keys, values = list(map(Message.key, run)), list(map(Message.value, run))
    return Batch(place, offsets[-1] + 1, offsets, keys, values, times, _Headers(run))


class _Headers(Sequence[Any]):
    """The library parses a message's headers when it is asked for them, and only Avro needs them."""

    def __init__(self, messages: list[Any]) -> None:
        self._messages = messages

    def __len__(self) -> int:
        return len(self._messages)

    def __iter__(self) -> Iterator[Any]:
        return map(Message.headers, self._messages)

    def __getitem__(self, index: int | slice) -> Any:
        return _Headers(self._messages[index]) if isinstance(index, slice) else self._messages[index].headers()


class ConfluentMember:
    def __init__(self, connection: Connection, group: str, stable: bool) -> None:
        settings = connection.settings
        self._errors, self._group, self._seconds = connection.errors, group, settings.timeout
        defaults = {
            "session.timeout.ms": common.milliseconds(settings.session_timeout),
            "heartbeat.interval.ms": common.milliseconds(settings.session_timeout / common.HEARTBEATS_PER_SESSION),
        }
        fixed = FIXED | {"group.id": group, "group.protocol": "classic", "partition.assignment.strategy": "roundrobin"}
        fixed |= {"group.instance.id": settings.instance} if settings.instance else {}
        fixed |= {} if stable else {"isolation.level": "read_uncommitted"}
        self._consumer = connection.build(Consumer, defaults, fixed)
        self._ownership: Ownership | None = None

    def join(self, topics: Sequence[str]) -> None:
        self._consumer.subscribe(list(topics), on_assign=self._assigned, on_revoke=self._revoked)

    def _assigned(self, consumer: Any, assigned: list[TopicPartition]) -> None:
        generation, member = consumer.consumer_group_metadata(), consumer.memberid()
        consumer.assign([])  # we own the partitions, but another consumer fetches them
        if member and member.encode() in generation:  # the broker does not fence a commit that names no member
            self._ownership = Ownership(frozenset(Place(at.topic, at.partition) for at in assigned), generation)

    def _revoked(self, consumer: Any, revoked: list[TopicPartition]) -> None:
        self._ownership = None

    def poll(self) -> Ownership | None:
        try:
            with self._errors(f"join the group {self._group}"):
                self._serve(0)
                deadline = time.monotonic() + common.REBALANCE_SECONDS
                while self._ownership is None and time.monotonic() < deadline:
                    self._serve(JOIN_POLL_SECONDS)
        except Fenced:
            # When its session times out, the library blanks the member's id, but goes on with heartbeats until the
            # next poll. The broker takes those for a stranger's, and the library takes its answer as fatal.
            if not self._consumer.memberid():
                raise Unseated(f"the session in the group {self._group} timed out") from None
            raise
        return self._ownership

    def _serve(self, seconds: float) -> None:
        if (notice := self._consumer.poll(seconds)) is not None and notice.error():
            raise KafkaException(notice.error())

    def committed(self, places: Collection[Place]) -> dict[Place, Commit]:
        with self._errors(f"get the offsets of the group {self._group}"):
            asked = [TopicPartition(*place) for place in places]
            found = _checked(self._consumer.committed(asked, self._seconds) if asked else [])
        return {Place(at.topic, at.partition): Commit(at.offset, at.metadata or "") for at in found if at.offset >= 0}

    def commit(self, offsets: Mapping[Place, Commit]) -> None:
        with self._errors(f"commit the offsets of the group {self._group}"):
            commit = partial(self._consumer.commit, offsets=library_offsets(offsets), asynchronous=False)
            _checked(within(self._seconds, commit))

    def close(self) -> None:
        at_best(self._seconds, self._consumer.close)  # a fenced member has no group to leave


def _checked(answers: list[Any]) -> list[Any]:
    for answer in answers:
        if answer.error:
            raise KafkaException(answer.error)
    return answers
