"""A field's value as nanoseconds since 1970."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import lru_cache

from detector.decode.record import BadRecord, shown
from detector.decode.values import loose_number, text
from detector.decode.zones import ABBREVIATIONS, AMBIGUOUS, rules_of

SECOND = 10**9
HOUR = 3600 * SECOND
DAY = 24 * HOUR
EPOCH = datetime(1970, 1, 1)
EARLIEST, LATEST = ((datetime(year, 1, 1) - EPOCH).days * DAY for year in (1900, 2190))
"""Close enough together that the difference of any two times fits in 64 bits."""
UNITS = {"h": HOUR, "min": 60 * SECOND, "s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
TICKS_AT_1970 = {"ticks": 621_355_968 * 10**9, "filetime": 116_444_736 * 10**9}
""".NET and Windows count steps of 100 ns, from the years 1 and 1601."""
RECENT = 10**18, 28 * 10**17
"""From 2001 to 2058: where a machine's times are expected."""
UNIT_BELOW = {"s": 10**11, "ms": 10**14, "us": 10**17}
"""A number below the bound has that unit. In the next unit the bound is 1973, so no recent time is in doubt."""
EXCEL_EPOCH = 25_569
"""A spreadsheet's day number for 1 January 1970."""
LAST_EXCEL_DAY = 73_051
"""The same for 1 January 2100."""
LONGEST_TIME = 80
UNIVERSAL = ("Z", "UTC", "GMT")
ZONE_NAMES = "|".join([*UNIVERSAL, *ABBREVIATIONS, *AMBIGUOUS])

NAMED_ZONE = re.compile(rf"(?<![A-Za-z])(?:{ZONE_NAMES})(?![A-Za-z]| ?[-+]\d)")
CLOCK = re.compile(
    r"(?:(?P<date>.*?)[T ,_]+)??(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d|60)"
    r"(?:(?:[.,]|:(?=\d{3}\b))(?P<part>\d+))?)? ?(?P<half>[AP]\.? ?M\.?)?"
    rf" ?(?P<zone>{ZONE_NAMES})?"
    r"(?:(?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?(?(sign)(?: [A-Z]{3,4}| \([\w ]+\)|\[[\w/+-]+\])?)",
    re.ASCII | re.IGNORECASE,
)
COMPACT = re.compile(r"((?:19|20)\d\d)([01]\d)([0-3]\d)[T _]?(\d\d)(\d\d)(\d\d)(\D.*)?", re.ASCII)
YEAR_FIRST = re.compile(r"(\d{4})([-/. ]?|\. )(\d\d|\b\d\b)\2(\d\d|\b\d)\.?", re.ASCII)
YEAR_LAST = re.compile(r"(\d\d?)([-/. ]|\. | / | - )(\d\d?)\2(\d{4}|\d\d)\.?", re.ASCII)
NAMED_MONTH = re.compile(
    r"(?:[a-z]+day,? |(?:mon|tue|wed|thu|fri|sat|sun),? )?"
    r"(?:(\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?([a-z]{3,9})\.?|([a-z]{3,9})\.?[- ](\d\d?)(?:st|nd|rd|th)?\b),?[-/ ]?"
    r"(\d{4}|\d\d)",
    re.ASCII,
)
YEAR_THEN_MONTH = re.compile(r"^(\d{4})[-/ ]([a-z]{3,9}[- ]\d\d?)$", re.ASCII)
NO_DAY = re.compile(r"^(?:(?:1899|1900|1904)([-/])\d\d\1\d\d|\d\d?([./])\d\d?\2(?:1899|1900|1904))[T ](?=\d\d?:)")
"""The date that a spreadsheet or database puts before a time of day which has none."""
RARER = [
    (re.compile(pattern, re.ASCII), usual)
    for pattern, usual in {
        r"^(\w{3} \w{3}) +(\d\d?) ([\d:.]{8,})( [A-Z]{1,4}| [-+]\d{4})? (\d{4})$": r"\1 \2 \5 \3\4",  # C's ctime
        r"^(\d\d/\w{3}/\d{4}):": r"\1 ",  # web servers' logs
        r",? (?:at|@|-) (?=\d\d?:\d\d)": " ",
        r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일] ?": r"\1-\2-\3 ",
        r"^(?:L?DTL?#)?(\d{4}-\d\d-\d\d)-(?=\d\d[:.])": r"\1 ",  # PLCs, and Db2
        r"(?<=\d[T _])(\d\d?)([-.])(\d\d)\2(\d\d)(?!\d)": r"\1:\3:\4",  # a clock with no colons
        r"^((?:19|20)\d{6})[T _](\d\d)(\d\d)(Z?)$": r"\1 \2:\3\4",
    }.items()
]
"""Rarer ways to write a time, each with its usual spelling."""
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905


class OrderUnknown(BadRecord):
    """The date needs an order of day and month. `evident` is the order that the date itself shows, if any."""

    def __init__(self, spelled: str, evident: str | None) -> None:
        reason = f"the date {shown(spelled)} may have its day or its month first: set --date-order to dmy or mdy"
        super().__init__("ambiguous", reason)
        self.evident = evident


class UnitUnknown(BadRecord):
    """The stream's first times are small numbers. `is_seconds` if this one is too small for a spreadsheet's day."""

    def __init__(self, count: float) -> None:
        reason = f"the time {count} may be a spreadsheet's day number or seconds: set --time-unit to excel or s"
        super().__init__("ambiguous", reason)
        self.is_seconds = count < EXCEL_EPOCH


class Recurring(BadRecord):
    """The time is `first`, or later by the `period`. That is 0 in the hour before the clocks go back."""

    def __init__(self, first: int, period: int) -> None:
        super().__init__("ambiguous", "the clock shows this time more than once")
        self.first, self.period = first, period


@dataclass(frozen=True)
class Calendar:
    """How to read a time, where the value itself does not tell.

    >>> Calendar(order="mdy").read("1/2/1970 1:00 AM") // SECOND
    90000
    """

    order: str | None = None
    unit: str | None = None
    zone: str | None = None
    format: str | None = None
    """As strptime takes it."""
    small_is_seconds: bool = True
    """If false, a number with no unit that is no greater than a spreadsheet's day raises UnitUnknown."""
    in_stream: bool = False
    """If true, a time that only those before it can place raises Recurring. Otherwise it is its first occurrence."""
    half: str | None = None
    """AM or PM, for a clock that could be followed by it."""

    def read(self, value: object) -> int:
        """The time that the value spells. Raises BadRecord."""
        if self.half:
            format = self.format and self.format + " %p" * ("%p" not in self.format)
            try:
                return replace(self, half=None, format=format).read(f"{text(value)} {self.half}")
            except BadRecord as error:
                if error.cause != "time":
                    raise
        try:
            if self.format:
                moment = self._formatted(text(value), self.format)
            else:
                moment = self._spelled(text(value)) if isinstance(value, str) else self._counted(value)
        except (ValueError, OverflowError):
            if isinstance(value, str) and not self.format and (usual := usual_spelling(text(value))) != text(value):
                with suppress(ValueError, OverflowError):
                    return self._in_range(self._spelled(usual), value)
            raise BadRecord("time", self._unreadable(value)) from None
        return self._in_range(moment, value)

    def _in_range(self, moment: int, value: object) -> int:
        if not EARLIEST <= moment < LATEST:
            raise BadRecord("time", f"the time {shown(value)} is not between the years 1900 and 2190")
        return moment

    def _unreadable(self, value: object) -> str:
        if value in (None, ""):
            return "the time is empty"
        if self.format:
            return f"the time {shown(value)} does not fit the format {shown(self.format)}"
        return f"{shown(value)} cannot be read as a time: if it is one, describe it with --time-format"

    def _formatted(self, spelled: str, format: str) -> int:
        if len(spelled) > LONGEST_TIME:
            raise ValueError
        zone = NAMED_ZONE.search(spelled)  # strptime knows only this machine's zones by name, and applies none
        parsed = _parsed(spelled, format.replace("%Z", zone[0]) if zone else format)
        moment = (parsed.replace(tzinfo=None) - EPOCH) // timedelta(microseconds=1) * UNITS["us"]
        offset = (parsed.utcoffset() or timedelta()) // timedelta(seconds=1) * SECOND
        if not re.search("%[YymbBdjcxaAwu]", format):
            return self._of_any_day(moment % DAY - offset)
        if parsed.tzinfo:
            return moment - offset
        return self._in_named_zone(moment, zone[0]) if zone else self._from_local(moment)

    def _counted(self, count: object) -> int:
        if isinstance(count, bool) or not isinstance(count, int | float):
            raise ValueError
        if self.unit == "excel":
            return self._from_local(_excel_milliseconds(count) * UNITS["ms"])
        for unit, origin in TICKS_AT_1970.items() if self.unit or 10**17 < count < 10**18 else ():
            moment = (int(count) - origin) * 100
            if self.unit == unit:
                return self._from_local(moment) if unit == "ticks" else moment
            if self.unit is None and RECENT[0] <= moment < RECENT[1]:
                reason = f"the time {count} may count steps of 100 ns, as Windows does: set --time-unit to {unit} or ns"
                raise BadRecord("ambiguous", reason)
        if self.unit is None and count >= 10**13 and COMPACT.fullmatch(str(count)):
            return self._spelled(str(count))
        if self.unit is None and count < LAST_EXCEL_DAY and not self.small_is_seconds:
            raise UnitUnknown(count)
        scale = UNITS[self.unit or unit_of(count)]
        # A float has too few digits for the nanoseconds of a recent time.
        return count * scale if isinstance(count, int) else round(count * (scale / 1000)) * 1000

    def _spelled(self, spelled: str) -> int:
        if len(spelled) > LONGEST_TIME:
            raise ValueError
        if ":" not in spelled and self.unit is None and (compact := COMPACT.fullmatch(spelled)):
            spelled = compact.expand(r"\1-\2-\3T\4:\5:\6\7")
        if clock := CLOCK.fullmatch(spelled):
            return self._clocked(clock)
        if spelled.removeprefix("-").isdecimal():
            return self._counted(int(spelled))
        if (count := loose_number(spelled, "." if "." in spelled else ",")) == count and spelled[-1].isdigit():
            return self._counted(count)
        return self._from_local(_days(spelled, self.order) * DAY)

    def _clocked(self, clock: re.Match[str]) -> int:
        day, hour, minute, second, part, half, zone, sign, hours, minutes = clock.groups("")
        if int(hour) > (12 if half else 24):  # loggers end a day at 24:00
            raise ValueError
        since_midnight = int(hour) % 12 + 12 * (half[0] in "Pp") if half else int(hour)
        seconds = since_midnight * 3600 + int(minute) * 60 + int(second or 0)
        moment = (_days(day, self.order) * DAY if day else 0) + seconds * SECOND + int(part[:9].ljust(9, "0"))
        if sign:
            moment -= int(sign + "1") * (int(hours) * 3600 + int(minutes or 0) * 60) * SECOND
            return moment if day else self._of_any_day(moment)
        if not day and zone.upper() in ("", *UNIVERSAL):
            return self._of_any_day(moment)
        if not day:
            raise ValueError
        return self._in_named_zone(moment, zone.upper()) if zone else self._from_local(moment)

    def _in_named_zone(self, moment: int, name: str) -> int:
        if name in UNIVERSAL:
            return moment
        if name in ABBREVIATIONS:
            return moment - offset_of(ABBREVIATIONS[name], moment)
        for fold in 0, 1:
            if self.zone and rules_of(self.zone).tzname(_naive(moment, fold)) == name:
                return moment - offset_of(self.zone, moment, fold)
        raise BadRecord("ambiguous", f"several time zones are called {name}: set --timezone to the one that is meant")

    def _of_any_day(self, moment: int) -> int:
        if self.in_stream:
            raise Recurring(moment, DAY)
        return moment

    def _from_local(self, moment: int) -> int:
        if self.zone is None:
            return moment
        offset = offset_of(self.zone, moment)
        if self.in_stream and (period := period_of(self.zone, moment, offset)) is not None:
            raise Recurring(moment - offset, period)
        return moment - offset


def period_of(zone: str, moment: int, offset: int) -> int | None:
    """The period of a local time with this offset, if it is `Recurring`."""
    if offset_of(zone, moment + HOUR, fold=1) < offset and EARLIEST < moment < LATEST - DAY:
        return offset - offset_of(zone, moment, fold=1)
    return None


def _parsed(spelled: str, format: str) -> datetime:
    """As strptime, except that AM and PM count beside %H too."""
    if "%p" in format and "%H" in format:
        with suppress(ValueError):
            return datetime.strptime(spelled, format.replace("%H", "%I"))
    return datetime.strptime(spelled, format)


def _naive(moment: int, fold: int) -> datetime:
    naive = EPOCH + timedelta(seconds=moment // SECOND)
    return naive.replace(fold=1) if fold else naive


def offset_of(zone: str, moment: int, fold: int = 0) -> int:
    """Of a local time from UTC. `fold` is 1 for its second occurrence."""
    offset = rules_of(zone).utcoffset(_naive(moment, fold))
    return int(offset.total_seconds()) * SECOND if offset else 0


def _excel_milliseconds(days: float) -> int:
    """A day number is often saved with five or six decimals, so a whole second within that rounding is taken."""
    exact = (days - EXCEL_EPOCH) * 86_400
    decimals = len(repr(days).partition(".")[2])
    return round(exact) * 1000 if abs(exact - round(exact)) <= 43_200 / 10**decimals else round(exact * 1000)


def usual_spelling(spelled: str) -> str:
    """
    >>> usual_spelling("Thu Mar 14 09:05:00 2024"), usual_spelling("2024-03-14_09-05-00")
    ('Thu Mar 14 2024 09:05:00', '2024-03-14_09:05:00')
    """
    for pattern, usual in RARER if len(spelled) <= LONGEST_TIME else ():
        spelled = pattern.sub(usual, spelled)
    return spelled.strip()


def unit_of(count: float) -> str:
    """The unit in which a number of this size is a plausible time since 1970."""
    return next((unit for unit, bound in UNIT_BELOW.items() if abs(count) < bound), "ns")


def is_time(cell: str) -> bool:
    """Whether the text spells a date or a time of day, in either order of day and month."""
    try:
        Calendar().read(cell)
    except BadRecord as error:
        return error.cause == "ambiguous"
    return ":" in cell or (amount := loose_number(cell)) != amount


def looks_like_time(value: object) -> bool:
    """Whether the value is a date, or a count of seconds (or thousandths, and so on) from 1970 to these years."""
    digits = str(value).partition(".")[0]
    if digits.isascii() and digits.isdecimal() and len(digits) in (10, 13, 16, 19):
        return "14" <= digits[:2] <= "20"
    return isinstance(value, str) and is_time(str(value))  # a Tag would be no number


@lru_cache(1024)
def _days(spelled: str, order: str | None) -> int:
    if match := YEAR_FIRST.fullmatch(spelled):
        year, month, day = match[1], int(match[3]), int(match[4])
    elif match := YEAR_LAST.fullmatch(spelled):
        year, month, day = match[4], int(match[3]), int(match[1])
        if order is None and "." not in match[2] and day != month:  # nobody writes the month first with dots
            if min(day, month) > 12:
                raise ValueError
            raise OrderUnknown(spelled, "dmy" if day > 12 else "mdy" if month > 12 else None)
        if order == "mdy":
            day, month = month, day
    elif match := NAMED_MONTH.fullmatch(YEAR_THEN_MONTH.sub(r"\2 \1", spelled.lower())):
        named = [name.startswith(match[2] or match[3]) for name in MONTHS]
        year, month, day = match[5], named.index(True) + 1, int(match[1] or match[4])
    else:
        raise ValueError
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    return (date(century + int(year), month, day) - EPOCH.date()).days
