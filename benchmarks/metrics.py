"""What --metrics costs: the loop's extra time, and the size and time of a scrape at 100,000 keys."""

import json
from types import SimpleNamespace

from benchmarks import harness  # isort: split

import numpy as np
from prometheus_client import generate_latest

from detector.decode.settings import InputSettings
from detector.model.settings import ModelSettings
from detector.monitor.routes import Monitor
from detector.records import Messages
from detector.stream import Stream

SENSORS = 8
KEY_LENGTH = 200


def messages(keys: list[str], rows: np.ndarray, first: int, step: int = 1) -> Messages:
    """Each message's time is its offset, in milliseconds."""
    payloads = [json.dumps({f"s{n}": value for n, value in enumerate(row)}).encode() for row in rows.round(3).tolist()]
    offsets = first + step * np.arange(len(keys))
    return Messages(payloads, offsets, keys=[key.encode() for key in keys], times=10**18 + offsets * 10**6)


def loop_cost(report: harness.Report, size: int, repeats: int) -> None:
    stream, monitor = Stream(InputSettings(format="json"), ModelSettings()), Monitor()
    random = np.random.default_rng(0)
    stream.step(messages(["a"] * 1000, random.normal(size=(1000, SENSORS)), 0))
    firsts = iter(range(1000, 2**40, size))

    def share() -> float:
        batches = [messages(["a"] * size, random.normal(size=(size, SENSORS)), next(firsts)) for _ in range(repeats)]
        outputs: list = []
        scoring = harness.cpu_seconds(lambda: outputs.extend(map(stream.step, batches)))
        return 100 * harness.cpu_seconds(lambda: list(map(monitor.write, outputs))) / scoring

    report.note(f"counting, as % of decoding and scoring: batches of {size:,}", harness.measure({"": share})[""])


def scrape_cost(report: harness.Report, count: int) -> None:
    """Every key reports once. Then one key goes on for hours, which leaves all the others silent."""
    stream, monitor = Stream(InputSettings(format="json"), ModelSettings(no_data_after=3600)), Monitor()
    facts = {"ready": True, "committed_at": None, "aborts": 0, "excused_until": 0.0}
    monitor.watch(SimpleNamespace(streams=lambda: [stream], lag=dict, **facts))
    keys = [str(number).rjust(KEY_LENGTH, "k") for number in range(count)]
    for some, first, step in ((keys, 0, 1), (keys[:1] * 1000, count, 10_000)):
        monitor.write(stream.step(messages(some, np.ones((len(some), SENSORS)), first, step)))
        work = f"a scrape of {count:,} long keys, {len(stream.engine.incidents()):,} in an incident"
        times = harness.measure({"": lambda: 1000 * harness.cpu_seconds(lambda: generate_latest(monitor.registry))})
        report.note(f"{work}: ms", times[""])
        report.note(f"{work}: kB", harness.Figure([len(generate_latest(monitor.registry)) / 1000]), floor=1000)


def main() -> None:
    quick = harness.start(__doc__)
    with harness.Report("Metrics") as report:
        for size in (10, 10_000):
            loop_cost(report, size, max(1, (100 if quick else 20_000) // size))
        scrape_cost(report, 2_000 if quick else 100_000)


if __name__ == "__main__":
    main()
    harness.finish()
