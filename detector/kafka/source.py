"""Opening topics as a source: the feed, the sinks that commit with it, and the guarantee that results."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager

from detector.config import Config
from detector.config.kafka import Address
from detector.errors import UsageError
from detector.kafka import seeding, topics
from detector.kafka.clients import connect
from detector.kafka.commit import Committer
from detector.kafka.group_feed import GroupFeed
from detector.kafka.notices import said_once
from detector.kafka.outage import Outage, Wait
from detector.kafka.partition import as_messages
from detector.kafka.port import Client, Interrupted
from detector.kafka.ranges import Scanner
from detector.kafka.seat import Seat
from detector.kafka.sinks import HeldOutputs, open_topic_sinks
from detector.kafka.topic_feed import RETRY_SECONDS, TopicFeed
from detector.pipeline import Sink
from detector.records import Messages
from detector.sources.continuity import require_inputs
from detector.sources.jit_warmup import warm_jit

log = logging.getLogger(__name__)

STOP_POLL_SECONDS = 0.1

Opened = tuple[GroupFeed | TopicFeed, list[Sink]]


@contextmanager
def open_kafka(config: Config, stop: threading.Event) -> Iterator[Opened]:
    """The feed, and the sinks of the outputs that go to topics."""
    source = topics.source_of(config)
    require_attainable(config)
    if config.state:
        require_inputs(seeding.load(config.state), config.model, config.state)
    with (
        said_once(),
        _drain_limit(stop, config.kafka.drain_timeout),
        connect(source.brokers, config.kafka) as client,
        open_feed(client, config, stop) as opened,
    ):
        yield opened


@contextmanager
def open_feed(
    client: Client, config: Config, stop: threading.Event, clock: Callable[[], float] = time.monotonic
) -> Iterator[Opened]:
    counts = topics.partition_counts(client, topics.source_of(config).topics)
    warm_jit(config.model)  # after a wrong address has been reported, and before the group waits for this member
    inside = joint_outputs(config)
    outside = {name: address for name, address in topics.outputs_of(config).items() if name not in inside}
    outage = Outage(config, clock)  # a feed with no group shares it, so as not to take the wait for a silence
    wait = Wait(config.kafka)

    def wait_out(error: Interrupted) -> None:
        if config.stop_at_end or stop.wait(RETRY_SECONDS):
            raise error
        outage.note(error)
        wait.renew()

    with ExitStack() as stack:
        partitions = max(counts.values())
        sinks: list[Sink] = [stack.enter_context(open_topic_sinks(config, outside, partitions, wait_out, wait))]
        scanner = Scanner(client, stack.enter_context(closing(client.reader())), config.kafka, clock=clock)
        if config.group:
            held = HeldOutputs(config, client, inside, partitions)
            yield _join(stack, scanner, config, counts, held, stop, wait), [held, *sinks]
        else:
            log.info("no --group: models and offsets are not kept")
            yield TopicFeed(scanner, config, stop.wait, outage, wait), sinks


def _join(
    stack: ExitStack,
    scanner: Scanner,
    config: Config,
    counts: Mapping[str, int],
    held: HeldOutputs,
    stop: threading.Event,
    wait: Wait,
) -> GroupFeed:
    client, group = scanner.client, config.group or ""
    for need in topics.group_needs(group, max(counts.values())):
        topics.ensure(client, need, config.kafka)
    member = stack.enter_context(closing(Seat(client, group, scanner.clock)))
    committer = stack.enter_context(closing(Committer(client, member, group, config.kafka, held)))
    feed = GroupFeed(scanner, member, committer, config, stop, wait)
    if compacted := [topic for topic in counts if topics.is_compacted(client, topic)]:
        log.warning(
            "%s is compacted, so cannot be replayed: every commit saves the models, which is slow", compacted[0]
        )
        feed.save_always = True
    log.info("group %s: %s", group, guarantee(config, committer.transactional))
    member.join(list(counts))
    return feed


def joint_outputs(config: Config) -> dict[str, Address]:
    """The outputs that are committed together with the group's state: those on the input's brokers."""
    brokers, outputs = topics.source_of(config).brokers, topics.outputs_of(config)
    return {name: at for name, at in outputs.items() if config.group and topics.same_cluster(at.brokers, brokers)}


def require_attainable(config: Config) -> None:
    """Events that merely default to standard output do not count against exactly once."""
    joint = joint_outputs(config)
    if config.kafka.guarantee != "exactly-once":
        return
    if not config.group:
        raise UsageError("kafka.guarantee: exactly-once needs --group")
    for name, sink in config.outputs().items():
        if name not in joint and getattr(config, name):
            raise UsageError(f"exactly once needs the {name} to go to a topic on the input's brokers, not to {sink}")


def guarantee(config: Config, transactional: bool) -> str:
    """In words, for the user."""
    if not transactional:
        return "at least once, without transactions; models are kept"
    joint = joint_outputs(config)
    others = [name for name in config.outputs() if name not in joint]
    return (
        "exactly once for " + ", ".join([*joint, "models"]) + f"; at least once for {', '.join(others)}" * bool(others)
    )


def sample(config: Config, count: int) -> Iterator[Messages]:
    """Up to about `count` records, shared among the partitions: the oldest, or under `--from latest` the newest."""
    source = topics.source_of(config)
    with connect(source.brokers, config.kafka) as client, closing(client.reader()) as reader:
        places = topics.places_of(topics.partition_counts(client, source.topics))
        firsts, ends = client.offsets(places, "first"), client.offsets(places, "stable")
        extents = {place: range(firsts[place], ends[place]) for place in places if firsts[place] < ends[place]}
        share = -(-count // max(1, len(extents)))
        part = slice(share) if config.start == "earliest" else slice(-share, None)
        batches = Scanner(client, reader, config.kafka).read({place: whole[part] for place, whole in extents.items()})
        for batch in batches:
            if batch.offsets:
                yield as_messages(batch, batch.place.topic if len(source.topics) > 1 else None)


@contextmanager
def _drain_limit(stop: threading.Event, seconds: float) -> Iterator[None]:
    """End the process if a stop takes too long. To the protocol that is a crash, which loses nothing."""
    done = threading.Event()

    def watch() -> None:
        while not stop.is_set():
            if done.wait(STOP_POLL_SECONDS):
                return
        if not done.wait(seconds):
            log.error(
                "could not finish within kafka.drain_timeout (%g s); uncommitted work will be done again", seconds
            )
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
