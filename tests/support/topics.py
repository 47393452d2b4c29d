"""What a test does to a broker, through clients of its own that share no code with the product."""

import json
import threading
import time
import uuid
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

WAIT_SECONDS = 60


class Record(NamedTuple):
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: int

    @property
    def json(self):
        return json.loads(self.value)


def fresh(prefix="t"):
    """A name for a topic or group that no other test uses."""
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


class Topics:
    def __init__(self, address):
        self.address = address
        self.options = {"bootstrap.servers": address, "log_level": 0, "reconnect.backoff.max.ms": 200}
        self.admin = AdminClient(self.options)
        self._groups, self._asking = None, threading.Lock()

    def answers(self):
        try:
            return bool(self.admin.list_topics(timeout=0.5).brokers)
        except KafkaException:
            return False

    def url(self, topic=""):
        return f"kafka://{self.address}/{topic}"

    def topic(self, partitions=1, name=None, config=None):
        """Create a topic, and return its name once it takes records."""
        name = name or fresh()
        self.admin.create_topics([NewTopic(name, partitions, -1, config=config or {})])[name].result()
        deadline = time.monotonic() + WAIT_SECONDS
        while time.monotonic() < deadline:
            if len(self.ends(name)) == partitions:
                return name
            time.sleep(0.02)
        raise TimeoutError(f"{name} has no leaders")

    def partitions(self, topic):
        """The topic's partition numbers: none if it does not exist."""
        return sorted(self.admin.list_topics(topic, timeout=WAIT_SECONDS).topics[topic].partitions)

    def ends(self, topic, stable=False):
        """The high watermark of each partition, or where its oldest open transaction starts.

        A broker that has just started, or just made the topic, names itself as the leader before it acts as one.
        """
        deadline = time.monotonic() + WAIT_SECONDS
        while time.monotonic() < deadline:
            with suppress(KafkaException):
                return self._ends(topic, stable)
            time.sleep(0.02)
        return self._ends(topic, stable)

    def _ends(self, topic, stable):
        isolation = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        asked = {TopicPartition(topic, number): OffsetSpec.latest() for number in self.partitions(topic)}
        answers = self.admin.list_offsets(asked, isolation_level=isolation) if asked else {}
        return {place.partition: answer.result(WAIT_SECONDS).offset for place, answer in answers.items()}

    def producer(self, report=None, **options):
        """It places keys as Java's producer does. Write `_` for `.` in the options' names."""
        given = {name.replace("_", "."): value for name, value in options.items()}
        given |= {"on_delivery": report} if report else {}
        return Producer(self.options | {"partitioner": "murmur2_random", "enable.idempotence": True} | given)

    def send(self, topic, records, **options):
        """Write (key, value) or (key, value, partition) tuples. A dict or list is sent as JSON."""
        failures = []
        producer = self.producer(lambda error, _: error and failures.append(error), **options)
        for count, (key, value, *partition) in enumerate(records, 1):
            producer.produce(topic, json.dumps(value) if isinstance(value, dict | list) else value, key, *partition)
            if count % 50_000 == 0:
                producer.flush(WAIT_SECONDS)
        assert producer.flush(WAIT_SECONDS) == 0 and not failures, failures[:1]

    def consumer(self, topic):
        """A `read_committed` reader at the start of every partition."""
        consumer = Consumer(self.options | {"group.id": fresh(), "enable.auto.commit": False, "fetch.wait.max.ms": 10})
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in self.partitions(topic)])
        return consumer

    def read(self, topic):
        """Every committed record, by partition and offset. It waits for open transactions to end."""
        ends = {number: end for number, end in self.ends(topic).items() if end}
        consumer, records, deadline = self.consumer(topic), [], time.monotonic() + WAIT_SECONDS
        while any(at.offset < ends.get(at.partition, at.offset) for at in consumer.position(consumer.assignment())):
            assert time.monotonic() < deadline, f"{topic} could not be read to its end"
            for got in consumer.consume(10_000, 0.02):
                assert not got.error(), got.error()
                records.append(Record(got.partition(), got.offset(), got.key(), got.value(), got.timestamp()[1]))
        consumer.close()
        return sorted(records, key=lambda record: record[:2])

    def _ask_coordinator(self, question, group):
        """Through kafka-python, since librdkafka's admin client can crash the process when a coordinator is away."""
        with self._asking:
            try:
                timeouts = {"reconnect_backoff_max_ms": 200, "request_timeout_ms": 3000, "bootstrap_timeout_ms": 3000}
                self._groups = self._groups or KafkaAdminClient(bootstrap_servers=self.address, **timeouts)
                return question(self._groups)[group]
            except KafkaError:
                self.close()  # it never looks for a coordinator again
                return None

    def close(self):
        groups, self._groups = self._groups, None
        if groups:
            groups.close()

    def committed(self, group, topic):
        """The group's offsets, by partition: none while its coordinator does not answer."""
        found = self._ask_coordinator(lambda admin: admin.list_group_offsets(group), group) or {}
        return {at.partition: saved.offset for at, saved in found.items() if at.topic == topic}

    def members(self, group):
        """How many the group has, or None until it has settled."""

        def describe(admin):
            found = admin.describe_groups([group])
            if found[group].get("error"):
                raise KafkaError(found[group]["error"])
            return found

        found = self._ask_coordinator(describe, group)
        return len(found["members"]) if found and found["group_state"] == "Stable" else None
