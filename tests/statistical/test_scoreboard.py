"""The default profile on public data: the scoreboard's floors, and faults injected into a healthy pump."""

import shlex
import subprocess
import sys

import pytest

from benchmarks import injected
from tests.support.command import COMMAND


def test_every_floor_of_the_scoreboard_is_met(shared):
    command = [sys.executable, shared / "scoreboard.py", "--command", shlex.join(COMMAND)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.endswith("\n0 floors missed\n"), done.stdout + done.stderr


@pytest.fixture(scope="module")
def healthy(data):
    return injected.healthy_run(data / "skab/anomaly-free/anomaly-free.csv")


@pytest.mark.parametrize("during", [False, True], ids=["alone", "during another"])
@pytest.mark.parametrize("kind", [kind for kind, rise in injected.KINDS.items() if rise <= 1000])
def test_an_injected_fault_is_caught_blamed_and_pages_once(healthy, kind, during):
    outcome = injected.trial(healthy, kind, during)
    assert outcome.caught >= 0.9 and outcome.pages <= 1.1
    assert outcome.blamed >= 0.9 or (kind == "spike" and during)  # that record has two faults of one size
