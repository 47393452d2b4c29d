"""`detector run` from a file to a file of all the scores, with default settings, against a plain script.

Our time is the whole process, start-up included. The script is timed on a twentieth of the lines, without its imports.
"""

import json
import tempfile
import time
from itertools import islice
from pathlib import Path
from shutil import rmtree

from benchmarks import files, harness
from benchmarks.harness import DETECTOR, Figure, Report, Usage

PLAIN_SHARE = 20
MANY_KEYS = 1000


def plain_script(source: Path, sink: Path, count: int) -> float:
    """Records a second of what a user of river would write. It is told the sensors' range, so it needs no scaler."""
    from river.anomaly import HalfSpaceTrees

    model = HalfSpaceTrees(limits={f"sensor{sensor}": (35, 65) for sensor in range(files.SENSORS)}, seed=0)
    before = time.perf_counter()
    with source.open() as lines, sink.open("w") as scores:
        for offset, line in enumerate(islice(lines, count)):
            record = json.loads(line)
            moment = record.pop("time")
            score = model.score_one(record)
            model.learn_one(record)
            scores.write(json.dumps({"offset": offset, "time": moment, "score": score, "alarm": score > 0.9}) + "\n")
    return count / (time.perf_counter() - before)


def run(source: Path, count: int, *flags: object) -> Usage:
    scores = source.with_name("scores")
    rmtree(source.with_name("state"), ignore_errors=True)
    usage = harness.run_process([*DETECTOR, "run", source, "--scores", scores, *flags])
    with scores.open("rb") as lines:
        if (written := sum(1 for _ in lines)) != count:
            raise RuntimeError(f"{count} records gave {written} scores")
    scores.unlink()
    return usage


def throughput(report: Report, folder: Path, count: int, repeats: int) -> None:
    lines, table = files.write(folder / "a.jsonl", count), files.write(folder / "a.csv", count)
    keyed, by_key = files.write(folder / "keyed.csv", count, MANY_KEYS), ("--key", "machine")
    contenders = {
        "json": lambda: count / run(lines, count).seconds,
        "csv": lambda: count / run(table, count).seconds,
        "keyed": lambda: count / run(keyed, count, *by_key).seconds,
        "saved": lambda: count / run(keyed, count, *by_key, "--state", folder / "state").seconds,
        "plain": lambda: plain_script(lines, folder / "plain", count // PLAIN_SHARE),
    }
    rates = harness.measure(contenders, repeats)
    report.compare("JSON Lines, records/s", rates["json"], "json and HalfSpaceTrees", rates["plain"], 15, 50)
    report.compare("CSV, records/s", rates["csv"], "JSON Lines", rates["json"], 1, 2)
    report.compare(f"CSV of {MANY_KEYS:,} keys, records/s", rates["keyed"], "one key", rates["csv"])
    report.compare("the same with --state", rates["saved"], "without", rates["keyed"])


def growth(report: Report, folder: Path, count: int) -> None:
    for form in ("jsonl", "csv"):
        short, long = (run(files.write(folder / f"a.{form}", size), size) for size in (count, 10 * count))
        work = f"ten times the records, {form}"
        report.compare(f"{work}, seconds", Figure([long.seconds]), "one time", Figure([short.seconds]))
        megabytes = [Figure([usage.peak_bytes / 1e6]) for usage in (long, short)]
        report.compare(f"{work}, peak MB", megabytes[0], "one time", megabytes[1])


def main() -> None:
    count, repeats = (20_000, 1) if harness.start(__doc__) else (1_000_000, 3)
    title = f"detector run: {count:,} records of {files.SENSORS} sensors, all scores written"
    with tempfile.TemporaryDirectory() as folder, Report(title) as report:
        throughput(report, Path(folder), count, repeats)
        growth(report, Path(folder), count)


if __name__ == "__main__":
    main()
    harness.finish()
