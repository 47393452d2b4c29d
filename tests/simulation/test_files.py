"""Files are judged once under seeded accidents, and are not when any one of the guards is taken out."""

from collections import Counter

import pytest

from detector.sinks.ahead import Ahead
from detector.sinks.output_file import OutputFile
from detector.sinks.saved_outputs import SavedOutputs
from detector.sources.resuming import InputMarks
from tests.simulation.files import once_and_whole

SEEDS = range(1000)
QUICK_SEEDS = [*SEEDS[:14], 16, 42, 49, 57, 69, 85, 147, 547, 557]
"""The later ones have each shown a fault. `make simulate` runs them all."""

GUARDS = {
    "lines ahead of the state are not repeated": (Ahead, "sift", lambda self, text: text),
    "rotated outputs are searched for such lines": (SavedOutputs, "_rotated", lambda self, path: []),
    "a slip's rejects are withdrawn": (SavedOutputs, "withdraw", lambda self: None),
    "a rotated output is not the one to replace": (OutputFile, "_has_its_name", lambda self: True),
    "a file is known by its records": (InputMarks, "_alike", lambda self, seen: []),
    "a half-written line waits": (InputMarks, "_hold_back_last_line", lambda *_: None),
}


def test_each_record_is_judged_once_and_no_line_is_lost():
    done = sum((once_and_whole(seed).done for seed in QUICK_SEEDS), Counter())
    assert min(done.values()) >= 10 and len(done) == 13


@pytest.mark.parametrize("guard", GUARDS)
def test_the_simulation_fails_without(guard, monkeypatch):
    monkeypatch.setattr(*GUARDS[guard])
    with pytest.raises(AssertionError):
        list(map(once_and_whole, SEEDS[:100]))
