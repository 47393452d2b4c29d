"""Brokers with a known fault that breaks the guarantee."""

from contextlib import closing, suppress

import msgspec

from detector.config.kafka import KafkaSettings
from detector.errors import DetectorError

LOSES_MARKERS = (4, 3)
WARNING = (
    "this looks like Apache Kafka 4.3 or later. 4.3.0 to 4.3.2 lose the end of a transaction in a partition that has "
    "no leader at that moment (KAFKA-20734), which can lose or double lines, or block their readers. "
    "Give every topic three replicas, or use another version"
)


def warning(brokers: str, settings: KafkaSettings) -> str | None:
    """A broker tells only which requests it knows. kafka-python works out the version, whichever client is chosen."""
    from detector.kafka.adapters.python.client import PythonClient

    if settings.client != "kafka-python":
        settings = msgspec.structs.replace(settings, options={}, consumer_options={}, producer_options={})
    with suppress(DetectorError), closing(PythonClient(brokers, settings)) as client:
        return WARNING if client.version() >= LOSES_MARKERS else None
    return None
