"""The course of each open incident: its first sensor's readings and expected values, in bounded memory."""

import heapq
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from detector.model.engine.wording import seconds_of
from detector.model.results import Blame, Event, KeyStatus
from detector.monitor.report import looking_at, status_of
from detector.monitor.roll import severity

if TYPE_CHECKING:
    from detector.stream import Stream

MAX_TRAILS = 500
"""The worst incidents are followed. Any other is drawn from its first and its latest reading."""
MAX_POINTS = 120
REST = 100
"""After a sample the loop works for so many times as long as the sample took."""


class Point(NamedTuple):
    seconds: float
    """The event time, or if the records have none, the wall clock."""
    observed: float | None
    expected: float | None


class Trail(NamedTuple):
    """It is replaced and never changed, since other threads read it."""

    sensor: str
    points: tuple[Point, ...]
    records: int
    """The key's, at the last point."""

    def extended(self, point: Point, records: int) -> "Trail":
        """Of a full trail, the point that is closest to its neighbours goes, so the rest stay spread over its life."""
        points = [*self.points, point]
        if len(points) > MAX_POINTS:
            del points[min(range(1, MAX_POINTS), key=lambda at: points[at + 1].seconds - points[at - 1].seconds)]
        return Trail(self.sensor, tuple(points), records)


class Trails:
    def __init__(self) -> None:
        self._trails: dict[str, Trail] = {}
        self._due = 0.0
        self.has_news = False

    def follow(self, streams: Sequence["Stream"]) -> None:
        """Take a sample, if one is due. Only the loop calls it."""
        if not self.has_news or time.monotonic() < self._due:
            return
        began, opened = time.thread_time(), []
        for stream in streams:
            with looking_at(stream) as engine:
                opened += [(event, stream) for event in engine.incidents() if event.sensors]
        trails = {}
        for worst, stream in heapq.nsmallest(MAX_TRAILS, opened, key=lambda pair: severity(pair[0])):
            with looking_at(stream) as engine:
                key = status_of(engine, worst.key or "")
            for event in key.incidents if key else ():
                if key and event.id == worst.id and (trail := self.of(event, key)):
                    trails[event.id] = trail
        self._trails, self.has_news = trails, False
        self._due = time.monotonic() + REST * (time.thread_time() - began)

    def of(self, event: Event, key: KeyStatus) -> Trail | None:
        """From the firing to the key's latest record. It starts anew if another sensor comes to be blamed first."""
        if not event.latest:
            return None
        latest, trail = event.latest[0], self._trails.get(event.id)
        if trail is None or trail.sensor != latest.name:
            firsts = [_point(event.since, blame) for blame in event.first or () if blame.name == latest.name]
            trail = Trail(latest.name, tuple(firsts), -1)
        return trail if trail.records == key.records else trail.extended(_point(key.time, latest), key.records)


def _point(when: str | None, blame: Blame) -> Point:
    return Point(seconds_of(when) if when else time.time(), blame.observed, blame.expected)
