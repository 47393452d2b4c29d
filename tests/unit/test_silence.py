"""`no_data`, by event time and by the reader's clock, and the eviction of idle keys."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detector.model.actions import Command, Silence
from detector.state import models
from tests.support.engine import FLOW, SD, engine, healthy, rows


def send(detector, *spans, first=0):
    """Each span is a key and its records' times. They are sent in order of time, unless a span has a clock error."""
    sent = sorted((second, key, sum(error)) for key, seconds, *error in spans for second in seconds)
    seconds, keys = [second + error for second, _, error in sent], [key for _, key, _ in sent]
    return detector.process(rows(healthy(len(sent)), first, seconds=seconds, keys=keys))


def told(events):
    return [(event.reason or event.status, event.key) for event in events if event.kind == "no_data"]


def test_a_key_that_stops_while_others_go_on_fires_once_and_resolves():
    events = send(engine(), ("a", range(1000)), ("b", [*range(100), *range(800, 1000)])).events
    assert told(events) == [("firing", "b"), ("recovered", "b")]
    assert (events[0].offset, events[0].time, events[0].id) == (199, "1970-01-01T00:01:39Z", events[1].id)


def test_a_slow_key_is_judged_by_its_own_rate():
    fast = ("a", range(0, 40_000, 5))
    assert send(engine(), fast, ("b", range(0, 40_000, 600))).events == []
    assert told(send(engine(), fast, ("b", range(0, 20_000, 600))).events) == [("firing", "b")]


@pytest.mark.parametrize("error", [-86_400, 86_400])
def test_a_key_with_a_wrong_clock_silences_nobody(error):
    assert send(engine(), ("a", range(500)), ("b", range(500), error), ("c", range(500), error)).events == []


def test_one_wild_time_silences_nobody_and_blinds_nothing():
    events = send(engine(), ("a", range(900)), ("a", [200.5], 10**9), ("b", range(900)), ("c", range(600))).events
    assert told(events) == [("firing", "c")]


def test_a_pause_of_the_whole_stream_in_a_backlog_is_one_incident_and_no_keys_fault():
    seconds = [*range(100), *range(5000, 5100)]
    events = send(engine(), *[(key, seconds) for key in "abc"]).events
    assert [(event.status, event.key, event.offset) for event in events] == [
        ("firing", None, 299),
        ("resolved", None, 301),
    ]
    assert events[0].summary.startswith("No record from any of 3 keys")


def test_a_silent_stream_raises_one_event_with_no_key_and_changes_no_score():
    detector, undisturbed = engine(warmup=50), engine(warmup=50)
    for each in detector, undisturbed:
        send(each, ("a", range(100)), ("b", range(100)))
    assert detector.apply(Silence(29)) == []
    [fired] = detector.apply(Silence(31))
    assert (fired.kind, fired.key, fired.offset) == ("no_data", None, 199)
    assert detector.apply(Silence(1000)) == []
    after, expected = (
        send(each, ("a", range(900, 950)), ("b", range(900, 950)), first=200) for each in (detector, undisturbed)
    )
    assert [(event.id, event.reason) for event in after.events] == [(fired.id, "recovered")]
    assert_array_equal(after.score, expected.score)


def test_a_lone_key_is_named():
    detector = engine()
    send(detector, ("a", range(100)))
    assert told(detector.apply(Silence(60)) + detector.apply(Silence(120))) == [("firing", "a")]


@pytest.mark.parametrize(("after", "fires"), [(5, True), (0, False), (None, False)])
def test_a_fixed_limit_needs_no_rate(after, fires):
    detector = engine(no_data_after=after)
    detector.process(rows(healthy(3)))
    assert len(detector.apply(Silence(1e6))) == fires


def test_a_held_key_may_be_silent():
    detector = engine()
    send(detector, ("a", range(100)), ("b", range(100)))
    detector.apply(Command(verb="hold", key="b", until=500 * 10**9))
    assert send(detector, ("a", range(100, 450))).events == []
    assert told(send(detector, ("a", range(450, 600))).events) == [("firing", "b")]


@pytest.mark.parametrize("keys", ["a", "ab"])
def test_an_accepted_silence_does_not_page_again(keys):
    detector = engine()
    send(detector, *[(key, range(100)) for key in keys])
    detector.apply(Silence(60))
    assert [event.reason for event in detector.apply(Command(verb="accept", key="*"))] == ["accepted"]
    assert detector.apply(Silence(600)) + send(detector, *[(key, range(900, 950)) for key in keys]).events == []


def test_an_idle_key_is_evicted_from_memory_and_state_unless_it_has_an_incident():
    detector = engine(evict_after=300, no_data_after=0, max_keys=3)
    table = healthy(500)
    table[480:, FLOW] += 30 * SD[FLOW]
    detector.process(rows(table, seconds=range(500), keys=["faulty"] * 500))
    send(detector, ("a", range(500, 600)), ("idle", range(500, 600)))
    assert [refusal.cause for refusal in send(detector, ("new", [600])).refusals] == ["too_many_keys"]
    models.snapshot(detector)
    assert send(detector, ("a", range(600, 1000)), ("new", [990])).refusals == []
    assert detector.keys() == ["a", "faulty", "new"]
    assert models.snapshot(detector, changed_only=True)["key/idle"] is None


def test_many_keys_give_the_same_events_in_any_batches_and_across_restores():
    rng = np.random.default_rng(0)
    ends = rng.integers(20, 200, 600)
    sent = [(second, f"k{key}") for second in range(200) for key in range(600) if not 0 <= second - ends[key] < 100]
    table, (seconds, keys) = healthy(len(sent)), zip(*sent, strict=True)

    def events(size):
        detector, found = engine(evict_after=70), []
        for start in range(0, len(sent), size):
            span = slice(start, start + size)
            found += detector.process(rows(table[span], start, seconds=seconds[span], keys=keys[span])).events
            entries, detector = models.snapshot(detector), engine(evict_after=70)
            models.restore(detector, entries)
        return found

    whole = events(len(sent))
    assert {"firing", "evicted"} <= {step for step, _ in told(whole)}
    assert events(9973) == whole
