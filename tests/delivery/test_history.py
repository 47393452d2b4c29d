"""Who is paged while a stream catches up, on a clock that the test sets."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from detector.delivery.pace import WINDOW_SECONDS
from detector.delivery.triage import Triage
from detector.monitor.server import serve
from detector.records import Output
from detector.state.outbox import Outbox
from tests.support.command import wait_for
from tests.support.receivers import SavingFeed, dispatching, live, timed
from tests.support.servers import samples
from tests.support.watched import Pumps

START, HOUR, DAY = 2e9, 3600, 86_400


class Run:
    def __init__(self, outbox=None, opened=()):
        self.now, self.outbox = START, outbox or Outbox()
        self.people, self.programs = self.outbox.queue("people"), self.outbox.queue("programs")
        self.triage = Triage([self.people], [self.programs], opened, HOUR, self.now)

    def read(self, first, last, *events):
        rows = SimpleNamespace(time=(np.array([first, last]) * 1e9).astype(np.int64))
        self.triage.take(Output(list(events), rows), self.now)

    def wait(self, unread=False):
        self.now += WINDOW_SECONDS
        self.triage.look(self.now, unread)

    def paged(self):
        return [(letter.incident, letter.status) for letter in self.people.waiting()]


def test_only_what_is_open_or_ended_lately_pages_and_programs_get_everything():
    run, then = Run(), START - 9 * DAY
    run.read(then, then + DAY, *(live(name, time=then) for name in ("ended", "open", "lately")))
    for day in range(1, 8):
        run.wait()
        run.read(then + day * DAY, then + (day + 1) * DAY)
    run.read(then, then + 8 * DAY, live("ended", "resolved", then + 8 * DAY), live("open", "adopted", then + 8 * DAY))
    assert run.paged() == []
    run.read(then + 8 * DAY, run.now, live("lately", "resolved", run.now - 60))
    assert run.paged() == [("lately", "firing"), ("lately", "resolved")]
    run.wait()
    assert run.paged()[2:] == [("open", "firing"), ("open", "adopted")]
    assert (run.triage.paging, len(run.programs)) == ({"open"}, 6)


def test_a_pause_is_no_catching_up_while_the_source_holds_more():
    run, then = Run(), START - DAY
    run.read(then - HOUR, then, live("a", time=then))
    for _ in range(5):
        run.wait(unread=True)
    assert run.paged() == []
    run.wait()
    assert run.paged() == [("a", "firing")]


def test_a_live_stream_in_the_wrong_time_zone_pages_at_once_for_the_briefest_incident():
    run = Run()
    for _ in range(2):
        run.read(run.now - 8 * HOUR, run.now - 8 * HOUR + WINDOW_SECONDS)
        run.wait()
    then = run.now - 8 * HOUR
    run.read(then, then, live("a", time=then), live("a", "resolved", then))
    assert run.paged() == [("a", "firing"), ("a", "resolved")]


@pytest.mark.parametrize("period", [7, 60, 3600])
def test_a_slow_live_stream_with_a_wrong_clock_pages_within_seconds(period):
    run, then = Run(), START - 400 * DAY
    run.read(then, then, live("a", time=then))
    for window in range(1, 4):
        run.wait()
        if (elapsed := window * WINDOW_SECONDS) % period < WINDOW_SECONDS:
            run.read(*[then + elapsed // period * period] * 2)
    assert run.paged() == [("a", "firing")]


def test_after_a_restart_people_hear_the_end_of_what_they_know_and_the_start_of_what_they_do_not():
    earlier, then = Run(), START - DAY
    earlier.read(START, START, live("known"), live("still"), live("ended unseen"))
    earlier.people.keep(earlier.people.waiting(), START)
    opened = [live(name, "adopted", then) for name in ("known", "still", "unknown", "withheld")]
    run = Run(earlier.outbox, opened)
    run.read(then, then, live("known", "resolved", then), live("unknown", "resolved", then))
    run.wait()
    assert run.paged() == [("known", "resolved"), ("withheld", "firing"), ("ended unseen", "resolved")]


def test_prometheus_is_shown_an_old_incident_only_if_it_is_open_at_the_end():
    pumps, then = Pumps(), time.time() - DAY
    records = pumps.healthy("a") + pumps.faulty("a") + pumps.healthy("a") + pumps.faulty("a")
    with serve(":0") as monitor, dispatching(SavingFeed(), monitor) as run:
        events = run.send(timed(records, then))
        assert [event.status for event in events] == ["firing", "resolved", "firing"]
        assert samples(monitor.url, "detector_incident_firing") == []
        run.end()
        assert [(labels["id"], value) for labels, value in samples(monitor.url, "detector_incident_firing")] == [
            (events[2].id, 1)
        ]


def test_a_topic_that_has_caught_up_pages_while_another_is_behind(monkeypatch):
    monkeypatch.setattr("detector.delivery.pace.WINDOW_SECONDS", 0.001)
    feed = SavingFeed()
    feed.stream.source, feed.stream.partition = "pumps", 0
    feed.lag = lambda: {("pumps", 0): 0, ("fans", 0): 1000}
    with dispatching(feed):
        (dispatcher,) = feed.sinks
        dispatcher.write(Output([live("a", time=time.time() - DAY)], source="pumps", partition=0))
        assert not dispatcher.paging()
        wait_for(lambda: dispatcher.checkpoint(final=False) or dispatcher.paging() == {"a"})


def test_an_outage_that_began_long_ago_pages_although_the_stream_cannot_catch_up():
    run = Run(opened=[live("a", time=START - DAY, kind="outage", key=None)])
    run.wait(unread=True)
    assert (run.triage.paging, run.paged()) == ({"a"}, [("a", "firing")])
