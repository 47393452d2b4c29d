"""Files are judged once under seeded accidents, and are not when any one of the guards is taken out."""

import re
from collections import Counter

import pytest

from detector.sinks.ahead import Ahead
from detector.sinks.output_file import OutputFile
from detector.sinks.saved_outputs import SavedOutputs
from detector.sources.resuming import InputMarks
from tests.simulation.files import Exports, once_and_whole

SEEDS = range(1000)
QUICK_SEEDS = [*SEEDS[:14], 16, 42, 49, 57, 69, 85, 147, 547, 557]
"""The later ones have each shown a fault. `make simulate` runs them all."""

GUARDS = {
    "lines ahead of the state are not repeated": (Ahead, "sift", lambda self, text: text, "more scores"),
    "rotated outputs are searched for such lines": (SavedOutputs, "_rotated", lambda self, path: [], "more scores"),
    "a slip's rejects are withdrawn": (SavedOutputs, "withdraw", lambda self: None, "more rejects"),
    "a rotated output is not the one to replace": (OutputFile, "_has_its_name", lambda self: True, "fewer rejects"),
    "a file is known by its records": (InputMarks, "_alike", lambda self, seen: [], "more scores"),
    "a half-written line waits": (InputMarks, "_hold_back_last_line", lambda *_: None, "more rejects"),
}
"""What takes each guard out, and how the outputs then differ from those of an undisturbed run."""


def test_each_record_is_judged_once_and_no_line_is_lost():
    done = sum((once_and_whole(seed).done for seed in QUICK_SEEDS), Counter())
    assert min(done.values()) >= 10 and len(done) == 13


def test_each_record_of_a_growing_file_that_needs_sorting_is_judged_once():
    sites = [once_and_whole(seed, Exports) for seed in (*SEEDS[:12], 936, 952)]
    assert len({site.order for site in sites}) == 4
    assert sum(not site.may_be_rejudged for site in sites) >= 3


@pytest.mark.parametrize("guard", GUARDS)
def test_the_simulation_fails_without(guard, monkeypatch):
    *stand_in, harm = GUARDS[guard]
    monkeypatch.setattr(*stand_in)
    with pytest.raises(AssertionError, match=r"^the \w+ differ: \d+ lines for \d+") as failure:
        list(map(once_and_whole, SEEDS[:100]))
    output, found, expected = re.findall(r"the (\w+) differ: (\d+) lines for (\d+)", str(failure.value))[0]
    assert found != expected
    assert f"{'more' if int(found) > int(expected) else 'fewer'} {output}" == harm
