"""How far local time is ahead of UTC, for the hour and the weekday."""

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from detector.model.rows import Ints

QUARTER = 900
"""Clocks change on a multiple of this many seconds."""


@lru_cache(maxsize=4096)
def _ahead(zone: str, quarter: int) -> int:
    offset = datetime.fromtimestamp(quarter * QUARTER, ZoneInfo(zone)).utcoffset()
    return int(offset.total_seconds()) if offset else 0


def seconds_ahead(times: Ints | None, zone: str | None) -> Ints:
    """One for each time, or one for all."""
    if times is None or zone is None:
        return np.zeros(1, np.int64)
    quarters, places = np.unique(times // (QUARTER * 10**9), return_inverse=True)
    return np.array([_ahead(zone, quarter) for quarter in quarters.tolist()], np.int64)[places]
