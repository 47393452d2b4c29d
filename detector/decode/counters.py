"""Turns sensors that only count up into rates."""

import math

import msgspec

from detector.decode.keyed import Entry, Keyed
from detector.decode.record import BadRecord
from detector.decode.roles import Patterns
from detector.decode.times import SECOND
from detector.model.rows import NO_TIME, Rows


class Counts(Entry):
    last: dict[str, tuple[int, float]] = msgspec.field(default_factory=dict)
    """Time and value by counter."""


def to_rates(rows: Rows, counters: Patterns, keyed: Keyed[Counts], max_sensors: int) -> None:
    """Replace each counter's values by its rise per second, or per record where there is no time.

    There is no rate at a counter's first value, when it has been reset, or when time has not moved on.
    """
    assert rows.time is not None
    places = [[(at, name) for at, name in enumerate(sensors) if name in counters] for sensors in rows.layouts]
    values = rows.values.tolist()
    for key, time, layout, start in zip(
        rows.keys or [""] * len(rows), rows.time.tolist(), rows.layout.tolist(), rows.start.tolist(), strict=True
    ):
        try:
            last = keyed.use(key, time)[0].last if places[layout] else {}
        except BadRecord:  # the model has the same limit on keys, and refuses the row
            last = {}
        for at, name in places[layout]:
            if math.isfinite(count := values[start + at]) and (name in last or len(last) < max_sensors):
                values[start + at] = _rate(last, name, time, count)
            else:
                values[start + at] = math.nan
    rows.values[:] = values


def _rate(last: dict[str, tuple[int, float]], name: str, time: int, count: float) -> float:
    then, before = last.get(name, (NO_TIME, math.inf))
    if time != then or time == NO_TIME:
        last[name] = (time, count)
    seconds = 1.0 if time == then == NO_TIME else 0.0 if NO_TIME in (time, then) else (time - then) / SECOND
    return (count - before) / seconds if seconds > 0 and count >= before else math.nan
