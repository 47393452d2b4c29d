"""How the engine's time and memory grow with sensors, keys and records."""

from benchmarks.harness import Figure, Report, cpu_seconds, finish, measure, run_process, start  # isort: skip

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.streams import healthy, rate
from detector import Detector

WARMUP = 400
MEMORY_RUN = """
import sys
import numpy as np
from detector import Detector
width, keys, turns = map(int, sys.argv[1:])
model, names = Detector(warmup=130 if width > 8 else 40, project=64 if width > 8 else None), list(map(str, range(keys)))
rng, size = np.random.default_rng(0), 100_000 // width
for start in range(0, keys * turns, size):
    batch = range(start, min(start + size, keys * turns))
    model.update_many(rng.normal(size=(len(batch), width)), [names[i % keys] for i in batch])
"""


def sensors(report: Report, repeats: int, count: int) -> None:
    """The full covariance of 1,000 sensors needs a warm-up of 2,000 records."""
    narrow, middle, wide = healthy(2000 + 20 * count, 100), healthy(2000 + count, 1000), healthy(WARMUP + count, 10_000)
    for profile in "sensors", "independent":
        contenders = {
            "full 100": partial(rate, narrow, 2000, profile=profile),
            "full 1,000": _warm(middle[: 2000 + count // 4], 2000, profile=profile),
            "1,000": partial(rate, middle[: len(wide)], WARMUP, profile=profile, project=64),
            "10,000": partial(rate, wide, WARMUP, profile=profile, project=64),
        }
        rates = measure(contenders, repeats, warm_up=False)
        cost = {name: Figure([1e6 / sample for sample in figure.samples]) for name, figure in rates.items()}
        work = f"{profile}, 1,000 sensors, k = 64, records a second"
        report.compare(work, rates["1,000"], "the full covariance", rates["full 1,000"], floor=5)
        work = f"{profile}, 10,000 sensors, k = 64, µs a record"
        report.compare(work, cost["10,000"], "1,000 sensors", cost["1,000"], floor=15, lower_is_better=True)
        work = f"{profile}, 1,000 sensors, full covariance, µs a record"
        report.compare(work, cost["full 1,000"], "100 sensors", cost["full 100"])


def _warm(records: np.ndarray, warmup: int, keys: list[str] | None = None, **settings: object) -> Callable[[], float]:
    """A contender that warms up once, for models whose warm-up takes long. Keys take turns, in a shuffled order."""
    model, rng = Detector(warmup=warmup, **settings), np.random.default_rng(0)
    if keys is None:
        model.update_many(records[:warmup])
        records, each = records[warmup:], None
    else:
        for key in keys:
            model.update_many(records[rng.integers(len(records) - 2 * warmup) :][: 2 * warmup], key)
        each = [keys[i] for i in rng.permutation(len(keys))] * (len(records) // len(keys))
    return lambda: len(records) / cpu_seconds(lambda: model.update_many(records, each))


def keys(report: Report, repeats: int, many: int) -> None:
    records = healthy(50 * many, 8)
    for profile in "sensors", "textbook":
        contenders = {
            count: _warm(records, WARMUP, [f"pump-{key}" for key in range(count)], profile=profile)
            for count in (1, many // 10, many)
        }
        rates = measure(contenders, repeats)
        for count, targets in (many // 10, ()), (many, (0.5, 0.8)):
            work = f"{profile}, {count:,} interleaved keys, records a second"
            report.compare(work, rates[count], "one key", rates[1], *targets)


def new_keys(report: Report, repeats: int, many: int) -> None:
    """Each key gets 100 records, so making its model and warming it up are a large part of the work."""
    records = healthy(100 * many, 8)

    def cold(count: int) -> float:
        model, each = Detector(warmup=30), [f"pump-{key}" for key in range(count)] * (len(records) // count)
        return len(records) / cpu_seconds(lambda: model.update_many(records, each))

    rates = measure({count: partial(cold, count) for count in (1, many)}, repeats)
    work = f"{len(records):,} records of {many:,} new keys, warm-up 30, records a second"
    report.compare(work, rates[many], "one key", rates[1], 0.5, 0.8)


def records(report: Report, repeats: int, many: int) -> None:
    table = healthy(many, 8)
    rates = measure({count: partial(rate, table[:count], WARMUP) for count in (many // 10, many)}, repeats)
    report.compare(f"{many:,} records, records a second", rates[many], "a tenth of them", rates[many // 10])


def _peak(width: int, keys: int, turns: int) -> float:
    """The peak megabytes of a process in which each key gets this many records."""
    return run_process([sys.executable, "-c", MEMORY_RUN, width, keys, turns]).peak_bytes / 1e6


def memory(report: Report, many: int) -> None:
    short, long = (Figure([_peak(8, 1, count)]) for count in (10 * many, 100 * many))
    report.compare(f"{100 * many:,} records, peak MB", long, "a tenth of them", short, 1.05, lower_is_better=True)
    for count, targets in (many // 10, ()), (many, (16, 5)):
        per_key = (_peak(8, count, 50) - short.median) * 1000 / count
        report.note(f"{count:,} keys of 8 sensors, peak KB a key", Figure([per_key]), *targets)
    narrow, wide = (Figure([(_peak(width, 6, 70) - _peak(width, 1, 70)) / 5]) for width in (1000, 10_000))
    report.compare("10,000 sensors, k = 64, peak MB a key", wide, "1,000 sensors", narrow)


def main() -> None:
    quick = start(__doc__)
    repeats, scale = (1, 10) if quick else (3, 1)
    with Report("Growth") as report:
        sensors(report, repeats, 1000 // scale)
        keys(report, repeats, 10_000 // scale)
        new_keys(report, repeats, 10_000 // scale)
        records(report, repeats, 2_000_000 // scale)
        memory(report, 100_000 // scale)


if __name__ == "__main__":
    main()
    finish()
