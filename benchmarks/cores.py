"""`backtest --budget` and `fit --fleet` on all the cores against one, by the clock. Needs Linux's `taskset`."""

import os
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import files, harness
from benchmarks.harness import DETECTOR, Report

KEYS = 8


def seconds(*command: object) -> float:
    return harness.run_process(command).seconds


def main() -> None:
    count, repeats = (8000, 1) if harness.start(__doc__, one_core=False) else (80_000, 3)
    cores = os.sched_getaffinity(0)
    title = f"{count:,} records of {KEYS} keys, on {len(cores)} cores"
    with tempfile.TemporaryDirectory() as folder, Report(title) as report:
        history, faults = files.write(Path(folder, "a.csv"), count, KEYS), Path(folder, "faults.csv")
        faults.write_text("start,end,key\n2024-01-01T00:10:00Z,2024-01-01T00:10:05Z,pump-0\n")
        # So little evidence pages too often, and the search has to find more.
        budget = "backtest", "--budget", f"10/{count}records", "--set", "evidence=0.1"
        for work, flags in {
            "backtest --budget": budget,
            "the same with --faults": (*budget, "--faults", faults, "--baselines", "textbook,limits"),
            "fit --fleet": ("fit", "--fleet", "--state", Path(folder, "models")),
        }.items():
            command = *DETECTOR, *flags, history, "--key", "machine"
            pinned = "taskset", "-c", max(cores), *command
            times = harness.measure({"all": partial(seconds, *command), "one": partial(seconds, *pinned)}, repeats)
            report.compare(f"{work}, seconds", times["all"], "one core", times["one"])


if __name__ == "__main__":
    main()
    harness.finish()
