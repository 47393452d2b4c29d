"""A benchmark's exit status says whether it met its floors."""

import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARK = """
from benchmarks.harness import Figure, Report, finish

for title, seconds in ("first", {seconds}), ("second", 1):
    with Report(title) as report:
        report.note("work", Figure([seconds]), floor=3, goal=0.5)
finish()
"""


@pytest.mark.parametrize(("seconds", "status"), [(2, 0), (4, 1)])
def test_a_missed_floor_fails_once_all_is_printed(seconds, status):
    command = [sys.executable, "-c", BENCHMARK.format(seconds=seconds)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, "second" in done.stdout) == (status, True), done.stderr
