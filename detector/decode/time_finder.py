"""Finds the time among a preview's columns by their values. A name only settles a tie."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from detector.decode.names import TIME_NAMES, time_rank, words_of
from detector.decode.preview import FEWEST, LOOKED_AT, MOSTLY, Preview
from detector.decode.qualifiers import are_halves, are_zones
from detector.decode.reading import joined_time
from detector.decode.record import BadRecord
from detector.decode.times import (
    CLOCK,
    COMPACT,
    EXCEL_EPOCH,
    HOUR,
    LAST_EXCEL_DAY,
    NO_DAY,
    UNITS,
    Calendar,
    is_time,
    looks_like_time,
    usual_spelling,
)
from detector.decode.values import text
from detector.decode.zones import zone_in
from detector.model.rows import Ints

MOMENT, DATE, TIME_OF_DAY, NAMED_NUMBER, EPOCH, OTHER = range(6)
"""What a column may hold, from the best time to none."""
JUDGED = 100
"""Times whose order is looked at."""
IN_ORDER = 0.8
"""The share of a time's steps that go one way. A date of manufacture has no order."""
ENOUGH_ROWS = 20
"""A value that stays the same for so many is a worse time than any that moves."""
DIGIT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M"}
DIGIT_DATE = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:(?:[01]\d|2[0-3])(?:[0-5]\d)?)?")
PARTS = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M", "second": "%S"}
SHORT_PARTS = {"YYYY": "year", "YY": "year", "MM": "month", "DD": "day", "hh": "hour", "HH": "hour", "mm": "minute"}
UNIT_IN_NAME = {unit: unit for unit in UNITS} | {"sec": "s", "secs": "s", "seconds": "s", "millis": "ms"}
UNIT_IN_NAME |= {"minutes": "min", "hr": "h", "hours": "h"}
SINCE_1970 = 10**9
"""A smaller count is a time since the start of a recording, whose size says nothing of its unit."""


class Found(NamedTuple):
    """As the settings of these names. `time` is None if the name alone finds it."""

    time: str | None = None
    time_unit: str | None = None
    time_format: str | None = None


class _Candidate(NamedTuple):
    kind: int
    fields: tuple[str, ...]
    unit: str | None = None
    format: str | None = None


def find_time(preview: Preview) -> Found:
    """What the settings leave open."""
    inputs, plan = preview.roles.inputs, preview.plan
    if plan is None or not preview.records or preview.records[0].time is not None or inputs.time == "":
        return Found()
    taken = plan.placed - set(plan.time) | preview.claimed
    free = [name for name in preview.names if name not in taken]
    candidates = list(_candidates(preview, list(plan.time) if inputs.time else free, plan.time))
    usable = [each for each in candidates if each.fields == plan.time or (not inputs.time and _in_order(preview, each))]
    if not usable:
        return Found()
    best = min(usable, key=lambda each: (_stands_still(preview, each), each.kind, each.fields != plan.time))
    if best.fields != plan.time and _stands_still(preview, best):
        return Found()
    if not inputs.timezone and not _is_absolute(preview, best):
        twins = (each for each in usable if _is_absolute(preview, each) and _differ_by_a_zone(preview, best, each))
        best = next(twins, best)
    time = None if best.fields == plan.time else ",".join(best.fields)
    return Found(time) if inputs.time_unit or inputs.time_format else Found(time, best.unit, best.format)


def find_qualifiers(preview: Preview) -> tuple[str, ...]:
    """The columns of zones, and of AM and PM if the clock has twelve hours: otherwise that is a shift."""
    if (plan := preview.plan) is None or not plan.time:
        return ()
    found = []
    for name in preview.names:
        if name in plan.placed or name in preview.claimed:
            continue
        if type(preview.records[0].fields.get(name)) in (int, float) or not (cells := set(preview.texts(name)) - {""}):
            continue
        if are_zones(name, cells) or (are_halves(cells) and _has_twelve_hours(preview, plan.time)):
            found.append(name)
    return tuple(found)


def _has_twelve_hours(preview: Preview, fields: tuple[str, ...]) -> bool:
    format = preview.roles.inputs.time_format or preview.framing.time_format
    hours = [times // HOUR % 24 for times in _readings(preview, _Candidate(MOMENT, fields, None, format)) if len(times)]
    return not any(((each < 1) | (each > 12)).any() for each in hours)


def _is_absolute(preview: Preview, candidate: _Candidate) -> bool:
    """Whether the times need no zone: their values have one, they count from 1970, or their names are in UTC."""
    if all(zone_in(name, None) == "+00:00" for name in candidate.fields):
        return True
    first = _values(preview, candidate)[:FEWEST]
    here, there = (_read(Calendar(None, candidate.unit, zone, candidate.format), first) for zone in (None, "+01:00"))
    return candidate.kind in (MOMENT, EPOCH) and bool(here) and here == there


def _differ_by_a_zone(preview: Preview, local: _Candidate, absolute: _Candidate) -> bool:
    """Whether both tell of the same moments, unlike a time of arrival. The clocks may change once."""
    count = len(_values(preview, local))
    for ours, theirs in product(_readings(preview, local), _readings(preview, absolute)):
        if len(ours) == len(theirs) == count:
            offsets = np.unique(ours - theirs)
            if len(offsets) <= 2 and not (offsets % (HOUR // 4)).any() and abs(offsets).max() <= 14 * HOUR:
                return True
    return False


def _candidates(preview: Preview, names: list[str], named: tuple[str, ...]) -> Iterator[_Candidate]:
    alone = [_alone(preview, name, (name,) == named) for name in names]
    yield from (each for each in alone if each.kind != OTHER)
    dates, clocks = ([each.fields[0] for each in alone if each.kind == kind] for kind in (DATE, TIME_OF_DAY))
    if len(named) == 2 and any(each.fields == named[1:] and each.kind == MOMENT for each in alone):
        yield _Candidate(MOMENT, named)
    yield from (_Candidate(MOMENT, (date, clock)) for date in dates[:2] for clock in clocks[:2])
    by_word = {SHORT_PARTS.get(name.lstrip("#"), words_of(name)): name for name in names if not preview.is_tag(name)}
    count = next((at for at, part in enumerate(PARTS) if part not in by_word), len(PARTS))
    if count >= 3:
        fields = tuple(by_word[part] for part in islice(PARTS, count))
        yield _Candidate(MOMENT if count > 3 else DATE, fields, None, " ".join(islice(PARTS.values(), count)))


def _alone(preview: Preview, name: str, is_named: bool) -> _Candidate:
    texts = [each for record in preview.records[:LOOKED_AT] if (each := text(record.fields.get(name)))]
    if not texts:
        return _Candidate(OTHER, (name,))
    if format := preview.roles.inputs.time_format:
        return _Candidate(MOMENT if _read(Calendar(format=format), texts[:1]) else OTHER, (name,))
    middle = NO_DAY.sub("", texts[len(texts) // 2])
    if all(map(DIGIT_DATE.fullmatch, texts)) and len(set(map(len, texts))) == 1:
        return _Candidate(DATE if len(middle) == 8 else MOMENT, (name,), None, DIGIT_FORMATS[len(middle)])
    if is_time(middle) or COMPACT.fullmatch(middle):
        clock = CLOCK.fullmatch(usual_spelling(middle))
        kind = MOMENT if COMPACT.fullmatch(middle) else DATE if not clock else MOMENT if clock["date"] else TIME_OF_DAY
        return _Candidate(kind, (name,))
    if looks_like_time(middle):
        return _Candidate(MOMENT if is_named else EPOCH if len(set(texts)) > 2 else OTHER, (name,))
    if is_named or name == preview.names[0]:
        return _counted(preview, name, is_named)
    return _Candidate(OTHER, (name,))


def _counted(preview: Preview, name: str, is_named: bool) -> _Candidate:
    """A spreadsheet's days, or the time since a recording began."""
    counts = preview.numbers(name)
    if not len(counts := counts[np.isfinite(counts)]):
        return _Candidate(OTHER, (name,))
    unit = UNIT_IN_NAME.get(words_of(name.replace("µ", "u")).rpartition(" ")[2])
    if unit is None and EXCEL_EPOCH <= counts.min() <= counts.max() < LAST_EXCEL_DAY:
        says_date = is_named and (rank := time_rank(name)) is not None and TIME_NAMES[rank].startswith("date")
        if says_date or _steps_like_days(counts):
            return _Candidate(MOMENT if is_named else EPOCH, (name,), "excel")
    return _Candidate(NAMED_NUMBER if is_named else OTHER, (name,), unit if counts.max() < SINCE_1970 else None)


def _steps_like_days(counts: np.ndarray) -> bool:
    """As days, the usual step is about a whole number of seconds. As seconds, it is no round number."""
    steps = np.diff(np.unique(counts))
    if not len(steps):
        return False
    step = float(np.median(steps))
    is_regular = float(np.mean(np.abs(steps - step) <= step / 10 + 1e-5)) >= MOSTLY
    return (step < 1e-3 or abs(step * 1000 - round(step * 1000)) > 1e-3) and (is_regular or step < 1 / 24)


def _stands_still(preview: Preview, candidate: _Candidate) -> bool:
    return len(preview) >= ENOUGH_ROWS and all(len(set(preview.texts(name))) == 1 for name in candidate.fields)


def _in_order(preview: Preview, candidate: _Candidate) -> bool:
    """Machines whose clocks differ may take turns, so rows far apart are compared too."""
    count = len(_values(preview, candidate))
    for times in _readings(preview, candidate):
        for lag in (1, len(times) // 4 + 1) if len(times) >= MOSTLY * count else ():
            steps = np.sign(times[lag:] - times[:-lag])
            if max((steps > 0).sum(), (steps < 0).sum()) >= IN_ORDER * np.abs(steps).sum():
                return True
    return False


def _values(preview: Preview, candidate: _Candidate) -> list[str]:
    """About JUDGED of them, from all over the preview."""
    parts = zip(*(preview.texts(name)[:: max(1, len(preview) // JUDGED)] for name in candidate.fields), strict=True)
    return [joined_time(each, preview.roles.inputs.time_format or candidate.format) for each in parts]


def _readings(preview: Preview, candidate: _Candidate) -> Iterator[Ints]:
    """The times that can be read with the day first, and then with the month first."""
    values, format = _values(preview, candidate), preview.roles.inputs.time_format or candidate.format
    for order in "dmy", "mdy":
        yield np.array(_read(Calendar(order, candidate.unit, format=format), values), np.int64)


def _read(calendar: Calendar, values: list[str]) -> list[int]:
    times = []
    for value in values:
        with suppress(BadRecord):
            times.append(calendar.read(value))
    return times
