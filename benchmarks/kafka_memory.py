"""Ten million records of 1,000 keys through a group that starts with all of them waiting: its memory stays flat."""

from benchmarks import harness
from benchmarks.harness import Figure, Report
from benchmarks.kafka_rig import rig

KEYS = 1000
PARTS = 10


def main() -> None:
    part = 100_000 if harness.start(__doc__, one_core=False) else 1_000_000
    count = PARTS * part
    with rig() as bench, Report(f"Kafka, exactly once: {count:,} records of {KEYS:,} keys, with confluent") as report:
        feed = bench.feed(count, KEYS)
        with bench.ours(feed, "confluent") as stage:
            marks = list(stage.marks(count))
        early, late = (
            Figure([max(mark.resident_bytes for mark in marks if start < mark.records <= start + 2 * part) / 1e6])
            for start in (0, count - 2 * part)
        )
        report.compare("peak MB in the last fifth", late, "the first fifth", early, 1.2, lower_is_better=True)
        first, last = marks[0], marks[-1]
        report.note("records/s", Figure([(last.records - first.records) / (last.seconds - first.seconds)]))


if __name__ == "__main__":
    main()
