"""The choice of client library. Each is imported only when it is used."""

from contextlib import AbstractContextManager, closing
from importlib.util import find_spec

from detector.config.kafka import KafkaSettings
from detector.errors import UsageError
from detector.kafka.adapters.common import require_files
from detector.kafka.port import Client


def connect(brokers: str, settings: KafkaSettings) -> AbstractContextManager[Client]:
    """A client that has reached the cluster and logged in."""
    require_files(settings)
    if settings.client == "kafka-python":
        from detector.kafka.adapters.python.client import PythonClient

        return closing(PythonClient(brokers, settings))
    if find_spec("confluent_kafka") is None:
        raise UsageError("kafka.client: confluent needs its library: pip install confluent-kafka")
    from detector.kafka.adapters.confluent.client import ConfluentClient

    return closing(ConfluentClient(brokers, settings))
