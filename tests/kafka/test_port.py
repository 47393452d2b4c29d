"""What the protocol assumes of a client and of the broker, tried on each library."""

import signal
import time
from contextlib import ExitStack, closing
from unittest.mock import Mock

import pytest
from confluent_kafka import Message
from kafka.cluster import ClusterMetadata

from detector.config.kafka import KafkaSettings
from detector.errors import DetectorError, UsageError
from detector.kafka.adapters.confluent import consumer
from detector.kafka.clients import connect
from detector.kafka.port import Commit, Interrupted, OutOfRange, Place
from detector.kafka.ranges import Scanner
from tests.support.command import wait_for
from tests.support.topics import fresh


@pytest.fixture
def client(broker, library):
    with connect(broker.address, KafkaSettings(client=library, session_timeout=3)) as connected:
        yield connected


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield lambda part: stack.enter_context(closing(part))


def test_an_open_transaction_hides_the_end_and_an_aborted_one_is_passed(broker, client, opened):
    place, name = Place(broker.topic(), 0), fresh()
    broker.send(place.topic, [(b"k", b"before"), (b"k", None)])
    crashed = opened(client.writer(name, 10))
    crashed.begin()
    crashed.send(place.topic, [b"k"], [b"never committed"])
    crashed.flush()
    assert [client.offsets([place], bound)[place] for bound in ("first", "stable", "end")] == [0, 2, 3]

    opened(client.writer(name, 10))
    scanner = Scanner(client, opened(client.reader()), KafkaSettings())
    for _ in range(2):  # a second assignment starts over
        batches = list(scanner.read({place: range(4)}))
        assert [value for batch in batches for value in batch.values] == [b"before", None]
        assert batches[-1].next == 4
    with pytest.raises(Interrupted):
        crashed.commit({}, None)


def test_a_past_generation_cannot_commit(broker, client, opened):
    topic, group = broker.topic(2), fresh()
    first, second, writer = opened(client.member(group)), opened(client.member(group)), opened(client.writer(group, 10))
    first.join([topic])
    alone = wait_for(first.poll)
    place = min(alone.places)
    assert len(alone.places) == 2
    writer.begin()
    writer.commit({place: Commit(5, "mark")}, alone)
    assert first.committed(alone.places) == {place: Commit(5, "mark")}

    second.join([topic])
    wait_for(lambda: all([second.poll(), first.poll() not in (None, alone)]))
    writer.begin()
    with pytest.raises(Interrupted):
        writer.commit({place: Commit(9, "stale")}, alone)
    opened(client.writer(group, 10))
    assert first.committed(alone.places) == {place: Commit(5, "mark")}


@pytest.mark.parametrize("library", ["confluent"])
def test_headers_are_read_only_when_they_are_asked_for(broker, client, opened, monkeypatch):
    place, producer = Place(broker.topic(), 0), broker.producer()
    for headers in {"id": b"1"}, None, {"id": b"3"}:
        producer.produce(place.topic, b"record", headers=headers)
    producer.flush()
    monkeypatch.setattr(consumer, "Message", spy := Mock(wraps=Message))
    batches = list(Scanner(client, opened(client.reader()), KafkaSettings()).read({place: range(2)}))
    assert not spy.headers.called
    assert [own for batch in batches for own in batch.headers] == [[("id", b"1")], None]


def test_a_reader_never_skips(broker, client, opened):
    reader = opened(client.reader())
    reader.assign({Place(broker.topic(), 0): 7})
    with pytest.raises(OutOfRange):
        wait_for(lambda: reader.poll(0.1, 10))


def test_a_refused_message_fails_the_flush(broker, client, opened):
    topic, writer = broker.topic(config={"max.message.bytes": "1000"}), opened(client.writer(None, 10))
    writer.send(topic, [b"k"], [b"x" * 2000])
    with pytest.raises(DetectorError, match=f"cannot write to {topic}") as failure:
        writer.flush()
    assert not isinstance(failure.value, Interrupted)


def test_a_closed_writer_sends_nothing_more(broker, client, opened):
    topic, stale = broker.topic(), client.writer(None, 10)
    stale.send(topic, [b"k"], [b"first"])
    stale.flush()
    broker.process.send_signal(signal.SIGSTOP)
    try:
        stale.send(topic, [b"k"] * 20, [b"x" * 800_000] * 20)  # far more than can be on its way
        stale.close()
    finally:
        broker.process.send_signal(signal.SIGCONT)
    writer = opened(client.writer(None, 60))
    writer.send(topic, [b"k"] * 20, [b"y" * 800_000] * 20)
    writer.flush()
    assert sum(record.value[:1] == b"x" for record in broker.read(topic)) < 15


def test_keys_are_placed_as_java_places_them(broker, client, opened):
    ours, theirs, writer = broker.topic(6), broker.topic(6), opened(client.writer(None, 10))
    keys = [f"pump-{number}".encode() for number in range(30)]
    writer.send(ours, keys, keys)
    writer.flush()
    broker.send(theirs, zip(keys, keys, strict=True))
    assert [record[:3] for record in broker.read(ours)] == [record[:3] for record in broker.read(theirs)]


def test_options_pass_through_but_for_those_that_the_guarantee_rests_on(broker, library):
    def reader(name, value):
        options = {name if library == "confluent" else name.replace(".", "_"): value}
        with connect(broker.address, KafkaSettings(client=library, consumer_options=options)) as client:
            client.reader().close()

    reader("fetch.min.bytes", 10)
    with pytest.raises(UsageError, match="detector sets it itself"):
        reader("isolation.level", "read_uncommitted")
    with pytest.raises(UsageError, match=r"pass.word") as refusal:
        reader("pass.word", "hunter2")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("library", ["kafka-python"])
def test_a_member_that_leads_waits_for_its_topics_metadata(broker, client, opened, monkeypatch):
    """Or it would hand out no partition, and the group would be stable and idle."""
    topic, update, since = broker.topic(3), ClusterMetadata.update_metadata, time.monotonic()

    def late(cluster, response):
        if time.monotonic() < since + 1:
            response.topics = []
        return update(cluster, response)

    monkeypatch.setattr(ClusterMetadata, "update_metadata", late)
    member = opened(client.member(fresh()))
    member.join([topic])
    assert len(wait_for(member.poll).places) == 3
