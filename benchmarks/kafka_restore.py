"""Restoring one key when its partition of the state topic holds a day of transaction markers."""

import re
import struct
import subprocess

from benchmarks import harness
from benchmarks.harness import Figure, Report
from tests.support import broker as brokers
from tests.support.job import KEYS, Job, readings

MARKERS_A_DAY = 10 * 86_400
READY = re.compile(r"1 saved key ready in ([\d.]+) s")
BATCH_HEAD = struct.Struct(">qi")
"""A record batch's first offset, which its checksum does not cover, and the length of the rest."""


def add_markers(broker: brokers.Broker, topic: str, count: int) -> None:
    """Repeat the last batch of the topic's log, which is a marker. The broker indexes it when it recovers."""
    broker.read(topic)  # waits for the marker
    broker.kill()
    segment = max((broker.folder / "logs" / f"{topic}-0").glob("*.log"))
    log, start = segment.read_bytes(), 0
    while (end := start + BATCH_HEAD.size + BATCH_HEAD.unpack_from(log, start)[1]) < len(log):
        start = end
    offset, rest = BATCH_HEAD.unpack_from(log, start)[0], log[start + 8 :]
    with segment.open("ab") as file:
        file.writelines((offset + number).to_bytes(8) + rest for number in range(1, count + 1))
    broker.start()
    assert broker.read(topic) and broker.ends(topic)[0] > count


def restore_seconds(job: Job, ticks: range) -> Figure:
    job.send(readings(ticks, KEYS[:1]))
    done = subprocess.run([*harness.DETECTOR, "run", "--stop-at-end", *job.arguments()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Figure([float(found[1]) if (found := READY.search(done.stderr)) else float("nan")])


def main() -> None:
    count = MARKERS_A_DAY // (20 if harness.start(__doc__, one_core=False) else 1)
    with brokers.running() as broker, Report(f"Seconds to restore one key, with {count:,} markers") as report:
        for library in ("kafka-python", "confluent"):
            job = Job(broker, None, library, broker.topic(1))
            restore_seconds(job, range(40))
            report.note(f"{library}: with none", restore_seconds(job, range(40, 45)))
            add_markers(broker, f"{job.group}.state", count)
            restore_seconds(job.twin(), range(0))  # the broker is slow just after its start
            report.note(f"{library}: after the models", restore_seconds(job, range(45, 50)), floor=3)
            report.note(f"{library}: before the models", restore_seconds(job, range(50, 55)), floor=3)
            broker.admin.delete_consumer_groups([job.group])[job.group].result()
            report.note(f"{library}: once the group's offsets are gone", restore_seconds(job, range(55, 60)), floor=3)


if __name__ == "__main__":
    main()
    harness.finish()
