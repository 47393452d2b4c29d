"""What the Kafka benchmarks share: a broker, topics of records, and stages that are watched from outside."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import psutil
from confluent_kafka import Consumer, KafkaException, TopicPartition

from benchmarks import files, harness
from tests.support import broker as brokers
from tests.support.topics import fresh

PARTITIONS = 6
MANY_KEYS = 10_000
WARMUP = 100
"""So that 10,000 keys can be warmed up beforehand, and every measured record gets a verdict."""
LOOK_SECONDS = 0.02
PATIENCE = 300


class Mark(NamedTuple):
    """A stage as it was when a commit was seen."""

    records: int
    seconds: float
    cpu_seconds: float
    resident_bytes: int


class Feed(NamedTuple):
    """A topic of records, and a state folder in which its keys are warm."""

    topic: str
    count: int
    warm: Path


class Stage:
    """A process that reads a topic as a group. It has one core, and the broker may use the others."""

    def __init__(self, rig: "Rig", command: Sequence[object], topic: str, group: str) -> None:
        self.group, self.sink, self._log = group, f"{group}-scores", rig.folder / f"{group}.log"
        self._places = [TopicPartition(topic, number) for number in range(PARTITIONS)]
        self._offsets = Consumer(rig.broker.options | {"group.id": group, "isolation.level": "read_uncommitted"})
        with self._log.open("wb") as log:
            self.process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=log, cwd=rig.folder)
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(self.process.pid, {max(os.sched_getaffinity(0))})

    def marks(self, until: int) -> Iterator[Mark]:
        """One for each commit that moves the offsets, up to `until` records."""
        done, moved_at = 0, time.monotonic()
        while done < until:
            self._pause(moved_at)
            now = done
            with suppress(KafkaException):  # a new broker may still be choosing the group's coordinator
                now = sum(max(0, at.offset) for at in self._offsets.committed(self._places, PATIENCE))
            if now > done:
                done, moved_at = now, time.monotonic()
                yield Mark(done, moved_at, sum(self.process.cpu_times()[:2]), self.process.memory_info().rss)

    def logged(self, pattern: re.Pattern[str]) -> re.Match[str]:
        started = time.monotonic()
        while not (found := pattern.search(self._log.read_text())):
            self._pause(started)
        return found

    def _pause(self, since: float) -> None:
        if self.process.poll() is not None or time.monotonic() - since > PATIENCE:
            raise RuntimeError(f"the stage stopped:\n{self._log.read_text()}")
        time.sleep(LOOK_SECONDS)

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()
        self._offsets.close()


class Rig:
    def __init__(self, broker: brokers.Broker, folder: Path) -> None:
        self.broker, self.folder = broker, folder

    def lines(self, count: int, keys: int) -> Iterator[tuple[bytes, bytes]]:
        """Messages of the keys in turn, going on from the history's times. The key is the message's, and no field."""
        path = files.write(self.folder / "values.jsonl", count, keys, named=False, first=WARMUP + 10)
        with path.open("rb") as values:
            yield from zip(cycle([f"pump-{number}".encode() for number in range(keys)]), map(bytes.rstrip, values))

    def feed(self, count: int, keys: int, broken_every: int = 0) -> Feed:
        warm, trained = self.folder / fresh("warm"), max(2, keys)  # a file of one key has no field for it
        history = files.write(self.folder / "history.csv", (WARMUP + 10) * trained, trained)
        harness.run_process(
            [*harness.DETECTOR, "run", history, "--key", "machine", "--warmup", WARMUP, "--state", warm]
        )
        topic = self.broker.topic(PARTITIONS)
        lines = enumerate(self.lines(count, keys), 1)
        cut = (
            (key, value[:40] if broken_every and number % broken_every == 0 else value)
            for number, (key, value) in lines
        )
        self.broker.send(topic, cut)
        return Feed(topic, count, warm)

    def ours(self, feed: Feed, client: str, *flags: object, group: str | None = None) -> closing[Stage]:
        """All three outputs go to topics, exactly once."""
        group, url = group or fresh("g"), self.broker.url
        outputs = [word for name in ("scores", "events", "rejects") for word in (f"--{name}", url(f"{group}-{name}"))]
        settings = [f"kafka.client={client}", "kafka.guarantee=exactly-once", "kafka.instance=one"]
        command = [*harness.DETECTOR, "run", url(feed.topic), "--group", group, *outputs, "--warmup", WARMUP]
        command += ["--state", feed.warm, *(f"--set={setting}" for setting in settings), *flags]
        return closing(Stage(self, command, feed.topic, group))

    def peer(self, feed: Feed, name: str) -> closing[Stage]:
        group = fresh("g")
        call = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import kafka_peers; "
        call += f"kafka_peers.{name}(*sys.argv[1:])"
        sink = self.broker.topic(PARTITIONS, f"{group}-scores")
        command = [sys.executable, "-c", call, self.broker.address, feed.topic, group, sink]
        return closing(Stage(self, command, feed.topic, group))


@contextmanager
def rig() -> Iterator[Rig]:
    with brokers.running() as broker, tempfile.TemporaryDirectory() as folder:
        yield Rig(broker, Path(folder))
