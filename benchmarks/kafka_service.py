"""What a group costs in service: latency at 1,000 records a second, state written, and the time to restore."""

import re
import threading
import time

import numpy as np

from benchmarks import harness
from benchmarks.harness import Figure, Report
from benchmarks.kafka_rig import MANY_KEYS, PARTITIONS, Feed, Rig, rig
from detector.config.kafka import KafkaSettings
from tests.support.topics import fresh

CLIENTS = ("kafka-python", "confluent")
RATE, FEW_KEYS = 1000, 200
SNAPSHOT_SECONDS = 4
"""With few keys: far more often than by default, so that a short run holds the pauses that snapshots cause."""


def latencies(bench: Rig, warm: Feed, lines: list[tuple[bytes, bytes]], client: str, snapshots: float) -> list[float]:
    """Milliseconds from handing a record to a producer until a `read_committed` reader has its score."""
    feed, producer = warm._replace(topic=bench.broker.topic(PARTITIONS)), bench.broker.producer(linger_ms=1)
    first, lines = lines[:RATE], lines[RATE:]
    sent: dict[bytes, list[float]] = {key: [] for key, _ in lines}

    def produce() -> None:
        started = time.monotonic()
        for number, (key, value) in enumerate(lines):
            time.sleep(max(0, started + number / RATE - time.monotonic()))
            sent[key].append(time.monotonic())
            producer.produce(feed.topic, value, key)
        producer.flush()

    bench.broker.send(feed.topic, first)
    with bench.ours(feed, client, f"--set=kafka.snapshot_interval={snapshots}") as stage:
        list(stage.marks(RATE))
        reader, earlier, found = bench.broker.consumer(stage.sink), RATE, []
        while earlier:
            earlier -= len(reader.consume(earlier, 0.1))
        threading.Thread(target=produce, daemon=True).start()
        while len(found) < len(lines):
            if (score := reader.poll(60)) is None:
                raise RuntimeError(f"only {len(found):,} of {len(lines):,} records got a score")
            found.append(1000 * (time.monotonic() - sent[score.key()].pop(0)))
        reader.close()
    return found


def state_bytes(bench: Rig, group: str) -> int:
    """As the broker stores them, with the headers of its batches. Compaction has not begun yet."""
    return sum(path.stat().st_size for path in (bench.broker.folder / "logs").glob(f"{group}.state-*/*.log"))


def restore_seconds(bench: Rig, feed: Feed, client: str, group: str) -> float:
    """From getting the partitions to being ready, as the product logs it. The process is then killed."""
    with bench.ours(feed, client, group=group) as stage:
        return float(stage.logged(re.compile(r"ready in ([\d.]+) s"))[1])


def crash_and_restore(report: Report, bench: Rig, feed: Feed, keys: int) -> None:
    group = fresh("g")
    with bench.ours(feed, "confluent", group=group) as stage:
        marks = stage.marks(feed.count)
        first, seeded = next(marks), state_bytes(bench, group)
        list(marks)
    written = (state_bytes(bench, group) - seeded) / (feed.count - first.records)
    report.note(f"{keys:,} keys: state bytes written per record", Figure([written]))
    report.note(f"{keys:,} keys: bytes per key in a snapshot", Figure([seeded / keys]))
    for client in CLIENTS:
        seconds = restore_seconds(bench, feed, client, group)
        report.note(f"{client}: seconds to restore {keys:,} keys after kill -9", Figure([seconds]))
    with bench.ours(feed, "confluent", "--stop-at-end", group=group) as stage:
        stage.process.wait()
    for client in CLIENTS:
        seconds = restore_seconds(bench, feed, client, group)
        report.note(f"{client}: seconds to restore {keys:,} keys after a clean stop", Figure([seconds]))


def main() -> None:
    quick = harness.start(__doc__, one_core=False)
    count, keys, seconds = (100_000, 1000, 2) if quick else (1_000_000, MANY_KEYS, 10)
    with rig() as bench, Report("Kafka, exactly once, in service") as report:
        for each, snapshots in (FEW_KEYS, SNAPSHOT_SECONDS), (keys, KafkaSettings().snapshot_interval):
            feed = bench.feed(count if each == keys else RATE, each)
            lines = list(bench.lines((1 + seconds) * RATE, each))
            for client in CLIENTS:
                middle, tail = np.percentile(latencies(bench, feed, lines, client, snapshots), [50, 99])
                work = f"{client}, {each:,} keys, {RATE:,} records/s"
                report.note(f"{work}: median latency, ms", Figure([middle]))
                report.note(f"{work}: p99 latency, ms", Figure([tail]), 3000 * KafkaSettings().commit_interval)
        crash_and_restore(report, bench, feed, keys)


if __name__ == "__main__":
    main()
    harness.finish()
