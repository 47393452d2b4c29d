"""One rule for time: records from the past and the future, clocks that are set back, gaps, and timed holds."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detector.decode.settings import InputSettings
from detector.model.actions import Absence, Command, Silence
from detector.model.results import RowState
from detector.model.settings import ModelSettings
from detector.records import Messages
from detector.stream import Stream
from tests.support.engine import FLOW, SD, SECOND, engine, healthy, rows
from tests.support.scene import restored

NOW, DAY = 1_700_000_040, 86_400
ordered = pytest.mark.parametrize("profile", ["sensors", "textbook"])


def minutes(count, first=0):
    return NOW + 60 * (first + np.arange(count))


def told(events):
    return [(event.reason or event.status, event.kind, event.key) for event in events]


def pages(events):
    return [(event.kind, event.key) for event in events if event.status == "firing"]


def send(detector, table, seconds, keys=None, first=0):
    """Whole, and again in pieces that are saved and restored, which must make no difference."""
    copy, events, states = restored(detector), [], []
    verdicts = detector.process(rows(table, first, seconds=seconds, keys=keys))
    for part in np.array_split(np.arange(len(table)), min(3, len(table))):
        batch = rows(table[part], first + part[0], seconds=seconds[part], keys=keys and [keys[i] for i in part])
        piece, copy = copy.process(batch), restored(copy)
        events, states = events + piece.events, [*states, *piece.state]
    assert events == verdicts.events
    assert_array_equal(states, verdicts.state)
    return verdicts


def fleet(detector, first=0, **seconds):
    """Each key's records, in the order of their times."""
    times, keys = zip(*sorted((second, key) for key, own in seconds.items() for second in own), strict=True)
    return send(detector, healthy(len(times)), np.array(times), list(keys), first)


@ordered
@pytest.mark.parametrize(("start", "end"), [(0, 1500), (500, 1500), (1100, 1200), (1490, 1500), (1499, 1500)])
def test_records_that_come_again_page_nobody_and_change_no_later_score(profile, start, end):
    table, seconds = healthy(2000), minutes(2000)
    table[1100:1200, FLOW] += 20 * SD[FLOW]
    order = np.r_[:1500, start:end, 1500:2000]
    again, once = send(engine(profile=profile), table[order], seconds[order]), engine(profile=profile)
    expected = once.process(rows(table, seconds=seconds))
    assert told(again.events) == told(expected.events)
    assert {refusal.cause for refusal in again.refusals} <= {"late"}
    if start < 1499:  # alone, a record of the latest time may be a new one
        assert len(again.refusals) == end - start
        assert_array_equal(again.score[-500:], expected.score[-500:])


@pytest.mark.parametrize(
    ("order", "late"),
    [(np.r_[:1002, 900:1100], np.r_[1002:1104]), (np.r_[:1001, 999, 1001:1100], np.r_[1001:1003]),
     (np.r_[:1001, 5, 1001, 6, 1002:1100], np.r_[1001, 1003])],
    ids=["exports that part within a time", "a stray record", "a back-fill among live records"],
)  # fmt: skip
def test_with_a_coarse_clock_no_more_records_of_the_latest_time_are_late_than_may_have_come_again(order, late):
    verdicts = send(engine(), healthy(1100)[order], (NOW + np.arange(1100) // 5)[order])
    assert_array_equal(np.flatnonzero(verdicts.state == RowState.REJECTED), late)


@ordered
@pytest.mark.parametrize(("length", "delay"), [(5, 400), (300, 20), (300, 90), (300, 550), (150, 150)])
def test_a_back_fill_pages_nobody_and_costs_no_live_record(profile, length, delay):
    table, end = healthy(3000), 1500 + length
    table[1500:end, FLOW] += 20 * SD[FLOW]
    order = np.r_[:1500, end : end + delay, 1500:end, end + delay : 3000]
    verdicts = send(engine(profile=profile, no_data_after=0), table[order], minutes(3000)[order])
    assert (verdicts.state[order >= end] == RowState.SCORED).all()
    assert verdicts.events == []


@ordered
@pytest.mark.parametrize("count", [1, 3, 60, 300])
@pytest.mark.parametrize("error", [3600, 2 * DAY, 3650 * DAY, -3600, -2 * DAY, -NOW])
def test_a_clock_that_is_wrong_for_a_while_costs_only_those_records(profile, count, error):
    table, seconds, end = healthy(2000), minutes(2000), 1000 + count
    seconds[1000:end] += error
    table[end + 20 : end + 60, FLOW] -= 20 * SD[FLOW]
    detector = engine(profile=profile)
    verdicts = send(detector, table, seconds)
    assert (verdicts.state[end:] == RowState.SCORED).all()
    assert [page for page in pages(verdicts.events) if page[0] != "no_data"] == [("anomaly", "")]
    assert len(pages(verdicts.events)) <= 2
    assert detector.incidents() == []


@ordered
@pytest.mark.parametrize("error", [-3600, -DAY / 4, -DAY, -30 * DAY, -NOW, 30 * DAY])
def test_a_clock_that_is_wrong_for_good_never_blinds_a_key_in_silence(profile, error):
    """Either it is judged again or `no_data` says that it is not. `Blindness` reports a whole stream of rejects."""
    table, seconds, detector = healthy(7000), minutes(3500).repeat(2), engine(profile=profile)
    seconds[6000::2] += int(error)
    table[6500::2, FLOW] -= 20 * SD[FLOW]
    send(detector, table, seconds, ["a", "b"] * 3500)
    assert [event.key for event in detector.incidents()] == ["a"]


@ordered
@pytest.mark.parametrize(("count", "error"), [(1, 3600), (8, DAY / 4), (80, 30 * DAY)])
def test_extra_records_from_the_future_cost_no_true_one(profile, count, error):
    seconds = np.r_[minutes(1000), minutes(count, 1000) + int(error), minutes(300, 1000)]
    assert send(engine(profile=profile), healthy(len(seconds)), seconds).refusals == []


def test_a_clock_that_was_set_back_is_followed_once_that_is_accepted():
    table, seconds, detector = healthy(1500), minutes(1500), engine()
    seconds[1000:] -= 30 * DAY
    table[1400:1450, FLOW] -= 20 * SD[FLOW]
    assert pages(send(detector, table[:1300], seconds[:1300]).events) == [("no_data", "")]
    assert told(detector.apply(Command(verb="accept", key=""))) == [("accepted", "no_data", "")]
    after = send(detector, table[1300:], seconds[1300:], first=1300)
    assert (after.refusals, pages(after.events)) == ([], [("anomaly", "")])


def test_records_with_no_order_in_time_are_never_late():
    verdicts = send(engine(profile="independent"), healthy(1000), np.random.default_rng(0).permutation(minutes(1000)))
    assert (verdicts.refusals, verdicts.events) == ([], [])


@pytest.mark.parametrize("profile", ["sensors", "textbook", "independent"])
@pytest.mark.parametrize(("gap", "fires"), [(5, False), (30, True), (4 * 1440, True)])
def test_a_gap_raises_no_data_as_it_would_have_live(profile, gap, fires):
    seconds = np.r_[minutes(800), minutes(300, 800 + gap)]
    events = send(engine(profile=profile), healthy(1100), seconds).events
    assert [(event.status, event.kind, event.offset) for event in events] == fires * [
        ("firing", "no_data", 799),
        ("resolved", "no_data", 800),
    ]


def test_each_of_several_gaps_pages():
    seconds = np.concatenate([minutes(200, 1000 * turn) for turn in range(4)])
    assert pages(send(engine(), healthy(800), seconds).events) == 3 * [("no_data", "")]


@pytest.mark.parametrize("count", [2, 3, 12])
@pytest.mark.parametrize("spread", [0, 7, 100])
def test_a_gap_that_a_fleet_shares_is_one_page(count, spread):
    """The keys come back `spread` seconds after one another."""
    own = {f"k{i}": np.r_[minutes(300) + i, minutes(300, 2300) + spread * i] for i in range(count)}
    last = min(seconds[-1] for seconds in own.values())
    detector = engine()
    events = fleet(detector, **{key: seconds[seconds <= last] for key, seconds in own.items()}).events
    late = ["k7", "k8", "k9", "k10", "k11"] if (count, spread) == (12, 100) else []  # each has a page of its own
    assert pages(events)[:1] == [("no_data", None)]
    assert sorted(pages(events)[1:]) == sorted(("no_data", key) for key in late)
    assert detector.incidents() == []


@pytest.mark.parametrize("others", ["b", "bc"])
def test_a_key_that_does_not_come_back_with_its_fleet_pages(others):
    detector, both = engine(), np.r_[minutes(300), minutes(300, 2300)]
    fleet(detector, a=minutes(300), **dict.fromkeys(others, both))
    assert told(detector.incidents()) == [("firing", "no_data", "a")]


def test_keys_whose_histories_come_one_after_another_each_have_their_gap():
    seconds = np.r_[minutes(300), minutes(300, 2300)]
    events = send(engine(), healthy(1200), np.tile(seconds, 2), ["a"] * 600 + ["b"] * 600).events
    assert pages(events) == [("no_data", "a"), ("no_data", "b")]


@pytest.mark.parametrize("keys", ["a", "abc"])
def test_the_gap_of_a_reader_that_was_away_is_excused_once(keys):
    detector = engine()
    fleet(detector, **dict.fromkeys(keys, minutes(300)))
    assert detector.apply(Absence()) == []
    assert fleet(detector, 1000, **dict.fromkeys(keys, minutes(300, 2000))).events == []
    assert len(pages(fleet(detector, 2000, **dict.fromkeys(keys, minutes(300, 5000))).events)) == 1


def test_a_key_that_does_not_come_back_with_the_reader_pages():
    detector = engine()
    fleet(detector, a=minutes(300), b=minutes(300))
    detector.apply(Absence())
    assert pages(fleet(detector, 1000, a=minutes(300, 2000)).events) == [("no_data", "b")]


def held(keys, start=None, until=400):
    """Key a is held until that minute. All have reported until minute 300."""
    detector = engine()
    fleet(detector, **dict.fromkeys(keys, minutes(300)))
    start, until = (minute and (NOW + 60 * minute) * SECOND for minute in (start, until))
    detector.apply(Command(verb="hold", key="a", start=start, until=until))
    return detector


def test_a_timed_hold_ends_though_no_record_comes_at_all():
    detector = held("a")
    assert detector.apply(Silence(90 * 60)) == []
    assert pages(detector.apply(Silence(120 * 60))) == [("no_data", "a")]
    assert detector.status()[0].state == "incident"


def test_a_timed_hold_ends_by_the_other_keys_records():
    detector = held("ab")
    assert fleet(detector, 600, b=minutes(95, 300)).events == []
    assert pages(fleet(detector, 700, b=minutes(30, 395)).events) == [("no_data", "a")]
    assert (detector.status("a")[0].state, detector.census().held) == ("incident", 0)


@pytest.mark.parametrize("keys", ["a", "ab"])
@pytest.mark.parametrize(("back", "fires"), [(350, False), (401, False), (405, False), (500, True)])
def test_a_machine_has_its_usual_time_to_come_back_after_its_hold(keys, back, fires):
    others = {"b": minutes(300, 300)} if "b" in keys else {}
    events = fleet(held(keys), 600, a=minutes(600 - back, back), **others).events
    assert pages(events) == fires * [("no_data", "a")]


@pytest.mark.parametrize("keys", ["a", "ab"])
def test_a_hold_that_has_yet_to_begin_excuses_no_silence(keys):
    others = {"b": minutes(300, 300)} if "b" in keys else {}
    events = fleet(held(keys, start=380, until=400), 600, a=minutes(200, 400), **others).events
    assert pages(events) == [("no_data", "a")]


@pytest.mark.parametrize("keys", ["a", "ab"])
def test_a_machine_has_its_usual_time_to_come_back_after_it_is_resumed(keys):
    detector, others = held(keys, until=None), {"b": minutes(100, 400)} if "b" in keys else {}
    if others:
        fleet(detector, 600, b=minutes(100, 300))
    detector.apply(Command(verb="resume", key="a"))
    assert fleet(detector, 700, a=minutes(97, 403), **others).events == []


def readings(keys, seconds, first):
    """Narrow records, whose latest rows a pivot holds back."""
    table = healthy(len(seconds))
    payloads = [
        json.dumps({"k": key, "time": int(second), "tag": tag, "value": value}).encode()
        for second, row in zip(seconds, table, strict=True)
        for key in keys
        for tag, value in zip("xy", row, strict=False)
    ]
    return Messages(payloads, first + np.arange(len(payloads)))


@pytest.mark.parametrize("keys", ["a", "abc"])
@pytest.mark.parametrize("lateness", [0, 1800])
@pytest.mark.parametrize(("outage", "count"), [(Silence(7200), 1), (Absence(), 0)])
def test_rows_that_a_pivot_held_back_do_not_make_an_outage_page_again(keys, lateness, outage, count):
    stream = Stream(InputSettings(key="k", pivot=("tag", "value"), lateness=lateness), ModelSettings())
    steps = readings(keys, minutes(200), 0), outage, readings(keys, minutes(200, 1000), 10_000)
    assert len(pages([event for step in steps for event in stream.step(step).events])) == count
    assert stream.incidents() == []
    assert len(pages(stream.step(readings(keys, minutes(200, 3000), 20_000)).events)) == 1


@pytest.mark.parametrize("lateness", [0, 1800])
def test_one_key_of_a_pivoted_fleet_pages_once_for_its_outage(lateness):
    stream = Stream(InputSettings(key="k", pivot=("tag", "value"), lateness=lateness), ModelSettings())
    steps = [readings(keys, minutes(200, 200 * turn), 10_000 * turn) for turn, keys in enumerate(["ab", "b", "ab"])]
    assert pages([event for step in steps for event in stream.step(step).events]) == [("no_data", "a")]
    assert stream.incidents() == []


def test_an_excuse_that_no_gap_follows_lapses():
    detector = engine()
    fleet(detector, a=minutes(300))
    detector.apply(Absence())
    assert len(pages(fleet(detector, 300, a=np.r_[minutes(20, 300), minutes(20, 2000)]).events)) == 1
