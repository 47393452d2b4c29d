"""The topics that a run needs: their names, what they must be like, and making those that are missing."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from detector.config import Config
from detector.config.kafka import NAME, Address, KafkaSettings, is_kafka, parse_url
from detector.errors import DetectorError, UsageError
from detector.kafka.port import Client, Interrupted, Place, Topic
from detector.text import counted

log = logging.getLogger(__name__)

STATE_CONFIG = {"cleanup.policy": "compact", "segment.bytes": str(64 * 2**20), "segment.ms": "600000"}
"""Only closed segments are compacted, so they are small."""
COMMANDS_CONFIG = {"cleanup.policy": "delete", "retention.ms": "-1"}
"""Commands are few, and one must not expire while the group is stopped."""
APPEARANCE_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Need:
    """A topic that we write, and would create."""

    name: str
    partitions: int
    config: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        settings = "".join(f", {name}={value}" for name, value in self.config.items())
        return f"{self.name} ({counted(self.partitions, 'partition')}{settings})"


def state_topic(group: str) -> str:
    return f"{group}.state"


def commands_place(group: str) -> Place:
    return Place(f"{group}.commands", 0)


def source_of(config: Config, need_topic: bool = True) -> Address:
    """The brokers and topics of all the sources."""
    if not config.source:
        raise UsageError("name the brokers: --source kafka://HOST:PORT/TOPIC")
    if config.group and not NAME.fullmatch(commands_place(config.group).topic):
        raise UsageError(
            f"--group names topics, so it may hold only letters, digits, '.', '_' and '-': {config.group!r}"
        )
    first, *others = addresses = [parse_url(url, need_topic) for url in config.source]
    if not all(same_cluster(first.brokers, other.brokers) for other in others):
        raise UsageError("all the input topics must be on the same brokers")
    return Address(first.brokers, tuple(dict.fromkeys(topic for address in addresses for topic in address.topics)))


def same_cluster(brokers: str, others: str) -> bool:
    return not set(brokers.split(",")).isdisjoint(others.split(","))


def outputs_of(config: Config) -> dict[str, Address]:
    """The outputs that go to a topic. None may be an input or one of the group's own."""
    outputs = {name: parse_url(sink) for name, sink in config.outputs().items() if is_kafka(sink)}
    source = source_of(config) if any(map(is_kafka, config.source)) else Address("", ())
    own = (state_topic(config.group), commands_place(config.group).topic) if config.group else ()
    for name, (brokers, (topic, *more)) in ((name, (at.brokers, at.topics)) for name, at in outputs.items()):
        if more:
            raise UsageError(f"the {name} go to one topic, not {len(more) + 1}")
        if topic in (*source.topics, *own) and same_cluster(brokers, source.brokers):
            raise UsageError(f"cannot write the {name} to {topic}: that topic is an input or the group's own")
    return outputs


def group_needs(group: str, partitions: int) -> Iterator[Need]:
    yield Need(state_topic(group), partitions, STATE_CONFIG)
    yield Need(commands_place(group).topic, 1, COMMANDS_CONFIG)


def existing(client: Client, name: str) -> Topic:
    if (topic := client.topic(name)) is None:
        raise DetectorError(f"the topic {name} does not exist on {client.brokers}")
    return topic


def partition_counts(client: Client, topics: tuple[str, ...]) -> dict[str, int]:
    return {name: existing(client, name).partitions for name in topics}


def places_of(counts: Mapping[str, int]) -> list[Place]:
    return [Place(topic, number) for topic, count in counts.items() for number in range(count)]


def is_compacted(client: Client, name: str) -> bool:
    return "compact" in (client.cleanup_policy(name) or "")


def create(client: Client, need: Need, settings: KafkaSettings, dry_run: bool = False) -> Need:
    """Returns what was made. Hosted services refuse most settings of a topic, and only its policy is vital."""
    if not settings.create_topics:
        raise DetectorError(f"a topic is missing and kafka.create_topics is off: create {need}")
    plain = replace(need, config={name: value for name, value in need.config.items() if name == "cleanup.policy"})
    refusals: list[DetectorError] = []
    for attempt in [need] if plain == need else [need, plain]:
        try:
            client.create(attempt.name, attempt.partitions, attempt.config, dry_run)
        except DetectorError as error:
            refusals.append(error)
            if isinstance(error, Interrupted):  # no refusal, so no reason to do with less
                break
        else:
            if refusals and not dry_run:
                log.warning("%s; going on with %s", refusals[0], attempt)
            return attempt
    raise DetectorError(f"create the topic {need}, which is missing: {refusals[-1]}")


def ensure(client: Client, need: Need, settings: KafkaSettings) -> Topic:
    """The topic, created if need be. It takes a moment to appear on every broker."""
    if topic := client.topic(need.name):
        return topic
    create(client, need, settings)
    deadline = time.monotonic() + settings.timeout
    while time.monotonic() < deadline:
        with suppress(Interrupted):
            if (topic := client.topic(need.name)) and client.offsets(places_of({need.name: topic.partitions}), "end"):
                log.info("created the topic %s", need.name)
                return topic
        time.sleep(APPEARANCE_POLL_SECONDS)
    raise Interrupted(f"the topic {need.name} was created, but was not ready within {settings.timeout:g} s")


def require_fit_for_state(client: Client, group: str, partitions: int) -> None:
    """Retention by age would delete the models of any key that has not changed lately."""
    name = state_topic(group)
    if (has := existing(client, name).partitions) < partitions:
        remedy = "start a new --group, or add partitions to it"
        raise DetectorError(f"{name} has {counted(has, 'partition')} and the input now has {partitions}: {remedy}")
    if (policy := client.cleanup_policy(name)) not in (None, "compact"):
        raise DetectorError(f"{name} has cleanup.policy={policy}, which would lose models: set it to compact")
