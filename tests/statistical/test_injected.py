"""Faults injected into a real pump's healthy run."""

import pytest

from benchmarks import injected


@pytest.fixture(scope="module")
def healthy(data):
    return injected.Healthy(data / "skab/anomaly-free/anomaly-free.csv")


@pytest.mark.parametrize("during", [False, True], ids=["alone", "during another"])
@pytest.mark.parametrize("kind", injected.KINDS)
def test_an_injected_fault_is_caught_blamed_and_pages_once(healthy, kind, during):
    outcome = injected.trial(healthy, kind, during)
    assert outcome.caught >= 0.9 and outcome.pages <= 1.1
    # A spike during another fault shares its record with one as large. The slowest ramps span a real dip in the flow.
    assert outcome.blamed >= (0.4 if kind == "spike" and during else 0.75 if kind == "ramp over 3000" else 0.9)
