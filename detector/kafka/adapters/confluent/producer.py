"""Writing, with or without transactions, through confluent-kafka."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from detector.background import at_best, within
from detector.kafka.adapters import common
from detector.kafka.adapters.confluent.connection import Connection
from detector.kafka.adapters.confluent.consumer import library_offsets
from detector.kafka.port import Commit, Interrupted, NoTransactions, Ownership, Place

ANY_PARTITION = -1
LINGER_MS = 50
"""Long enough for full batches. A flush does not wait for it."""


class ConfluentWriter:
    def __init__(self, connection: Connection, transactional_id: str | None, seconds: float) -> None:
        self._connection, self._errors, self._seconds = connection, connection.errors, seconds
        self._failures: list[tuple[KafkaError, Any]] = []
        self._open = False
        failures, wait_ms = self._failures, common.milliseconds(seconds)
        defaults = {
            "linger.ms": LINGER_MS,
            "batch.size": common.BATCH_BYTES,
            "message.max.bytes": common.REQUEST_BYTES,
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "compression.type": connection.settings.compression,
        }
        fixed = {
            "acks": "all",
            "queue.buffering.max.messages": 0,  # no limit: the caller bounds what it queues between flushes
            "delivery.report.only.error": True,
            "on_delivery": lambda error, message: failures.append((error, message.topic())),
            "delivery.timeout.ms": wait_ms,
        }
        if transactional_id is not None:
            fixed |= {"transactional.id": transactional_id, "transaction.timeout.ms": wait_ms}
        self._producer = connection.build(Producer, defaults, fixed)
        if transactional_id is not None:
            self._init_transactions(transactional_id)

    def _init_transactions(self, transactional_id: str) -> None:
        try:  # a cluster's first transaction waits for an internal topic to be made
            self._producer.init_transactions(2 * self._seconds)
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() in (KafkaError._UNSUPPORTED_FEATURE, KafkaError.UNSUPPORTED_VERSION):
                raise NoTransactions(error.str()) from None
            raise self._connection.translate(error, f"start transactions as {transactional_id}") from None

    def begin(self) -> None:
        with self._errors("begin a transaction"):
            self._producer.begin_transaction()
        self._open = True

    def send(
        self, topic: str, keys: Sequence[bytes | None], values: Sequence[bytes | None], partition: int | None = None
    ) -> None:
        number = ANY_PARTITION if partition is None else partition
        with self._errors(f"write to {topic}"):
            deque(map(self._producer.produce, repeat(topic), values, keys, repeat(number)), maxlen=0)

    def flush(self) -> None:
        with self._errors("write"):
            unsent = self._producer.flush(self._seconds)
        for error, topic in self._failures:
            raise self._connection.translate(error, f"write to {topic}")
        if unsent:
            raise Interrupted(f"cannot write: {unsent} messages were not acknowledged in {self._seconds:g} s")

    def commit(self, offsets: Mapping[Place, Commit], ownership: Ownership) -> None:
        """These calls can outlast their own time-out, by minutes."""
        producer = self._producer

        def finish() -> None:
            if offsets:
                producer.send_offsets_to_transaction(library_offsets(offsets), ownership.generation, self._seconds)
            producer.commit_transaction(self._seconds)

        with self._errors("commit"):
            within(self._seconds, finish)
        self._open = False

    def close(self) -> None:
        """The library's producer closes when it is collected, which waits for its threads, so that is done aside."""
        held = [self._producer]
        del self._producer

        def abort() -> None:
            producer = held.pop()
            with suppress(KafkaException, SystemError):
                producer.purge()
                if self._open:
                    producer.abort_transaction(common.ABORT_SECONDS)
                producer.poll(0)

        at_best(2 * common.ABORT_SECONDS, abort)
