"""Operators' commands, through the group's commands topic.

Every member reads the whole topic and applies each command to each of its partitions. A manifest holds the
partition's place in the topic, so a command takes effect once, whoever owns the key and whatever crashes.
"""

import logging
from collections.abc import Iterator
from contextlib import closing

from detector.config import Config
from detector.errors import StateError
from detector.kafka.clients import connect
from detector.kafka.port import Batch
from detector.kafka.saved import read_targets
from detector.kafka.topics import commands_place, source_of
from detector.model.actions import Command
from detector.state.format import deserialise, serialise

log = logging.getLogger(__name__)


def send(config: Config, command: Command) -> list[str]:
    """Queue the command for the group. Returns the keys that it matches now, and raises if there are none."""
    place = commands_place(config.group or "")
    with connect(source_of(config, need_topic=False).brokers, config.kafka) as client:
        keys = read_targets(client, config, command)
        with closing(client.writer(None, config.kafka.timeout)) as writer:
            writer.send(place.topic, [command.verb.encode()], [serialise(command)], place.partition)
            writer.flush()
    return keys


def received(batch: Batch) -> Iterator[tuple[int, Command]]:
    """The commands in a batch, with their offsets. Anything else in the topic must not stop the group."""
    for offset, value in zip(batch.offsets, batch.values, strict=True):
        try:
            yield offset, deserialise(value or b"", Command, f"offset {offset} of {batch.place.topic}")
        except StateError as error:
            log.warning("passed over a message that is not a command: %s", error)
