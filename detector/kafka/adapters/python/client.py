"""Topics and offsets through kafka-python, and the maker of its readers, members and writers."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from kafka import IsolationLevel, KafkaAdminClient, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType

from detector.config.kafka import KafkaSettings
from detector.kafka.adapters.python.connection import Connection
from detector.kafka.adapters.python.consumer import PythonMember, PythonReader
from detector.kafka.adapters.python.producer import PythonWriter
from detector.kafka.port import Bound, Place, Topic


class PythonClient:
    def __init__(self, brokers: str, settings: KafkaSettings) -> None:
        self.brokers, self._settings = brokers, settings
        self._connection = Connection(brokers, settings)
        self._admin = self._connection.build(KafkaAdminClient, {}, {})

    def topic(self, name: str) -> Topic | None:
        with self._connection.errors(f"describe the topic {name}"):
            (found,) = self._admin.describe_topics([name])
            error = errors.for_code(found["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                return None
            if error is not errors.NoError:
                raise error()
        allowed = found.get("authorized_operations")
        return Topic(len(found["partitions"]), frozenset(allowed) if allowed else None)

    def cleanup_policy(self, name: str) -> str | None:
        with self._connection.errors(f"describe the topic {name}"), suppress(errors.UnsupportedVersionError):
            found = self._admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)], config_filter="all")
            return found["topic"][name].get("cleanup.policy", {}).get("value")
        return None

    def create(self, name: str, partitions: int, config: Mapping[str, str], dry_run: bool = False) -> None:
        replicas = self._settings.replication_factor or -1
        topic = {"num_partitions": partitions, "replication_factor": replicas, "configs": config}
        with self._connection.errors(f"create the topic {name}"):
            (answer,) = self._admin.create_topics({name: topic}, validate_only=dry_run, raise_errors=False)["topics"]
            error = errors.for_code(answer["error_code"])
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise error(answer.get("error_message"))

    def offsets(self, places: Collection[Place], bound: Bound) -> dict[Place, int]:
        if not places:
            return {}
        spec = OffsetSpec.EARLIEST if bound == "first" else OffsetSpec.LATEST
        isolation = IsolationLevel.READ_COMMITTED if bound == "stable" else IsolationLevel.READ_UNCOMMITTED
        with self._connection.errors(f"get offsets from {self.brokers}"):
            found = self._admin.list_partition_offsets({TopicPartition(*place): spec for place in places}, isolation)
        return {Place(*place): answer.offset for place, answer in found.items()}

    def version(self) -> tuple[int, ...]:
        """The earliest release of Apache Kafka that knows all the requests that the broker does."""
        with self._connection.errors(f"ask {self.brokers} for its version"):
            first = self._admin.describe_cluster()["brokers"][0]
            return tuple(self._admin.get_broker_version_data(first["broker_id"]).broker_version)

    def reader(self) -> PythonReader:
        return PythonReader(self._connection)

    def member(self, group: str, stable: bool = True) -> PythonMember:
        return PythonMember(self._connection, group, stable)

    def writer(self, transactional_id: str | None, seconds: float) -> PythonWriter:
        return PythonWriter(self._connection, transactional_id, seconds)

    def close(self) -> None:
        self._admin.close()
