"""Places times with no zone in the hour that repeats in autumn, by the rule that files have."""

from copy import deepcopy
from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from detector.decode.times import SECOND, Recurring, period_of
from detector.decode.wall_clock import Passage, in_autumn
from detector.model.engine.zones import QUARTER
from detector.model.rows import NO_TIME, Ints


@lru_cache(1024)
def _period(zone: str, quarter: int) -> int | None:
    """The period of `Recurring` in this quarter of an hour since 1970, or None unless the clocks soon go back."""
    moment = datetime.fromtimestamp(quarter * QUARTER, ZoneInfo(zone))
    offset = round((moment.utcoffset() or timedelta()).total_seconds())
    return None if moment.fold else period_of(zone, (quarter * QUARTER + offset) * SECOND, offset * SECOND)


class Autumn:
    def __init__(self, passages: dict[str, Passage]) -> None:
        self.passages = passages

    def place(self, time: int, key: str, zone: str, learn: bool) -> int:
        """`time` is a local time's first occurrence. Gives its second, if the key's earlier times call for that."""
        if time == NO_TIME or (period := _period(zone, time // (QUARTER * SECOND))) is None:
            return time
        passage = self.passages.setdefault(key, Passage()) if learn else deepcopy(self.passages.get(key, Passage()))
        return in_autumn(Recurring(time, period), passage)

    def place_all(
        self, times: Ints, local: NDArray[np.bool_], keys: list[str] | None, zone: str, learn: bool, step: int = 1
    ) -> Ints:
        """Only the `local` rows had no zone. With a `step` of −1, the last row is the oldest."""
        quarters, placed = times // (QUARTER * SECOND), times.copy()
        local = local & (times != NO_TIME)
        near = [quarter for quarter in np.unique(quarters[local]).tolist() if _period(zone, quarter) is not None]
        for row in np.flatnonzero(local & np.isin(quarters, near))[::step].tolist():
            placed[row] = self.place(int(times[row]), keys[row] if keys else "", zone, learn)
        return placed
