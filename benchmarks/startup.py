"""How long the command takes to do next to nothing, against importing numpy; and how long a first run compiles."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import files, harness
from benchmarks.harness import DETECTOR, Figure, Report

FIRST_RUN_SECONDS = 30


def seconds(command: list[object]) -> float:
    return harness.run_process(command).seconds


def main() -> None:
    quick = harness.start(__doc__)
    with tempfile.TemporaryDirectory() as folder, Report("Start-up, in seconds") as report:
        small_run = [*DETECTOR, "run", files.write(Path(folder, "a.csv"), 1000), "--scores", "-"]
        commands = {"numpy": [sys.executable, "-c", "import numpy"], "help": [*DETECTOR, "--help"], "run": small_run}
        times = harness.measure({name: partial(seconds, line) for name, line in commands.items()}, 3 if quick else 15)
        report.compare("--help", times["help"], "import numpy", times["numpy"], 3, 1.5, lower_is_better=True)
        report.compare("a 1,000-row file", times["run"], "import numpy", times["numpy"], 15, 8, lower_is_better=True)
        if not quick:
            first = harness.run_process(small_run, env={"NUMBA_CACHE_DIR": str(Path(folder, "empty"))})
            report.note("the same, with nothing compiled yet", Figure([first.seconds]), FIRST_RUN_SECONDS)


if __name__ == "__main__":
    main()
    harness.finish()
