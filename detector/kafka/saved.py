"""A group's streams as of its last commits, for looking at. It joins nothing and writes nothing."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from fnmatch import fnmatchcase

from detector.config import Config
from detector.errors import DetectorError, UsageError
from detector.kafka.clients import connect
from detector.kafka.manifest import join
from detector.kafka.notices import said_once
from detector.kafka.port import Client, Place
from detector.kafka.ranges import Scanner
from detector.kafka.restore import Saved, find_topics, read_all_state, read_state, restore
from detector.kafka.topics import places_of, source_of, state_topic
from detector.model.actions import Command
from detector.state.models import KEY
from detector.state.steering import matching, targets
from detector.stream import Stream

log = logging.getLogger(__name__)


def read_group(config: Config) -> tuple[list[Stream], dict[tuple[str, int], int]]:
    """The streams, and the lag of each input partition."""
    with connect(source_of(config, need_topic=False).brokers, config.kafka) as client:
        with _looking(client, config) as (scanner, saved):
            partitions = list(restore(scanner, config, saved, log.warning).values())
        ends = client.offsets([partition.place for partition in partitions], "end")
    return [*partitions], {stream.place: max(0, ends[stream.place] - stream.next) for stream in partitions}


def read_targets(client: Client, config: Config, command: Command) -> list[str]:
    """The keys that a command is for. The snapshots name nearly all, so only a miss needs any model restored."""

    needs_models = any(part is not None for part in (command.sensor, command.start, command.until, command.incident))

    def is_wanted(name: str) -> bool:
        key = name.removeprefix(KEY)
        return key == name or (needs_models and (key == command.key or fnmatchcase(key, command.key)))

    if command.verb != "mark":  # an incident may have ended since its snapshot
        with _looking(client, config) as (_, saved), suppress(UsageError):
            whole = [(place, found.manifest, found.chunks) for place, found in saved.items() if found.is_whole(place)]
            snapshots = [join(at, kept.segments, chunks, is_wanted)[1] for at, kept, chunks in whole if kept]
            if any(matching(entries, command.key) for entries in snapshots):
                return targets(snapshots, command)
    with _looking(client, config) as (scanner, saved):
        states = [
            {name: entry if is_wanted(name) else b"" for name, entry in stream.snapshot().items() if entry}
            for place, found in saved.items()
            for stream in restore(scanner, config, {place: found}, log.warning).values()
        ]
    return targets(states, command)


@contextmanager
def _looking(client: Client, config: Config) -> Iterator[tuple[Scanner, dict[Place, Saved]]]:
    group = config.group or ""
    if (topic := client.topic(state_topic(group))) is None:
        raise DetectorError(
            f"the group {group} has not run on {client.brokers}: there is no topic {state_topic(group)}"
        )
    with closing(client.reader()) as reader, said_once(at_all=False):
        scanner = Scanner(client, reader, config.kafka)
        if names := find_topics(scanner, group):
            counts = {name: min(found.partitions, topic.partitions) for name in names if (found := client.topic(name))}
            saved = read_state(scanner, group, places_of(counts), {}, is_latest=False)
        else:
            saved = read_all_state(scanner, group, topic.partitions)
            present = {name for name in {place.topic for place in saved} if client.topic(name)}
            saved = {place: found for place, found in saved.items() if place.topic in present}
        yield scanner, dict(sorted(saved.items()))
