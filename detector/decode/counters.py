"""Turns sensors that only count up into rates."""

import math

import msgspec

from detector.decode.keyed import Entry, Keyed
from detector.decode.names import Patterns
from detector.decode.pace import is_leap, next_pace
from detector.decode.record import BadRecord
from detector.decode.times import SECOND
from detector.model.rows import NO_TIME, Rows


class Counts(Entry):
    last: dict[str, tuple[int, float]] = msgspec.field(default_factory=dict)
    """Time and value by counter."""
    pace: dict[str, int] = msgspec.field(default_factory=dict)


def to_rates(rows: Rows, counters: Patterns, keyed: Keyed[Counts], max_sensors: int) -> None:
    """Replace each counter's values by its rise per second, or per record where there is no time.

    There is no rate at a counter's first value, when it has been reset, when time has not moved on, or when it
    has leapt: either clock may be wrong, and the rate with it.
    """
    assert rows.time is not None
    places = [_places(sensors, counters.among(sensors)) for sensors in rows.layouts]
    values = rows.values.tolist()
    for key, time, layout, start in zip(
        rows.keys or [""] * len(rows), rows.time.tolist(), rows.layout.tolist(), rows.start.tolist(), strict=True
    ):
        if not places[layout]:
            continue
        try:
            counts = keyed.use(key, time)[0]
        except BadRecord:  # the model has the same limit on keys, and refuses the row
            counts = Counts()
        for at, name in places[layout]:
            if math.isfinite(count := values[start + at]) and (name in counts.last or len(counts.last) < max_sensors):
                values[start + at] = _rate(counts, name, time, count)
            else:
                values[start + at] = math.nan
    rows.values[:] = values


def _places(sensors: tuple[str, ...], counters: Patterns) -> list[tuple[int, str]]:
    return [(at, name) for at, name in enumerate(sensors) if name in counters]


def _rate(counts: Counts, name: str, time: int, count: float) -> float:
    then, before = counts.last.get(name, (NO_TIME, math.inf))
    if time != then or time == NO_TIME:
        counts.last[name] = (time, count)
    if time == then == NO_TIME:
        return count - before if count >= before else math.nan
    if NO_TIME in (time, then) or time <= then:
        return math.nan
    step, pace = time - then, counts.pace.get(name, 0)
    counts.pace[name] = next_pace(step, pace)
    return (count - before) / (step / SECOND) if count >= before and not is_leap(step, pace) else math.nan
