"""Places the times that a wall clock shows more than once, by the times that came before them.

A local time recurs in the hour when the clocks go back, and a time with no date recurs every day.
"""

import msgspec

from detector.decode.keyed import Entry, Keyed
from detector.decode.times import DAY, HOUR, SECOND, Recurring
from detector.model.rows import NO_TIME


class Passage(Entry):
    """A key's way through such times."""

    newest: int = NO_TIME
    series: dict[str, tuple[int, int]] = msgspec.field(default_factory=dict)
    """The latest time and the step that led to it: by sensor for narrow records, and otherwise under ""."""


class WallClock:
    def __init__(self, keyed: Keyed[Passage], lateness: float, max_sensors: int) -> None:
        self._keyed, self._lateness, self._max_sensors = keyed, round(lateness * SECOND), max_sensors

    def place(self, time: Recurring, key: str, series: str) -> int:
        """Raises BadRecord at the limit on keys."""
        passage = self._keyed.use(key, time.first)[0]
        if time.period != DAY:
            return in_autumn(time, passage, series, self._lateness, self._max_sensors)
        # A step back of over an hour is taken for midnight.
        moment = time.first + max(0, -((time.first + HOUR - passage.newest) // DAY)) * DAY
        passage.newest = max(passage.newest, moment)
        return moment


def in_autumn(time: Recurring, passage: Passage, series: str = "", lateness: int = 0, most_series: int = 1) -> int:
    """When the clocks go back, a series steps back by the period less its usual step. Half of that is proof."""
    latest, step = passage.series.get(series, (NO_TIME, 0))
    has_stepped_back = 2 * (latest - time.first) >= time.period - min(step, time.period)
    others_have = 2 * (passage.newest - lateness - time.first) > time.period
    moment = time.first + time.period * (has_stepped_back or others_have)
    if moment > latest and (series in passage.series or len(passage.series) < most_series):
        passage.series[series] = moment, 0 if latest == NO_TIME else moment - latest
    passage.newest = max(passage.newest, moment)
    return moment
