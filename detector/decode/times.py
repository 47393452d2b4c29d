"""A field's value as nanoseconds since 1970."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from detector.decode.record import BadRecord, shown
from detector.decode.values import number

SECOND = 10**9
DAY = 86_400 * SECOND
EPOCH = datetime(1970, 1, 1)
EARLIEST, LATEST = ((datetime(year, 1, 1) - EPOCH).days * DAY for year in (1900, 2190))
"""Close enough together that the difference of any two times fits in 64 bits."""
UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
UNIT_BELOW = {"s": 10**11, "ms": 10**14, "us": 10**17}
"""A number below the bound has that unit. In the next unit the bound is 1973, so no recent time is in doubt."""
EXCEL_EPOCH = 25_569
"""A spreadsheet's day number for 1 January 1970."""
LONGEST_TIME = 80

CLOCK = re.compile(
    r"(?:(?P<date>.*?)[T ,_]+)??(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d|60)(?:[.,](?P<part>\d+))?)?"
    r" ?(?P<half>[AP]M)? ?(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?"
    r"(?(sign)(?: UTC|\[[\w/+-]+\])?)",
    re.ASCII | re.IGNORECASE,
)
COMPACT = re.compile(r"((?:19|20)\d\d)([01]\d)([0-3]\d)[T _]?(\d\d)(\d\d)(\d\d)(\D.*)?", re.ASCII)
YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d\d|\b\d\b)\2(\d\d|\b\d)", re.ASCII)
YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)", re.ASCII)
NAMED_MONTH = re.compile(
    r"(?:[a-z]+day,? |(?:mon|tue|wed|thu|fri|sat|sun),? )?"
    r"(?:(\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?([a-z]{3,9})\.?|([a-z]{3,9})\.?[- ](\d\d?)(?:st|nd|rd|th)?\b),?[-/ ]?"
    r"(\d{4}|\d\d)",
    re.ASCII,
)
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905


class OrderUnknown(BadRecord):
    """The date needs an order of day and month. `evident` is the order that the date itself shows, if any."""

    def __init__(self, spelled: str, evident: str | None) -> None:
        reason = f"the date {shown(spelled)} may have its day or its month first: set --date-order to dmy or mdy"
        super().__init__("ambiguous", reason)
        self.evident = evident


@dataclass(frozen=True)
class Calendar:
    """How to read a time, where the value itself does not tell.

    >>> Calendar(order="mdy").read("1/2/1970 1:00 AM") // SECOND
    90000
    """

    order: str | None = None
    unit: str | None = None
    zone: str | None = None

    def read(self, value: object) -> int:
        """The time that the value spells. Raises BadRecord."""
        try:
            moment = self._spelled(value.strip()) if isinstance(value, str) else self._counted(value)
        except (ValueError, OverflowError):
            reason = "the time is empty" if value in (None, "") else f"{shown(value)} cannot be read as a time"
            raise BadRecord("time", reason) from None
        if not EARLIEST <= moment < LATEST:
            raise BadRecord("time", f"the time {shown(value)} is not between the years 1900 and 2190")
        return moment

    def _counted(self, count: object) -> int:
        if isinstance(count, bool) or not isinstance(count, int | float):
            raise ValueError
        if self.unit == "excel":
            return self._from_local(round((count - EXCEL_EPOCH) * 86_400_000) * UNITS["ms"])
        if self.unit is None and count >= 10**13 and COMPACT.fullmatch(str(count)):
            return self._spelled(str(count))
        scale = UNITS[self.unit or unit_of(count)]
        # A float has too few digits for the nanoseconds of a recent time.
        return count * scale if isinstance(count, int) else round(count * (scale / 1000)) * 1000

    def _spelled(self, spelled: str) -> int:
        if len(spelled) > LONGEST_TIME:
            raise ValueError
        if ":" not in spelled and self.unit is None and (compact := COMPACT.fullmatch(spelled)):
            spelled = compact.expand(r"\1-\2-\3T\4:\5:\6\7")
        if clock := CLOCK.fullmatch(spelled.replace("\u202f", " ").replace("\u00a0", " ")):
            return self._clocked(clock)
        if spelled.removeprefix("-").isdecimal():
            return self._counted(int(spelled))
        if (count := number(spelled, "," if "." not in spelled else ".")) == count and spelled[-1].isdigit():
            return self._counted(count)
        return self._from_local(_days(spelled, self.order) * DAY)

    def _clocked(self, clock: re.Match[str]) -> int:
        day, hour, minute, second, part, half, utc, sign, hours, minutes = clock.groups("")
        if int(hour) > (12 if half else 23):
            raise ValueError
        since_midnight = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
        seconds = since_midnight * 3600 + int(minute) * 60 + int(second or 0)
        moment = (_days(day, self.order) * DAY if day else 0) + seconds * SECOND + int(part[:9].ljust(9, "0"))
        if sign:
            return moment - int(sign + "1") * (int(hours) * 3600 + int(minutes or 0) * 60) * SECOND
        return moment if utc or not day else self._from_local(moment)

    def _from_local(self, moment: int) -> int:
        if self.zone is None:
            return moment
        shift = ZoneInfo(self.zone).utcoffset(EPOCH + timedelta(seconds=moment // SECOND))
        return moment - int(shift.total_seconds() if shift else 0) * SECOND


def unit_of(count: float) -> str:
    """The unit in which a number of this size is a plausible time since 1970."""
    return next((unit for unit, bound in UNIT_BELOW.items() if abs(count) < bound), "ns")


def is_time(cell: str) -> bool:
    """Whether the text spells a date or a time of day, in either order of day and month."""
    try:
        Calendar().read(cell)
    except BadRecord as error:
        return isinstance(error, OrderUnknown)
    return ":" in cell or (amount := number(cell, ".")) != amount


@lru_cache(1024)
def _days(spelled: str, order: str | None) -> int:
    if match := YEAR_FIRST.fullmatch(spelled):
        year, month, day = match[1], int(match[3]), int(match[4])
    elif match := YEAR_LAST.fullmatch(spelled):
        year, month, day = match[4], int(match[3]), int(match[1])
        if order is None and match[2] != "." and day != month:  # nobody writes the month first with dots
            if min(day, month) > 12:
                raise ValueError
            raise OrderUnknown(spelled, "dmy" if day > 12 else "mdy" if month > 12 else None)
        if order == "mdy":
            day, month = month, day
    elif match := NAMED_MONTH.fullmatch(spelled.lower()):
        named = [name.startswith(match[2] or match[3]) for name in MONTHS]
        year, month, day = match[5], named.index(True) + 1, int(match[1] or match[4])
    else:
        raise ValueError
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    return (date(century + int(year), month, day) - EPOCH.date()).days
