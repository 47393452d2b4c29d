"""Records a second from a topic to a topic of all the scores, exactly once, against a bare copy and Quix Streams.

Each stage has one core, and is timed from its first commit, so start-up is left out. The broker has the other cores.
"""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from benchmarks import files, harness
from benchmarks.harness import Figure, Report
from benchmarks.kafka_rig import MANY_KEYS, Feed, Rig, Stage, rig

COPIES = {"kafka-python": ("copy_with_kafka_python", (0.6,)), "confluent": ("copy_with_confluent", (0.4, 0.8))}
"""Each client's bare loop, and our floor and goal as shares of it."""


def rates(start: Callable[[], closing[Stage]], count: int, seconds: float) -> tuple[float, float]:
    """Records a second by the clock, and by the stage's own CPU time."""
    with start() as stage:
        marks = stage.marks(count)
        first = last = next(marks)
        for last in marks:
            if last.seconds - first.seconds >= seconds:
                break
    records = last.records - first.records
    return records / (last.seconds - first.seconds), records / (last.cpu_seconds - first.cpu_seconds)


def compare(report: Report, bench: Rig, feed: Feed, keys: int, seconds: float, repeats: int) -> None:
    stages = {client: partial(bench.ours, feed, client) for client in COPIES}
    peers = [copy for copy, _ in COPIES.values()] + ["quix_with_river"] * (keys == 1)
    stages |= {peer: partial(bench.peer, feed, peer) for peer in peers}
    rounds = [{name: rates(start, feed.count, seconds) for name, start in stages.items()} for _ in range(repeats)]
    for column, unit in enumerate(("records/s", "records per CPU second")):
        found = {name: Figure([results[name][column] for results in rounds]) for name in stages}
        work = f"{keys:,} key{'s' * (keys > 1)}, {unit}"
        for client, (copy, targets) in COPIES.items():
            report.compare(f"{client}, {work}", found[client], "a bare copy", found[copy], *targets)
        if quix := found.get("quix_with_river"):
            report.compare(f"confluent, {work}", found["confluent"], "Quix Streams with river", quix, 10, 25)


def main() -> None:
    quick = harness.start(__doc__, one_core=False)
    count, seconds, repeats = (300_000, 1, 1) if quick else (1_000_000, 3, 5)
    with rig() as bench, Report(f"Kafka, exactly once: {files.SENSORS} sensors, all scores written") as report:
        for keys in (1, MANY_KEYS // 10 if quick else MANY_KEYS):
            compare(report, bench, bench.feed(count, keys), keys, seconds, repeats)


if __name__ == "__main__":
    main()
    harness.finish()
