"""What the status page is made of: names, commands, the roll call and the trails."""

import subprocess
import time
from fnmatch import fnmatchcase
from itertools import pairwise

import pytest

from detector.config import Config
from detector.model.results import Blame
from detector.model.settings import Limit
from detector.monitor import arrivals, chart, commands, page, roll, terminal, trails
from detector.monitor.arrivals import Arrivals
from detector.monitor.report import status_of
from detector.monitor.roll import Query, Roll
from detector.monitor.trails import Trails
from detector.sinks.terminal import event_line
from detector.text import printable, told_apart
from tests.support.servers import program
from tests.support.watched import HOSTILE_KEY, LiveFeed, Pumps, event, key_status, still_stream

AS_WRITTEN = ["ポンプ\u30001", "flow\u00a0rate", "a\u200bb", "می\u200cخواهم", "👩\u200d🔧"]


@pytest.mark.parametrize("name", AS_WRITTEN)
def test_a_name_is_shown_as_written(name):
    assert event_line(event("a", name, sensor=name)).count(name) == 2


@pytest.mark.parametrize("char", "\x00\x07\x1b\r\n\x7f\x85\x9b\u2028\u202e\u2066\ud800")
def test_what_a_terminal_would_obey_is_escaped(char):
    assert printable(char).isascii() and printable(char).isprintable()


def test_long_names_stay_apart_wherever_they_differ():
    for place in range(300):
        shown = told_apart(["x" * place + tag + "x" * (299 - place) for tag in "ab"], 60).values()
        assert len(set(shown)) == 2 and max(map(len, shown)) <= 60, place


@pytest.mark.parametrize(
    "key", [*AS_WRITTEN, HOSTILE_KEY, "", "*", "-x", "a[1]", "it's `id` $(id) !!", "\t1'\\", "a\0"]
)
def test_a_shell_hands_a_command_its_key_and_no_other(key):
    (_, line), *_ = commands.for_incident(event("a", key), ["--state", "/my models"])
    said = subprocess.run([program("bash"), "-c", f"printf '%s\\0' {line}"], capture_output=True, check=True).stdout
    words = [word for word in said.decode().split("\0")[:-1] if word != "--"]
    (pattern,) = set(words) - {"detector", "accept", "--state", "/my models"}
    assert [name for name in (key, "a1", "ab", "other") if fnmatchcase(name, pattern)] == [key]


def test_a_key_without_times_is_silent_by_the_wall_clock(monkeypatch):
    feed, pumps, now = LiveFeed(), Pumps(), time.time()
    feed.sinks = [heard := Arrivals()]
    feed.send(pumps.healthy("gone") + pumps.healthy("here"))
    monkeypatch.setattr(arrivals, "time", type("Clock", (), {"time": lambda: now + 400}))
    feed.send(pumps.healthy("here", 1))
    keys = Roll(heard).report(feed.streams(), Query()).keys
    assert [(key.key, key.states) for key in keys] == [("gone", ("silent",)), ("here", ("normal",))]
    assert keys[0].heard < keys[1].heard


@pytest.mark.parametrize("name", AS_WRITTEN)
def test_a_key_is_found_as_its_records_spell_it(name):
    feed = LiveFeed()
    feed.send(Pumps().healthy(name, 1) + Pumps().healthy("other", 1))
    for query in Query(key=name), Query(find=name):
        (found,) = Roll().report(feed.streams(), query).keys
        assert found.key != "other"


def test_keys_that_were_refused_are_not_remembered(monkeypatch):
    monkeypatch.setattr(arrivals, "SPARE_KEYS", 10)
    feed = LiveFeed()
    feed.sinks = [heard := Arrivals()]
    feed.send([record for number in range(20) for record in Pumps().healthy(str(number), 1)])
    heard.tidy([still_stream([key_status("3")])])
    assert list(heard.heard) == ["3"]


def test_a_costly_roll_call_is_used_again_but_hides_no_incident(monkeypatch):
    monkeypatch.setattr(roll, "CHEAP_SECONDS", -1)
    monkeypatch.setattr(roll, "REST", 1e12)
    feed, pumps, called = LiveFeed(), Pumps(), Roll()
    feed.send(pumps.healthy("a") + pumps.healthy("b"))
    called.report(feed.streams(), Query())
    feed.send(pumps.faulty("b") + pumps.healthy("c") + pumps.faulty("c") + pumps.healthy("d", 1))
    keys = called.report(feed.streams(), Query()).keys
    assert [(key.key, key.states) for key in keys] == [("b", ("incident",)), ("c", ("incident",)), ("a", ("normal",))]


def test_a_limit_is_listed_and_followed_even_after_its_key_is_evicted(monkeypatch):
    monkeypatch.setattr(trails, "REST", 0)
    feed, followed = LiveFeed(limits=(Limit(name="hot", when="heat > 90"),), evict_after=60), Trails()
    for second, heat in enumerate([91, 95, 99]):
        feed.send([{"machine": "oven", "time": f"2030-01-01T00:00:0{second}Z", "heat": heat}])
        followed.has_news = True
        followed.follow(feed.streams())
    (key,) = Roll().report(feed.streams(), Query()).keys
    assert [point.observed for point in followed.of(key.incidents[0], key).points][-3:] == [91, 95, 99]
    feed.send([{"machine": "fan", "time": f"2030-01-01T00:{minute:02}:00Z", "heat": 1} for minute in range(1, 30)])
    assert feed.stream.engine.keys("*") == ["fan"]
    assert [event.key for event in Roll().report(feed.streams(), Query()).incidents] == ["oven"]


def test_nothing_is_said_to_be_expected_of_a_sensor_that_is_past_a_limit(capsys):
    feed = LiveFeed(limits=(Limit(name="hot", when="heat > 90"),))
    feed.send([{"machine": "oven", "heat": heat} for heat in (91, 99)])
    report = Roll().report(feed.streams(), Query())
    terminal.show(report)
    assert "heat is now 99; id" in capsys.readouterr().out
    html = page.render(report, Query(), Trails(), Config())
    assert "</i>observed" in html and "</i>expected" not in html


def test_a_key_that_is_gone_is_not_sought_among_all_the_others(monkeypatch):
    feed = LiveFeed()
    feed.send(Pumps().healthy("pump", 1))
    monkeypatch.setattr(type(feed.stream.engine.table), "matching", lambda *_: pytest.fail("every key was searched"))
    assert status_of(feed.stream.engine, "gone") is None


def test_a_trail_spans_its_incident_in_bounded_memory_and_ends_with_it(monkeypatch):
    monkeypatch.setattr(trails, "REST", 0)
    followed, first = Trails(), [Blame("flow", 30.0, 33.0, 1.0)]

    def follow(*statuses):
        followed.has_news = True
        followed.follow([still_stream(statuses)])

    for second in range(1, 3600):
        latest = [Blame("flow", 30.0 - second, 33.0, 1.0)]
        incident = event("a", since="2020-03-09T10:00:00Z", first=first, latest=latest)
        when = f"2020-03-09T10:{second // 60:02}:{second % 60:02}Z"
        follow(key := key_status("pump-1", "incident", [incident], records=second, time=when))
    readings = [point.observed for point in followed.of(incident, key).points]
    assert (len(readings), readings[0], readings[-1]) == (trails.MAX_POINTS, 30, 30 - 3599)
    assert max(before - after for before, after in pairwise(readings)) < 3 * 3600 / trails.MAX_POINTS
    follow(key_status("pump-1"))
    assert len(followed.of(incident, key).points) == 2


def test_a_chart_takes_gaps_and_the_widest_range():
    points = [trails.Point(0, -1.7e308, 0), trails.Point(1, None, 0), trails.Point(4, 1.7e308, None)]
    drawn = chart.draw(trails.Trail("flow", tuple(points), 3))
    assert (drawn.observed, drawn.expected) == ("M0.0 100.0h0M100.0 0.0h0", "M0.0 50.0h0L25.0 50.0")
