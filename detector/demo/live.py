"""The plant's records as they happen, for ever."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, count, islice

import msgspec

from detector.config import STANDARD_STREAM, Config
from detector.config.kafka import is_kafka
from detector.config.mqtt import is_mqtt
from detector.demo import plant
from detector.errors import UsageError

Batch = list[tuple[bytes, bytes]]
"""Keys and values."""


def send(sink: str, interval: float, config: Config, stop: threading.Event) -> None:
    """Send the recent past at once, so that a detector is warm from the start, and then keep pace with the clock."""
    with _open(sink, config, stop) as deliver:
        step = round(interval * 1000) * 10**6
        now, began = time.time_ns() // step * step, time.monotonic()
        ticks = plant.ticks(now - (plant.HISTORY - 1) * step, step)
        due = plant.HISTORY
        for tick in count(1):
            records = chain.from_iterable(islice(ticks, due))
            deliver([(record[plant.KEY].encode(), msgspec.json.encode(record)) for record in records])
            due = 1
            if stop.wait(began + tick * step / 1e9 - time.monotonic()):
                return


@contextmanager
def _open(sink: str, config: Config, stop: threading.Event) -> Iterator[Callable[[Batch], None]]:
    if sink == STANDARD_STREAM:
        yield _print
    elif is_kafka(sink):
        from detector.kafka.sinks import open_producer

        with open_producer(config, sink) as produce:
            yield produce
    elif is_mqtt(sink):
        from detector.mqtt.publisher import Publisher

        with closing(Publisher(sink, config.mqtt, stop)) as publisher:
            yield publisher.send
    else:
        raise UsageError("--to takes -, kafka://HOST:PORT/TOPIC or mqtt://HOST:PORT/TOPIC; --save DIR writes files")


def _print(batch: Batch) -> None:
    sys.stdout.buffer.write(b"".join(value + b"\n" for _, value in batch))
    sys.stdout.buffer.flush()
