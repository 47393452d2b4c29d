"""Scores, events and rejects as messages in topics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import groupby

import msgspec
import numpy as np

from detector.config import Config
from detector.config.kafka import Address, parse_url
from detector.kafka import topics
from detector.kafka.clients import connect
from detector.kafka.outage import Wait, patience
from detector.kafka.port import MESSAGE_BYTES, Client, Interrupted, Writer
from detector.records import Messages, Output
from detector.sinks.encode import encoders, score_rows

FIELD_BYTES = MESSAGE_BYTES // 9
"""The largest key, and the largest field that is kept of a message that does not fit."""

Keys = Sequence[bytes | None]
WaitOut = Callable[[Interrupted], None]
"""Is told of a failed write. It raises, or returns when the write is to be tried again."""


class HeldOutputs:
    """A sink that holds messages until they are sent. Output topics that are missing get `partitions` partitions."""

    def __init__(self, config: Config, client: Client, outputs: Mapping[str, Address], partitions: int) -> None:
        self._narrow, self._encode = config.inputs.narrow, encoders(config)
        self._topics = {name: address.topics[0] for name, address in outputs.items()}
        needs = [topics.Need(topic, partitions) for topic in self._topics.values()]
        self._counts = {need.name: topics.ensure(client, need, config.kafka).partitions for need in needs}
        self._held: list[tuple[str, Keys, list[bytes], int]] = []

    def write(self, output: Output) -> None:
        for name, topic in self._topics.items():
            if values := self._encode[name](output).split(b"\n")[:-1]:
                keys = _message_keys(name, output, self._narrow)
                if max(map(len, values)) > MESSAGE_BYTES - FIELD_BYTES:
                    values = list(map(_fitted, values))
                if max(map(len, filter(None, keys)), default=0) > FIELD_BYTES:
                    keys = [key and key[:FIELD_BYTES] for key in keys]
                self._held.append((topic, keys, values, (output.partition or 0) % self._counts[topic]))

    def send(self, writer: Writer) -> None:
        """Messages with no key stay in order by following the number of their input partition."""
        for topic, keys, values, home in self._held:
            if None not in keys:
                writer.send(topic, keys, values)
                continue
            for keyless, run in groupby(zip(keys, values, strict=True), lambda message: message[0] is None):
                run_keys, run_values = zip(*run, strict=True)
                writer.send(topic, run_keys, run_values, home if keyless else None)
        self.clear()

    def clear(self) -> None:
        self._held = []


def _message_keys(name: str, output: Output, narrow: bool) -> Keys:
    """The input message's key where there is one such message, or else the model's key."""
    messages, rows = output.messages, output.rows
    if name == "events":
        return [_as_key(event.key) for event in output.events]
    from_topic = messages is not None and messages.keys is not None and not narrow
    if name == "rejects":
        offsets = [reject.offset for reject in output.rejects]
        return _keys_at(messages, np.array(offsets)) if messages and from_topic else [None] * len(offsets)
    assert rows is not None
    chosen = score_rows(output)
    if messages and from_topic:
        return _keys_at(messages, rows.offset[chosen])
    return [_as_key(rows.keys[row]) for row in chosen.tolist()] if rows.keys else [None] * len(chosen)


def _keys_at(messages: Messages, offsets: np.ndarray) -> Keys:
    keys = messages.keys or ()
    if np.array_equal(offsets, messages.offsets):
        return keys
    return [keys[index] for index in np.searchsorted(messages.offsets, offsets).tolist()]


def _as_key(key: str | None) -> bytes | None:
    return key.encode(errors="replace") if key else None


def _fitted(value: bytes) -> bytes:
    """A message that the broker would refuse for ever loses its bulky fields, and names them."""
    if len(value) <= MESSAGE_BYTES - FIELD_BYTES:
        return value
    fields = msgspec.json.decode(value, type=dict[str, msgspec.Raw])
    bulky = [name for name, raw in fields.items() if len(raw) > FIELD_BYTES]
    return msgspec.json.encode({**fields, **dict.fromkeys(bulky), "truncated": bulky})


class Route:
    """The outputs that go to one cluster."""

    def __init__(self, config: Config, client: Client, held: HeldOutputs, wait_out: WaitOut | None) -> None:
        self._held, self._wait_out = held, wait_out
        self._new_writer = partial(client.writer, None, patience(config.kafka))
        self._writer: Writer | None = self._new_writer()

    def write(self, output: Output) -> None:
        while True:
            try:
                self._writer = self._writer or self._new_writer()
                self._held.write(output)
                self._held.send(self._writer)
                return self._writer.flush()
            except Interrupted as error:
                self.close()
                if self._wait_out is None:
                    raise
                self._wait_out(error)

    def close(self) -> None:
        self._held.clear()
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()


class TopicSink:
    """Writes outside any transaction, at least once. It waits for the brokers at each write, so nothing piles up."""

    def __init__(self, routes: Sequence[Route], wait: Wait) -> None:
        self._routes, self._wait = routes, wait

    def write(self, output: Output) -> None:
        for route in self._routes:
            with self._wait:
                route.write(output)

    def flush(self) -> None:
        """Each write was acknowledged already."""


@contextmanager
def open_topic_sinks(
    config: Config,
    outputs: Mapping[str, Address] | None = None,
    partitions: int = 1,
    wait_out: WaitOut | None = None,
    wait: Wait | None = None,
) -> Iterator[TopicSink]:
    """One sink for these outputs, by default all that go to a topic, on whichever clusters they name."""
    outputs = topics.outputs_of(config) if outputs is None else outputs
    routes = []
    with ExitStack() as stack:
        for brokers in dict.fromkeys(address.brokers for address in outputs.values()):
            client = stack.enter_context(connect(brokers, config.kafka))
            there = {name: address for name, address in outputs.items() if address.brokers == brokers}
            held = HeldOutputs(config, client, there, partitions)
            routes.append(stack.enter_context(closing(Route(config, client, held, wait_out))))
        yield TopicSink(routes, wait or Wait(config.kafka))


@contextmanager
def open_producer(config: Config, url: str) -> Iterator[Callable[[Sequence[tuple[bytes, bytes]]], None]]:
    """A function that writes (key, value) pairs to the topic and waits for them. A missing topic is created."""
    address = parse_url(url)
    with connect(address.brokers, config.kafka) as client:
        topics.ensure(client, topics.Need(address.topics[0], 1), config.kafka)
        with closing(client.writer(None, patience(config.kafka))) as writer:

            def send(records: Sequence[tuple[bytes, bytes]]) -> None:
                writer.send(address.topics[0], [key for key, _ in records], [value for _, value in records])
                writer.flush()

            yield send
