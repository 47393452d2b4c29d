"""Ten million records of 1,000 keys through a group that starts with all of them waiting: its memory stays flat.

So it does when one record in 500 is broken, with either client.
"""

from benchmarks import harness
from benchmarks.harness import Figure, Report
from benchmarks.kafka_rig import rig

KEYS = 1000
PARTS = 10
BROKEN_EVERY = 500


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
        for client, share in ("confluent", 1), ("kafka-python", PARTS):
            peaks = []
            for broken_every in (0, BROKEN_EVERY):
                with bench.ours(bench.feed(count // share, KEYS, broken_every), client) as stage:
                    peaks.append(Figure([max(mark.resident_bytes for mark in stage.marks(count // share)) / 1e6]))
            work = f"peak MB with 0.2% of {count // share:,} broken, {client}"
            report.compare(work, peaks[1], "clean", peaks[0], 1.25, lower_is_better=True)


if __name__ == "__main__":
    main()
    harness.finish()
