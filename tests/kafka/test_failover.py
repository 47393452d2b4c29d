"""Three real nodes, of which one at a time is frozen or killed. `make failover` is the long form."""

import time
from contextlib import ExitStack, closing, suppress

import pytest

from detector.config.kafka import KafkaSettings
from detector.kafka.clients import connect
from detector.kafka.port import Interrupted, Ownership, Place
from tests.support import broker as brokers
from tests.support.command import wait_for
from tests.support.failover import CATCH_UP_SECONDS, weather
from tests.support.fleet import at_once
from tests.support.topics import Topics

LIBRARIES = ("confluent", "kafka-python")
BRISK_NODES = "broker.session.timeout.ms=3000\nbroker.heartbeat.interval.ms=500\n"
PATIENT = {"kafka.timeout": 30, "kafka.session_timeout": 3, "kafka.snapshot_interval": 2, "warmup": 30}
"""A commit that waits for longer than the session lasts is what gets a member fenced."""


@pytest.fixture
def cluster(request):
    try:
        brokers.jars()
    except brokers.Unavailable as why:
        pytest.skip(str(why))
    with brokers.three_nodes(getattr(request, "param", BRISK_NODES)) as started:
        yield started


def test_both_clients_outlast_a_frozen_and_a_killed_coordinator(cluster, tmp_path):
    kinds, troubles = [("confluent", PATIENT), ("kafka-python", PATIENT)], [("freeze", "group"), ("kill", "group")]
    longest, compared = weather(cluster, kinds, troubles, tmp_path, members=1, freeze=6)
    assert longest < CATCH_UP_SECONDS
    assert all(counts["scores"] > 20_000 and counts["events"] > 200 for counts in compared)


def test_a_commit_that_finds_its_coordinator_dead_goes_on_to_the_next(cluster):
    topic, libraries = cluster.topic(), {"Aa": "confluent", "BB": "kafka-python"}  # Java hashes these ids alike
    with ExitStack() as stack:
        writers = []
        for name, library in libraries.items():
            client = stack.enter_context(connect(cluster.address, KafkaSettings(client=library, timeout=30)))
            writers.append(writer := stack.enter_context(closing(client.writer(name, 30))))
            writer.begin()
            writer.send(topic, [None], [library.encode()])
            writer.flush()
        cluster.coordinator("__transaction_state", "Aa").kill()
        time.sleep(0.5)  # the clients have seen their connections close, and the cluster has yet to notice
        at_once(writers, lambda writer: writer.commit({}, Ownership(frozenset(), None)))
    onlooker = Topics(cluster.address)
    wait_for(lambda: onlooker.ends(topic, stable=True) == {0: 4}, CATCH_UP_SECONDS)  # two records and two markers
    assert [record.value.decode() for record in onlooker.read(topic)] == list(libraries.values())


def test_offsets_are_true_or_refused_while_a_leader_is_dead(cluster):
    topic = cluster.topic(6)
    cluster.send(topic, [(None, b"1", number) for number in range(6)])
    ends = {Place(topic, number): 1 for number in range(6)}

    def outlast(attempt, *arguments):
        """On a busy machine, a timeout of a second runs out with every node up too."""
        while time.monotonic() < deadline:
            with suppress(Interrupted):
                return attempt(*arguments)
            time.sleep(0.1)

    with ExitStack() as stack:
        kinds = [KafkaSettings(client=each, timeout=seconds) for each in LIBRARIES for seconds in (1, 30)]
        deadline = time.monotonic() + CATCH_UP_SECONDS
        clients = [stack.enter_context(outlast(connect, cluster.address, settings)) for settings in kinds]
        assert [outlast(client.offsets, ends, "end") for client in clients] == [ends] * 4
        cluster.nodes[cluster.admin.list_topics(topic).topics[topic].partitions[0].leader].kill()
        deadline = time.monotonic() + CATCH_UP_SECONDS
        assert at_once(clients, lambda client: outlast(client.offsets, ends, "end")) == [ends] * 4


@pytest.mark.parametrize("cluster", ["broker.session.timeout.ms=14000\n"], ids=["slow"], indirect=True)
def test_a_question_to_a_dead_leader_goes_on_to_one_that_is_chosen_late(cluster):
    topic = cluster.topic(6)
    ends = {Place(topic, number): 0 for number in range(6)}
    with connect(cluster.address, KafkaSettings(client="confluent", timeout=30)) as client:
        assert client.offsets(ends, "end") == ends
        cluster.nodes[cluster.admin.list_topics(topic).topics[topic].partitions[0].leader].kill()
        time.sleep(0.5)  # the client has seen its connection close
        assert client.offsets(ends, "end") == ends
