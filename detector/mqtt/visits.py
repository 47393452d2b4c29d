"""Brief connections for `inspect` and `check`. Each has a client id of its own, so a run is left alone."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import msgspec

from detector.config import Config
from detector.config.mqtt import BY_TOPIC, parse_urls
from detector.decode.decoder import Decoder
from detector.decode.names import time_rank
from detector.errors import DetectorError
from detector.mqtt.connection import Connection, connect
from detector.mqtt.inbox import Inbox, InboxBatch
from detector.mqtt.topics import Topics, Values, is_value, value_settings
from detector.records import Messages
from detector.text import counted

log = logging.getLogger(__name__)

INSPECT_SECONDS, CHECK_SECONDS = 10.0, 3.0
"""How long to listen, once a message has come."""
FIRST_SECONDS = 60.0
"""How long `inspect` waits for the first."""
MOST_BYTES = 2**25


@contextmanager
def subscribed(config: Config) -> Iterator[Connection]:
    broker, filters = parse_urls(config.source)
    with closing(connect(broker, config.mqtt)) as connection:
        connection.subscribe(filters)
        connection.settle()
        yield connection


def listen(connection: Connection, config: Config, count: int, first: float, seconds: float) -> list[InboxBatch]:
    """Up to `count` messages, retained ones among them, from the `seconds` after the first."""
    batches: list[InboxBatch] = []
    size, deadline = 0, time.monotonic() + first
    with closing(Inbox(None, config.inputs.max_record_bytes)) as inbox:
        while inbox.next < count and size < MOST_BYTES and time.monotonic() < deadline:
            received = connection.read(0.1)
            connection.acknowledge(message.packet for message in received if message.packet)
            if batch := inbox.add([each._replace(is_retained=False) for each in received[: count - inbox.next]]):
                deadline = deadline if batches else time.monotonic() + seconds
                batches.append(batch)
                size += sum(map(len, batch.payloads))
    return batches


def sample(config: Config, count: int) -> tuple[Config, list[Messages]]:
    """What comes in a few seconds. If that is mostly one value a topic, the config is changed to say so."""
    with subscribed(config) as connection:
        log.info("listening for up to %s, or %g s from the first", counted(count, "message"), INSPECT_SECONDS)
        batches = listen(connection, config, count, FIRST_SECONDS, INSPECT_SECONDS)
    payloads = [payload for batch in batches for payload in batch.payloads]
    if (narrow := value_settings(config.inputs)) and 2 * sum(map(_is_one_value, payloads)) > len(payloads):
        config = msgspec.structs.replace(config, inputs=narrow)
    topics = Topics(config)
    return config, [each for batch in batches for each in topics.messages(batch) if not isinstance(each, Values)]


def try_records(connection: Connection, config: Config) -> str:
    """What the messages of a few seconds give. Raises if none is usable."""
    if not (batches := listen(connection, config, 1000, CHECK_SECONDS, CHECK_SECONDS)):
        return f"none came in {CHECK_SECONDS:g} s"
    topics, most = Topics(config), config.model.max_sensors
    decoders = {Messages: Decoder(config.inputs, most), Values: Decoder(value_settings(config.inputs) or config.inputs)}
    steps = [step for batch in batches for step in topics.messages(batch)]
    if not all(decoders[type(step)].ready(step) for step in steps):
        raise DetectorError(f"the registry at {config.inputs.registry} does not answer")
    decoded = [decoders[type(step)].decode(step) for step in steps] + [each.finish() for each in decoders.values()]
    rejects, rows = [reject for part in decoded for reject in part.rejects], sum(len(part.rows) for part in decoded)
    if rejects and not rows:
        raise DetectorError(f"none is usable: {rejects[0].reason}")
    return f"{counted(batches[-1].next, 'message')} gave {counted(rows, 'row')} and {counted(len(rejects), 'reject')}"


def _is_one_value(payload: bytes) -> bool:
    """A bare value, or an object whose only number, but for its time, is `value`."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        fields = msgspec.json.decode(payload, type=dict)
        numbers = [name for name, value in fields.items() if type(value) in (int, float) and time_rank(name) is None]
        return numbers == ["value"] and not fields.keys() & {"sensor", "tag", "name", "metric", BY_TOPIC}
    return is_value(payload)
