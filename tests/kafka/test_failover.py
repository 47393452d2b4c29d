"""Three real nodes, one of which is frozen and one killed. `make failover` is the long form."""

import pytest

from tests.support import broker as brokers
from tests.support.failover import CATCH_UP_SECONDS, weather

BRISK_NODES = "broker.session.timeout.ms=3000\nbroker.heartbeat.interval.ms=500\n"
PATIENT = {"kafka.timeout": 30, "kafka.session_timeout": 3, "kafka.snapshot_interval": 2, "warmup": 30}
"""A commit that waits for longer than the session lasts is what gets a member fenced."""


def test_both_clients_outlast_a_frozen_and_a_killed_coordinator(tmp_path):
    try:
        brokers.jars()
    except brokers.Unavailable as why:
        pytest.skip(str(why))
    kinds, troubles = [("confluent", PATIENT), ("kafka-python", PATIENT)], [("freeze", "group"), ("kill", "group")]
    with brokers.three_nodes(BRISK_NODES) as cluster:
        longest, compared = weather(cluster, kinds, troubles, tmp_path, members=1, freeze=6)
    assert longest < CATCH_UP_SECONDS
    assert all(counts["scores"] > 20_000 and counts["events"] > 200 for counts in compared)
