"""The keys and times that users give beside their records."""

import math
from datetime import UTC, datetime, timedelta
from numbers import Integral, Real
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from detector.errors import UsageError
from detector.model.rows import NO_TIME, Ints

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LAST_SECOND = 9.2e9
"""Nanoseconds fit 64 bits until the year 2262. A count of milliseconds is far beyond it."""
TIME_KINDS = "Mfiu"
"""numpy's codes for times, floats and whole numbers."""


def read_key(key: Any) -> str:
    """A whole number is the same key as its digits, as in a file."""
    if isinstance(key, str | Integral):
        return str(key)
    raise UsageError(f"a key is text or a whole number, not {key!r}")


def read_keys(keys: Any, count: int) -> tuple[list[str], set[str]]:
    """A key for each row, and the distinct ones."""
    if isinstance(keys, str | Integral):
        return [str(keys)] * count, {str(keys)}
    if not isinstance(keys, list):
        keys = _one_a_row(np.asarray(keys), count, "keys").tolist()
    elif len(keys) != count:
        raise UsageError(f"there are {count} rows, but keys has {len(keys)}")
    try:
        distinct = set(keys)
    except TypeError:
        distinct = set(map(read_key, keys))
    if set(map(type, distinct)) <= {str}:
        return keys, distinct
    text = {key: read_key(key) for key in distinct}
    return list(map(text.__getitem__, keys)), set(text.values())


def own_time(given: Any) -> Any:
    """The times in the index of a pandas frame, or the time that names a row of one, if it has such."""
    if hasattr(given, "columns"):
        index = getattr(given, "index", None)
        return index if getattr(getattr(index, "dtype", None), "kind", None) == "M" else None
    return name if isinstance(name := getattr(given, "name", None), datetime) else None


def read_time(time: Any, zone: str | None = None) -> int:
    """Nanoseconds since 1970. A time with no zone is in `zone`, or else in UTC."""
    if isinstance(time, datetime):
        if time != time:  # pandas' NaT
            return NO_TIME
        zoned = time.replace(tzinfo=time.tzinfo or (ZoneInfo(zone) if zone else UTC))
        microseconds = (zoned - EPOCH) // timedelta(microseconds=1)
        _require_in_range(microseconds / 1e6, time)
        return 1000 * microseconds
    if isinstance(time, np.datetime64 | Real) and (one := np.array([time])).dtype.kind in TIME_KINDS:
        return int(read_times(one, 1, zone)[0])
    if time is None or type(time).__name__ == "NAType":
        return NO_TIME
    raise UsageError(f"a time is a datetime, a numpy time or seconds since 1970, not {time!r}")


def read_times(given: Any, count: int, zone: str | None = None) -> Ints:
    """A time for each row. Seconds are rounded to microseconds, which is all that a float holds of a date."""
    kind: Any = getattr(given, "dtype", None)
    if getattr(kind, "tz", None):  # pandas, which gives the time in UTC if asked
        given, zone = given.to_numpy(f"datetime64[{kind.unit}]"), None
    elif getattr(kind, "time_zone", None):  # polars, which always does
        zone = None
    times = _one_a_row(np.asarray(given), count, "time")
    if times.dtype.kind not in TIME_KINDS:
        items = times if times.dtype.kind == "m" else times.tolist()  # a list would have durations as plain numbers
        return np.fromiter((read_time(time, zone) for time in items), np.int64, count)
    known = times == times
    seconds = times[known].astype("datetime64[s]").astype(float) if times.dtype.kind == "M" else times[known]
    if len(seconds):
        furthest = np.abs(seconds).argmax()
        _require_in_range(float(seconds[furthest]), times[known][furthest])
    if times.dtype.kind == "M":
        nanoseconds = times.astype("datetime64[ns]").view(np.int64)
        return np.where(known, nanoseconds - _offsets(nanoseconds * known, zone), NO_TIME) if zone else nanoseconds
    return np.where(known, 1000 * np.rint(np.where(known, times, 0).astype(float) * 1e6).astype(np.int64), NO_TIME)


def is_local(time: Any) -> bool:
    """Whether a time was given with no zone."""
    return isinstance(time, np.datetime64) or (isinstance(time, datetime) and time.tzinfo is None)


def local_times(given: Any, count: int) -> NDArray[np.bool_]:
    """`is_local` for each row."""
    kind: Any = getattr(given, "dtype", None)
    if getattr(kind, "tz", None) or getattr(kind, "time_zone", None):
        return np.zeros(count, bool)
    times = np.asarray(given)
    return (
        np.fromiter(map(is_local, times), bool, count)
        if times.dtype == object
        else np.full(count, times.dtype.kind == "M")
    )


def _offsets(local: Ints, zone: str) -> Ints:
    """The zone's lead on UTC at each local time. Clocks change only on a quarter of an hour."""
    quarters, places = np.unique(local // (900 * 10**9), return_inverse=True)
    midnight = datetime(1970, 1, 1, tzinfo=ZoneInfo(zone))
    leads = [(midnight + timedelta(minutes=15 * quarter)).utcoffset() or timedelta() for quarter in quarters.tolist()]
    return np.array([round(lead.total_seconds()) * 10**9 for lead in leads], np.int64)[places]


def _require_in_range(seconds: float, time: Any) -> None:
    if not math.fabs(seconds) < LAST_SECOND:
        raise UsageError(f"the time {time} is not between the years 1678 and 2261; a number is seconds since 1970")


def _one_a_row(values: np.ndarray, count: int, name: str) -> np.ndarray:
    if values.shape != (count,):
        raise UsageError(f"there are {count} rows, but {name} has shape {values.shape}")
    return values
