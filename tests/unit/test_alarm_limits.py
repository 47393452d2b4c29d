"""Limits: the user's own conditions, in the engine and from the command line."""

import itertools

import numpy as np
import pytest

from detector.errors import UsageError
from detector.model.actions import Command
from detector.model.settings import Limit, SensorRule
from detector.state import models
from tests.support.command import json_lines
from tests.support.engine import SECOND, engine, rows

NAMES = ("power", "wind")
STANDSTILL = Limit(name="standstill", when="power < 10 and wind > 5", duration=3)
GOOD, BAD, UNKNOWN = (500, 8), (2, 8), (np.nan, 8)


def watching(*limits, **settings):
    return engine(limits=limits or (STANDSTILL,), no_data_after=0, **settings)


def feed(model, table, first=0, **columns):
    batch = rows(table, first, NAMES, seconds=first + np.arange(len(table)), **columns)
    return [event for event in model.process(batch).events if event.kind == "limit"]


def steps(events):
    return [(event.reason or event.status, event.offset) for event in events]


def restarted(model, *limits):
    again = watching(*limits)
    models.restore(again, models.snapshot(model))
    return again


@pytest.mark.parametrize("off", [False, True])
def test_a_limit_pages_once_it_has_lasted_while_the_key_is_warming_or_off(off):
    table = [GOOD, BAD, BAD, GOOD, BAD, UNKNOWN, BAD, BAD, UNKNOWN, BAD, GOOD]
    fired, resolved = events = feed(watching(), table, off=np.full(len(table), off))
    assert steps(events) == [("firing", 7), ("recovered", 10)]
    assert fired.summary == "standstill: power < 10 and wind > 5 for 3 s (power is 2, wind is 8)"
    assert resolved.summary == "standstill is back within its limit (power is 500, wind is 8)"
    assert (resolved.id, resolved.since, resolved.limit) == (fired.id, fired.time, "standstill")


def test_a_sentinel_is_no_reading():
    model = watching(rules={"pow*": SensorRule(sentinels=(-9999,))})
    assert feed(model, [GOOD] + [(-9999, 8)] * 9) == []


def test_with_no_time_it_pages_at_once_and_says_so():
    model = watching()
    first, second = (model.process(rows([BAD, GOOD], names=NAMES)) for _ in range(2))
    assert steps(first.events) == [("firing", 0), ("recovered", 1)]
    assert first.events[0].id != second.events[0].id
    assert (first.notices, second.notices) == (
        ["the records have no time, so the limit 'standstill' does not wait"],
        [],
    )


def test_with_no_time_the_ids_are_the_same_in_any_batches_and_after_restarts():
    limits = STANDSTILL, Limit(name="calm", when="wind < 3")
    table, keys = np.array([GOOD, BAD, (500, 2)])[np.random.default_rng(0).choice(3, 60)], ["a", "b"] * 30
    whole, saved, pieces = watching(*limits).process(rows(table, names=NAMES, keys=keys)).events, {}, []
    for row in range(len(table)):
        models.restore(model := watching(*limits), saved)
        pieces += model.process(rows(table[row : row + 1], row, NAMES, keys=[keys[row]])).events
        saved = {name: entry for name, entry in (saved | models.snapshot(model, True)).items() if entry is not None}
    assert pieces == whole and len(whole) > 20


def reference(table, keys, wait):
    """The same, a row at a time."""
    starts, opened = {}, set()
    for row, ((power, wind), key) in enumerate(zip(table, keys, strict=True)):
        if power >= 10 or wind <= 5:
            starts.pop(key, None)
            if key in opened:
                opened.remove(key)
                yield "recovered", row
        elif power < 10 and wind > 5 and row - starts.setdefault(key, row) >= wait and key not in opened:
            opened.add(key)
            yield "firing", row


@pytest.mark.parametrize("wait", [0, 7])
def test_any_batches_and_restarts_give_the_events_of_a_plain_loop(wait):
    rng, limit = np.random.default_rng(wait), Limit(name="standstill", when=STANDSTILL.when, duration=wait)
    table = np.array([GOOD, BAD, UNKNOWN, (np.nan, 2)])[rng.choice(4, 900, p=[0.2, 0.6, 0.15, 0.05])]
    keys = rng.choice(["a", "b", "c"], len(table)).tolist()
    whole = feed(watching(limit), table, keys=keys)
    assert steps(whole) == list(reference(table, keys, wait)) and len(whole) > 50
    saved, pieces, cuts = {}, [], [0, *np.unique(rng.integers(1, 900, 150)).tolist(), 900]
    for first, stop in itertools.pairwise(cuts):
        models.restore(model := watching(limit), saved)
        pieces += feed(model, table[first:stop], first, keys=keys[first:stop])
        saved = {name: entry for name, entry in (saved | models.snapshot(model, True)).items() if entry is not None}
    assert pieces == whole


def test_its_events_fall_among_the_models_in_the_same_order_in_any_batches():
    rng = np.random.default_rng(0)
    table, keys = rng.normal([500, 8], [5, 0.1], (1500, 2)), ["a", "b", "c"] * 340 + ["a", "b"] * 240
    table[1000:1100, 0] -= 100
    table[1190::9, 1] = 8.4

    def events(size):
        model = engine(limits=(Limit(name="gust", when="wind > 8.15"),), warmup=100)
        cut = [slice(first, first + size) for first in range(0, len(table), size)]
        batches = [rows(table[at], at.start, NAMES, np.arange(len(table))[at], keys=keys[at]) for at in cut]
        return [event for batch in batches for event in model.process(batch).events]

    assert {"limit", "anomaly", "no_data"} <= {event.kind for event in events(1500)}
    assert events(1) == events(1500)


@pytest.mark.parametrize("sensor", [None, "power"])
def test_a_hold_suspends_it_and_the_wait_starts_again(sensor):
    model = watching()
    feed(model, [GOOD, BAD, BAD])
    model.apply(Command(verb="hold", key="", sensor=sensor, until=10 * SECOND))
    assert steps(feed(restarted(model), [BAD] * 20, 3)) == [("firing", 13)]
    model.apply(Command(verb="resume", key=""))
    assert steps(feed(model, [BAD] * 20, 3)) == [("firing", 6)]


@pytest.mark.parametrize("sensor", [None, "power"])
def test_the_holds_of_evicted_keys_do_not_pile_up(sensor):
    model = watching(evict_after=10)
    for turn in range(5):
        feed(model, [GOOD] * 20, 20 * turn, keys=[f"k{turn}"] * 20)
        model.apply(Command(verb="hold", key=f"k{turn}", sensor=sensor, until=(20 * turn + 25) * SECOND))
    assert list(model.limits.watches) == ["k4"]


@pytest.mark.parametrize("size", [1, 99])
def test_a_sensors_hold_ends_with_its_keys_eviction_as_it_does_for_the_model(size):
    model, events = watching(evict_after=10), []
    feed(model, [GOOD], keys=["a"])
    model.apply(Command(verb="hold", key="a", sensor="power"))
    keys, table = ["a"] * 9 + ["b"] * 30 + ["a"] * 9, [BAD] * 9 + [GOOD] * 30 + [BAD] * 9
    for at in range(0, len(keys), size):
        events += feed(model, table[at : at + size], 1 + at, keys=keys[at : at + size])
    assert steps(events) == [("firing", 43)]


@pytest.mark.parametrize("sensor", [None, "power"])
def test_a_command_for_another_key_leaves_the_hold_of_a_lagging_one_alone(sensor):
    model = watching()
    feed(model, [GOOD], keys=["lags"])
    model.apply(Command(verb="hold", key="lags", sensor=sensor, start=5 * SECOND, until=20 * SECOND))
    feed(model, [GOOD] * 5, 100, keys=["leads"] * 5)
    model.apply(Command(verb="resume", key="leads"))
    events = model.process(rows([BAD] * 6, names=NAMES, seconds=[4, *range(20, 25)], keys=["lags"] * 6)).events
    assert [event.time for event in events] == ["1970-01-01T00:00:23Z"]


@pytest.mark.parametrize("size", [1, 99])
@pytest.mark.parametrize(
    ("sensor", "start", "fires"), [(None, None, 23), ("power", None, 23), (None, 5, 23), ("power", 5, 23), ("x", 5, 20)]
)
def test_the_wait_starts_again_after_a_hold_with_no_record_in_it(sensor, start, fires, size):
    model, seconds, events = watching(), [2] * bool(start) + [20, 21, 22, 23, 24], []
    feed(model, [GOOD, BAD])
    model.apply(Command(verb="hold", key="", sensor=sensor, start=start and start * SECOND, until=10 * SECOND))
    for at in (seconds[first : first + size] for first in range(0, len(seconds), size)):
        model = restarted(model)
        events += model.process(rows([BAD] * len(at), names=NAMES, seconds=at)).events
    assert [event.time for event in events] == [f"1970-01-01T00:00:{fires}Z"]


@pytest.mark.parametrize("sensor", [None, "power"])
@pytest.mark.parametrize("span", [{"start": 50 * SECOND}, {"until": SECOND}])
def test_resuming_a_hold_that_is_over_or_has_yet_to_begin_leaves_the_wait_alone(sensor, span):
    model = watching()
    model.apply(Command(verb="hold", key="", sensor=sensor, **span))
    feed(model, [GOOD, BAD, BAD])
    model.apply(Command(verb="resume", key=""))
    assert steps(feed(model, [BAD] * 20, 3)) == [("firing", 4)]


@pytest.mark.parametrize("key", ["known", "new"])
def test_a_sensors_hold_goes_with_the_models_to_another_stream(key):
    model, seeded = watching(), watching()
    feed(model, [GOOD], keys=["known"])
    model.apply(Command(verb="hold", key=key, sensor="power", until=10 * SECOND))
    models.seed(seeded, models.snapshot(model), lambda key: True)
    assert steps(feed(seeded, [BAD] * 20, 3, keys=[key] * 20)) == [("firing", 13)]


@pytest.mark.parametrize(("verdict", "ends"), [("false", "false"), ("real", "recovered")])
def test_a_mark_reaches_an_open_limit_and_teaches_it_nothing(verdict, ends):
    model = watching()
    (fired,) = feed(model, [BAD] * 5)
    events = model.apply(Command(verb="mark", key="*", incident=fired.id, verdict=verdict, note="seen"))
    ended, again = events + feed(restarted(model), [BAD] * 5 + [GOOD] + [BAD] * 4, 5)
    assert (ended.id, ended.reason, ended.note, steps([again])) == (fired.id, ends, "seen", [("firing", 14)])


@pytest.mark.parametrize(("verb", "reason", "again"), [("accept", "accepted", 16), ("reset", "reset", 9)])
def test_an_operator_ends_it(verb, reason, again):
    model = watching()
    feed(model, [BAD] * 5 + [(3, 9)])
    (status,) = model.status()
    assert (status.state, [each.observed for each in status.incidents[0].latest]) == ("incident", [3, 9])
    assert [event.limit for event in model.incidents()] == ["standstill"]
    assert model.apply(Command(verb=verb, key="", sensor="other")) == []
    (event,) = model.apply(Command(verb=verb, key="*", note="curtailed"))
    assert (event.reason, event.offset, event.note, model.incidents()) == (reason, 5, "curtailed", [])
    assert steps(feed(restarted(model), [BAD] * 6 + [GOOD] + [BAD] * 4, 6))[0] == ("firing", again)


def test_the_incident_of_a_limit_that_is_gone_ends_at_the_next_row():
    model = watching()
    feed(model, [BAD] * 5)
    again = engine()
    models.restore(again, models.snapshot(model))
    assert steps(feed(again, [BAD], 5)) == [("superseded", 4)]
    assert not [name for name in models.snapshot(again) if name.startswith("limits")]


@pytest.mark.parametrize(
    ("limits", "complaint"),
    [
        ("[{name: a, when: powr < 10}]", "'powr' is no sensor; did you mean 'power'?"),
        ("[{name: a, when: state == running}]", "'running' is no sensor"),
        ("[{name: a, when: power}]", "a: when 'power': 'power' is no comparison"),
        ("[{name: a, when: power < 1, for: soon}]", "limits.for must be a duration"),
        ("[{when: power < 1}]", "limits needs name"),
        ("[{name: a, when: power < 1}, {name: a, when: power > 9}]", "two limits have the name 'a'"),
        ("""[{name: a, when: '__import__("os").getpid()'}]""", "a: when"),
    ],
)
def test_a_wrong_limit_is_refused(cli, tmp_path, limits, complaint):
    (tmp_path / "in.csv").write_text("time,power,state\n2024-01-01T00:00Z,5,running\n")
    result = cli("run", tmp_path / "in.csv", "--set", f"limits={limits}")
    assert result.exit_code == 2 and complaint in result.stderr


def test_a_wait_outlasts_a_run(cli, tmp_path):
    (config := tmp_path / "c.yaml").write_text("limits:\n  - {name: hot, when: oil > 90, for: 1h}\n")
    said = []
    for minutes in (0, 30), (50, 60, 70):
        lines = [f"2024-01-01T{minute // 60:02}:{minute % 60:02}Z,{95 + minute / 10}" for minute in minutes]
        (path := tmp_path / f"{minutes[0]}.csv").write_text("\n".join(["time,oil", *lines, ""]))
        said.append(json_lines(cli("run", path, "--config", config, "--state", tmp_path / "s").stdout))
    assert [[event["summary"] for event in events] for events in said] == [
        [],
        ["hot: oil > 90 for 60 min (oil is 101)"],
    ]
    assert "hot: oil > 90" in cli("status", "--state", tmp_path / "s").stdout


def test_the_command_line_says_why_an_ended_limit_takes_no_mark(cli, tmp_path):
    (tmp_path / "in.csv").write_text("time,oil\n2024-01-01T00:00Z,95\n2024-01-01T00:01Z,50\n")
    state, limits = ("--state", tmp_path / "s"), "limits=[{name: hot, when: oil > 90}]"
    fired, _ = json_lines(cli("run", tmp_path / "in.csv", "--set", limits, *state).stdout)
    result = cli("mark", fired["id"], "false", *state)
    assert result.exit_code == 2 and "A limit learns nothing from a mark" in result.stderr


def test_for_cannot_be_negative():
    with pytest.raises(UsageError, match="for must be"):
        Limit(name="a", when="x > 1", duration=-1)
