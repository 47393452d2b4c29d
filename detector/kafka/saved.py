"""A group's streams as of its last commits, for looking at. It joins nothing and writes nothing."""

import logging
from contextlib import closing

from detector.config import Config
from detector.errors import DetectorError
from detector.kafka.clients import connect
from detector.kafka.notices import said_once
from detector.kafka.partition import Partition
from detector.kafka.port import Client
from detector.kafka.ranges import Scanner
from detector.kafka.restore import read_state, restore
from detector.kafka.topics import source_of, state_topic
from detector.stream import Stream

log = logging.getLogger(__name__)


def read_group(config: Config) -> tuple[list[Stream], dict[tuple[str, int], int]]:
    """The streams, and the lag of each input partition."""
    with connect(source_of(config, need_topic=False).brokers, config.kafka) as client:
        partitions = read_streams(client, config)
        ends = client.offsets([partition.place for partition in partitions], "end")
    return [*partitions], {stream.place: max(0, ends[stream.place] - stream.next) for stream in partitions}


def read_streams(client: Client, config: Config) -> list[Partition]:
    group = config.group or ""
    if (topic := client.topic(state_topic(group))) is None:
        raise DetectorError(
            f"the group {group} has not run on {client.brokers}: there is no topic {state_topic(group)}"
        )
    with closing(client.reader()) as reader, said_once(at_all=False):
        scanner = Scanner(client, reader, config.kafka)
        saved = read_state(scanner, group, range(topic.partitions))
        present = {name for name in {place.topic for place in saved} if client.topic(name)}
        saved = {place: saved[place] for place in sorted(saved) if place.topic in present}
        return list(restore(scanner, config, saved, log.warning).values())
