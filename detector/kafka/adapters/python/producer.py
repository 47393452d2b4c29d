"""Writing, with or without transactions, through kafka-python."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from kafka import KafkaProducer, errors
from kafka.partitioner import murmur2

from detector.background import within
from detector.errors import DetectorError
from detector.kafka.adapters import common
from detector.kafka.adapters.python.connection import Connection
from detector.kafka.adapters.python.consumer import library_offsets
from detector.kafka.port import Commit, NoTransactions, Ownership, Place

LINGER_MS = 1000
"""Messages go out at a flush or when a batch is full. A sender thread that woke sooner would only contend."""
LOOKUP_PAUSE_SECONDS = 0.1
"""A cluster names a dead coordinator for some seconds, until it has chosen the next."""


@lru_cache(maxsize=2**17)
def java_hash(key: bytes) -> int:
    """The number whose remainder is the partition that Java's producer picks. It is slow in Python, so it is cached."""
    return murmur2(key) & 0x7FFFFFFF


class PythonWriter:
    def __init__(self, connection: Connection, transactional_id: str | None, seconds: float) -> None:
        self._errors, self._seconds, self._id = connection.errors, seconds, transactional_id
        self._futures: list[tuple[str, list[Any]]] = []
        self._open = False
        wait_ms, compression = common.milliseconds(seconds), connection.settings.compression
        defaults = {
            "batch_size": common.BATCH_BYTES,
            "linger_ms": LINGER_MS,
            "max_request_size": common.REQUEST_BYTES,
            "max_block_ms": 2 * wait_ms,  # a cluster's first transaction waits for an internal topic to be made
            "compression_type": None if compression == "none" else compression,
        }
        fixed = {
            "transactional_id": transactional_id,
            "transaction_timeout_ms": wait_ms,
            "delivery_timeout_ms": 2 * wait_ms + LINGER_MS,  # no batch may expire while its transaction can commit
            "key_serializer": None,
            "value_serializer": None,
            "acks": "all",
        }
        self._producer = connection.build(KafkaProducer, defaults, fixed)
        if transactional_id is not None:
            _keep_unsent_requests(self._producer._sender._client)
            try:
                self._init_transactions()
            except DetectorError:
                self.close()
                raise

    def _init_transactions(self) -> None:
        with self._errors(f"start transactions as {self._id}"):
            try:
                self._producer.init_transactions()
            except (errors.UnsupportedVersionError, errors.UnsupportedForMessageFormatError) as error:
                raise NoTransactions(str(error)) from None

    def begin(self) -> None:
        with self._errors("begin a transaction"):
            self._producer.begin_transaction()
        self._open = True

    def send(
        self, topic: str, keys: Sequence[bytes | None], values: Sequence[bytes | None], partition: int | None = None
    ) -> None:
        with self._errors(f"write to {topic}"):
            count, send = len(self._producer.partitions_for(topic)), self._producer.send
            numbers = [partition if partition is not None or key is None else java_hash(key) % count for key in keys]
            messages = zip(values, keys, numbers, strict=True)
            self._futures.append((topic, [send(topic, value, key, None, number) for value, key, number in messages]))

    def flush(self) -> None:
        """The library's own flush, and its commit, succeed after a batch has expired unsent."""
        with self._errors("write"):
            self._producer.flush(self._seconds)
        sent, self._futures = self._futures, []
        for topic, futures in sent:
            with self._errors(f"write to {topic}"):
                for future in futures:
                    if not future.is_done or future.exception is not None:
                        future.get(self._seconds)

    def commit(self, offsets: Mapping[Place, Commit], ownership: Ownership) -> None:
        def finish() -> None:
            if offsets:
                self._producer.send_offsets_to_transaction(library_offsets(offsets), ownership.generation)
            self._producer.commit_transaction()

        with self._errors("commit"):
            _within(self._seconds, finish)
        self._open = False

    def close(self) -> None:
        if self._open:
            with suppress(errors.KafkaError):
                _within(common.ABORT_SECONDS, self._producer.abort_transaction)
        # Its close starts with a flush. If that timed out, it would stay open and send its stale messages later.
        self._producer.flush = lambda timeout: None
        self._producer.close(0)


def _keep_unsent_requests(network: Any) -> None:
    """The library drops a transaction's request if connecting to its coordinator raises, and the call then hangs.

    Told that the node is not ready, it looks for the coordinator again and sends the request there.
    """
    await_ready = network.await_ready

    def is_ready(node: int, timeout_ms: float) -> bool:
        try:
            return bool(await_ready(node, timeout_ms))
        except errors.KafkaConnectionError:
            time.sleep(LOOKUP_PAUSE_SECONDS)
            return False

    network.await_ready = is_ready


def _within(seconds: float, call: Callable[[], None]) -> None:
    """The library's transaction calls have no timeout."""
    try:
        within(seconds, call)
    except TimeoutError:
        raise errors.KafkaTimeoutError(f"no answer in {seconds:g} s") from None
