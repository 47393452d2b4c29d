"""Trying what a run will need of Kafka, without creating, writing or joining anything."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial

import msgspec

from detector.config import Config
from detector.decode.decoder import Decoder
from detector.errors import DetectorError
from detector.kafka import topics
from detector.kafka.notices import said_once
from detector.kafka.partition import as_messages
from detector.kafka.port import Client, NoTransactions, Place, Topic
from detector.kafka.ranges import Scanner
from detector.kafka.source import guarantee
from detector.kafka.spread import REMEDY, first_spread
from detector.kafka.takeover import Takeover
from detector.text import counted

SAMPLE = 200
"""The latest records of each partition that are decoded."""

Attempt = Callable[[str, Callable[[], str]], bool]
"""Takes a subject and a trial that returns what it found or raises. Reports the outcome, and says if it passed."""


def check_source(client: Client, config: Config, attempt: Attempt) -> int:
    """Returns the largest number of partitions among the inputs."""
    names = topics.source_of(config).topics
    passed = [attempt(f"input {name}", partial(_input, client, name)) for name in names]
    if not all(passed):
        return 1
    counts = topics.partition_counts(client, names)
    with said_once():
        attempt("records", lambda: _records(client, config, counts))
        if config.group:
            _check_group(client, config, counts, attempt)
    return max(counts.values())


def check_need(client: Client, config: Config, need: topics.Need, *operations: str) -> str:
    if topic := client.topic(need.name):
        return _permitted(topic, need.name, *operations)
    return f"a run will create {topics.create(client, need, config.kafka, dry_run=True)}"


def _input(client: Client, name: str) -> str:
    found = _permitted(topics.existing(client, name), name, "READ")
    return found + ", compacted, so a group saves its models in every commit" * topics.is_compacted(client, name)


def _permitted(topic: Topic, name: str, *operations: str) -> str:
    if topic.allowed is None:
        return f"{counted(topic.partitions, 'partition')}; the broker does not say what is permitted"
    if lacking := [operation for operation in operations if operation not in topic.allowed]:
        raise DetectorError(f"grant {' and '.join(lacking)} on the topic {name}")
    return f"{counted(topic.partitions, 'partition')}, may {' and '.join(operations).lower()}"


def _records(client: Client, config: Config, counts: Mapping[str, int]) -> str:
    places = topics.places_of(counts)
    firsts, ends = client.offsets(places, "first"), client.offsets(places, "stable")
    decoders = {place: Decoder(config.inputs, config.model.max_sensors) for place in places}
    with closing(client.reader()) as reader:
        latest = {place: range(firsts[place], ends[place])[-SAMPLE:] for place in places}
        batches = [batch for batch in Scanner(client, reader, config.kafka).read(latest) if batch.offsets]
    if not batches:
        return "none yet"
    if not all(decoders[batch.place].ready(as_messages(batch, None)) for batch in batches):
        raise DetectorError(f"the registry at {config.inputs.registry} does not answer")
    decoded = [(batch.place, decoders[batch.place].decode(as_messages(batch, None))) for batch in batches]
    decoded += [(place, decoder.finish()) for place, decoder in decoders.items()]
    keys: dict[Place, set[str]] = defaultdict(set)
    for place, part in decoded:
        keys[place].update(part.rows.keys or [""] * len(part.rows))
    rejects, rows = [reject for _, part in decoded for reject in part.rejects], sum(len(p.rows) for _, p in decoded)
    if rejects and not rows:
        raise DetectorError(f"none of the latest is usable: {rejects[0].reason}")
    if (spread := first_spread(keys)) and config.inputs.narrow:
        raise DetectorError(f"narrow records of {spread}: {REMEDY}")
    found = f"the latest give {counted(rows, 'row')} and {counted(len(rejects), 'reject')}"
    return found + (f"; but records of {spread}: {REMEDY}" if spread else "")


def _check_group(client: Client, config: Config, counts: Mapping[str, int], attempt: Attempt) -> None:
    group = config.group or ""
    state, commands = topics.group_needs(group, max(counts.values()))
    usable = attempt(f"state {state.name}", lambda: check_need(client, config, state, "READ", "WRITE"))
    usable &= attempt(f"commands {commands.name}", lambda: check_need(client, config, commands, "READ"))
    attempt(f"group {group}", lambda: _group(client, config, counts, usable))
    attempt("guarantee", lambda: guarantee(config, _has_transactions(client, config)))


def _group(client: Client, config: Config, counts: Mapping[str, int], readable: bool) -> str:
    """Restore the group's models as a run would, which shows whether they fit the settings and the input."""
    group, places = config.group or "", topics.places_of(counts)
    with closing(client.member(group)) as member:
        committed = member.committed(places)
    if not (readable and client.topic(topics.state_topic(group)) and client.topic(topics.commands_place(group).topic)):
        return f"has offsets for {counted(len(committed), 'partition')}"
    topics.require_fit_for_state(client, group, max(counts.values()))
    with closing(client.reader()) as reader:
        unseeded = msgspec.structs.replace(config, state=None)
        archives = Takeover(Scanner(client, reader, config.kafka), unseeded, counts).resume(
            places, committed, True, True
        )
    keys = sum(archive.partition.engine.census().keys for archive in archives)
    return f"would resume with {counted(keys, 'saved key')}"


def _has_transactions(client: Client, config: Config) -> bool:
    """Under an id of its own, since an instance's id would fence that instance."""
    if config.kafka.guarantee == "at-least-once":
        return False
    try:
        client.writer(f"{config.group}.check-{uuid.uuid4().hex[:8]}", config.kafka.timeout).close()
    except NoTransactions:
        if config.kafka.guarantee == "exactly-once":
            raise
        return False
    return True
