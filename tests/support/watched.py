"""Things for a monitor to watch: a live stream of pumps, and a still life whose figures no model change can move."""

import json
import threading
from types import MethodType, SimpleNamespace

import numpy as np

from detector.blindness import Blindness
from detector.decode.settings import InputSettings
from detector.model.results import Blame, Census, Event, Hold, KeyStatus
from detector.model.settings import ModelSettings
from detector.records import Messages
from detector.stream import Stream

WARMUP = 100
HOSTILE_KEY = '<script>document.title="key"</script>"\\\n\x1b[2J[bold]{0}'
HOSTILE_SENSOR = '<img src=x onerror="document.title=1"><script>document.title=2</script>'


class Pumps:
    """Seeded records in which one sensor can be put far from its normal level."""

    def __init__(self, sensor="flow"):
        self.sensor, self._random = sensor, np.random.default_rng(7)

    def records(self, key, count, fault=0.0):
        return [
            {"machine": key, "current": 5 + 0.1 * a, "pressure": 2 + 0.1 * b, self.sensor: 32 + 0.5 * c - fault}
            for a, b, c in self._random.normal(size=(count, 3)).round(3).tolist()
        ]

    def healthy(self, key, count=3 * WARMUP):
        return self.records(key, count)

    def faulty(self, key):
        return self.records(key, 40, fault=12)


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


class LiveFeed:
    """One real stream, stepped by the test."""

    ready, committed_at, aborts, excused_until = True, None, 0, 0.0

    def __init__(self, **settings):
        self.stream = Stream(InputSettings(format="json", key="machine"), ModelSettings(warmup=WARMUP, **settings))
        self.owned, self.sinks, self._offset = [self.stream], [], 0

    def streams(self):
        return self.owned

    def lag(self):
        return {}

    def send(self, records):
        offsets = self._offset + np.arange(len(records))
        self._offset += len(records)
        return self.step(Messages([json.dumps(record).encode() for record in records], offsets))

    def step(self, step):
        output = self.stream.step(step)
        for sink in self.sinks:
            sink.write(output)
        return output


def event(id, key="pump-1", status="firing", sensor="flow", kind="anomaly", **more):
    sensors = [Blame(sensor, 21.4, 32.1, 0.83)] if sensor else []
    facts = {"offset": 915, "time": "2020-03-09T10:30:02Z", "summary": f"{sensor} is 21.4, expected 32.1"}
    return Event(id=id, status=status, kind=kind, key=key, sensors=sensors, **facts | more)


def key_status(key, state="normal", incidents=(), **more):
    facts = {"records": 916, "learned": 400, "warmup": 400, "sensors": 8, "score": 0.5, "held_until": None}
    facts["time"] = "2020-03-09T10:30:02Z"
    return KeyStatus(key=key, state=state, incidents=list(incidents), **facts | more)


def hold(key, sensor=None, until=None, start=None, note=None):
    return Hold(key=key, sensor=sensor, begun=start is None, start=start, until=until, note=note)


def still_stream(statuses, keyless=(), partition=0):
    """Stands for a stream whose engine holds these keys. It can be asked for all of them, or for one."""
    states = [status.state for status in statuses]
    incidents = [*keyless, *(incident for status in statuses for incident in status.incidents)]
    by_name = {status.key: status for status in statuses}
    engine = SimpleNamespace(
        census=lambda: Census(len(states), states.count("warming"), states.count("held")),
        incidents=lambda: incidents,
        awaited_holds=list,
        table=by_name,
        keys=lambda pattern: list(by_name),
        status=lambda pattern, limit: statuses[:limit] if pattern == "*" else [by_name[pattern]],
    )
    stream = SimpleNamespace(
        engine=engine,
        incidents=engine.incidents,
        lock=threading.Lock(),
        blindness=Blindness(""),
        source="pumps",
        partition=partition,
    )
    stream.placed = MethodType(Stream.placed, stream)
    return stream


def still_feed(*streams):
    lag = {("pumps", stream.partition): 12 * stream.partition for stream in streams}
    facts = {"ready": True, "committed_at": 1.6e9, "aborts": 2, "excused_until": 0.0}
    return SimpleNamespace(streams=lambda: streams, lag=lambda: lag, **facts)
