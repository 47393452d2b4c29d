"""Topics and offsets through confluent-kafka, and the maker of its readers, members and writers."""

import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec, ResourceType

from detector.config.kafka import KafkaSettings
from detector.kafka.adapters import common
from detector.kafka.adapters.confluent.connection import Connection
from detector.kafka.adapters.confluent.consumer import ConfluentMember, ConfluentReader
from detector.kafka.adapters.confluent.producer import ConfluentWriter
from detector.kafka.port import Bound, Place, Topic

CONTACT_SECONDS = 0.5
"""Between looks for a refused login or a token to renew, while waiting for an answer."""
TRY_SHARE = 0.1
"""Of the timeout, between tries. The library waits on a former leader until it is made to look the topic up again."""
LEAST_TRIES = 3

Answers = Mapping[TopicPartition, Future[Any]]


class ConfluentClient:
    def __init__(self, brokers: str, settings: KafkaSettings) -> None:
        self.brokers, self._settings, self._seconds = brokers, settings, settings.timeout
        self._connection = Connection(brokers, settings)
        self._admin = self._connection.build(AdminClient, {}, {})
        self._make_contact()

    def _make_contact(self) -> None:
        deadline, answer = time.monotonic() + self._seconds, self._admin.describe_cluster(request_timeout=self._seconds)
        while time.monotonic() < deadline:
            with suppress(TimeoutError, KafkaException):
                answer.result(CONTACT_SECONDS)
                return
            self._admin.poll(CONTACT_SECONDS if answer.done() else 0)
            if (failure := self._connection.last_failure) and failure.code() == KafkaError._AUTHENTICATION:
                raise common.login_refused(self.brokers, self._settings)
        cause = failure.str().partition("bootstrap: ")[2].partition(" (after ")[0] if failure else ""
        raise common.unreachable(self.brokers, self._settings, cause or "no answer")

    def _result(self, answers: Mapping[Any, Any], doing: str, *tolerated: int) -> Any:
        """The one answer, or None if it failed in a tolerated way."""
        (answer,) = answers.values()
        try:
            self._admin.poll(0)  # the library renews a token only inside a poll
            while not wait([answer], CONTACT_SECONDS).done:
                self._admin.poll(0)
            return answer.result()
        except KafkaException as error:
            if error.args[0].code() in tolerated:
                return None
            raise self._connection.translate(error.args[0], doing) from None

    def topic(self, name: str) -> Topic | None:
        options = {"include_authorized_operations": True, "request_timeout": self._seconds}
        answers = self._admin.describe_topics(TopicCollection([name]), **options)
        if found := self._result(answers, f"describe the topic {name}", KafkaError.UNKNOWN_TOPIC_OR_PART):
            allowed = frozenset(operation.name for operation in found.authorized_operations or ())
            return Topic(len(found.partitions), allowed or None)
        return None

    def cleanup_policy(self, name: str) -> str | None:
        answers = self._admin.describe_configs(
            [ConfigResource(ResourceType.TOPIC, name)], request_timeout=self._seconds
        )
        hidden = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError._UNSUPPORTED_FEATURE)
        policy = (self._result(answers, f"describe the topic {name}", *hidden) or {}).get("cleanup.policy")
        return policy and policy.value

    def create(self, name: str, partitions: int, config: Mapping[str, str], dry_run: bool = False) -> None:
        topic = NewTopic(name, partitions, self._settings.replication_factor or -1, config=dict(config))
        answers = self._admin.create_topics([topic], validate_only=dry_run, request_timeout=self._seconds)
        self._result(answers, f"create the topic {name}", KafkaError.TOPIC_ALREADY_EXISTS)

    def offsets(self, places: Collection[Place], bound: Bound) -> dict[Place, int]:
        """Every try stays open, so a slow broker has the whole timeout to answer the first."""
        if not places:
            return {}
        spec = OffsetSpec.earliest() if bound == "first" else OffsetSpec.latest()
        isolation = IsolationLevel.READ_COMMITTED if bound == "stable" else IsolationLevel.READ_UNCOMMITTED
        asked = {TopicPartition(*place): spec for place in places}
        with self._connection.errors(f"get offsets from {self.brokers}"):
            self._admin.poll(0)  # logs and errors queue up until they are served
            deadline, pause, tries = time.monotonic() + self._seconds, TRY_SHARE * self._seconds, list[Answers]()
            while (left := deadline - time.monotonic()) > 0:
                for topic in {at.topic for at in asked} if tries else ():
                    with suppress(KafkaException):
                        self._admin.list_topics(topic, min(left, pause))
                tries.append(self._admin.list_offsets(asked, isolation_level=isolation, request_timeout=left))
                latest = wait(tries[-1].values(), pause)
                if found := next(filter(None, map(_offsets_in, tries)), None):
                    return found
                if len(tries) >= LEAST_TRIES and not latest.not_done:  # refused, and looking up has not helped
                    for answer in latest.done:
                        answer.result()
                    break
            raise TimeoutError

    def reader(self) -> ConfluentReader:
        return ConfluentReader(self._connection)

    def member(self, group: str, stable: bool = True) -> ConfluentMember:
        return ConfluentMember(self._connection, group, stable)

    def writer(self, transactional_id: str | None, seconds: float) -> ConfluentWriter:
        return ConfluentWriter(self._connection, transactional_id, seconds)

    def close(self) -> None:
        """The library's admin client closes when it is collected."""
        del self._admin


def _offsets_in(answers: Answers) -> dict[Place, int] | None:
    """None unless all have come. For a leader that does not answer, the library gives -1001 and no error."""
    if not all(answer.done() and not answer.exception() and answer.result().offset >= 0 for answer in answers.values()):
        return None
    return {Place(at.topic, at.partition): answer.result().offset for at, answer in answers.items()}
