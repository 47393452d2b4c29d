"""A whole column of times at once, with the results of `Calendar.read`.

Neighbouring times differ only in their minutes, seconds and fractions. Those digits are summed in numpy, and what
is left is read by the calendar once for each run of equal text. So no spelling or zone needs a second rule here.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.decode.record import BadRecord
from detector.decode.times import CLOCK, LAST_EXCEL_DAY, LATEST, LONGEST_TIME, SECOND, UNITS, Calendar, unit_of
from detector.model.rows import NO_TIME, Floats, Ints

ZERO = ord("0")


def read_counts(calendar: Calendar, counts: Floats) -> Ints:
    """Times that are numbers, or NO_TIME for all. Nanoseconds have more digits than a float holds."""
    with suppress(ValueError):
        if (calendar.unit or unit_of(counts.max())) != "ns":
            return _counted(calendar, counts)
    return np.full(len(counts), NO_TIME)


def read_spelled(calendar: Calendar, lines: bytes, count: int) -> Ints:
    """So many times, each with a line end. NO_TIME is for the calendar to judge."""
    letters, times = np.frombuffer(lines, np.uint8), np.full(count, NO_TIME)
    ends = np.flatnonzero(letters == ord("\n"))
    if len(ends) != count or not lines.isascii():
        return times
    widths = np.diff(ends, prepend=-1)
    if 1 < widths.min() == widths.max() <= LONGEST_TIME:
        return _of_one_width(calendar, letters.reshape(count, -1)[:, :-1].copy())
    for width in np.unique(widths[(widths > 1) & (widths <= LONGEST_TIME)]).tolist():
        rows = np.flatnonzero(widths == width)
        times[rows] = _of_one_width(calendar, letters[ends[rows, None] + np.arange(1 - width, 0)])
    return times


def spelled(values: list[Any]) -> bytes:
    """Texts or whole numbers as `read_spelled` takes them."""
    kinds = set(map(type, values))
    return "\n".join([*map(str, values), ""]).encode() if kinds <= {str, int} else b""


def _of_one_width(calendar: Calendar, letters: NDArray[np.uint8]) -> Ints:
    if letters.shape[1] == len(str(LATEST)) and letters[0].tobytes().isdigit():
        with suppress(ValueError):
            if (digits := letters - np.uint8(ZERO)).max() <= 9 and 0 < digits[:, 0].min() <= digits[:, 0].max() < 9:
                return _counted(calendar, digits @ 10 ** np.arange(letters.shape[1])[::-1])
    return _clocked(calendar, letters)


def _counted(calendar: Calendar, counts: NDArray[Any]) -> Ints:
    least, most = counts.min().item(), counts.max().item()
    if calendar.unit not in (None, *UNITS) or not least >= 0 or (not calendar.unit and unit_of(least) != unit_of(most)):
        raise ValueError
    if calendar.format or (calendar.unit is None and least < LAST_EXCEL_DAY and not calendar.small_is_seconds):
        raise ValueError
    scale = UNITS[calendar.unit or unit_of(most)]
    if most * scale >= LATEST - SECOND:
        raise ValueError
    return counts * scale if counts.dtype.kind == "i" else np.rint(counts * (scale / 1000)).astype(np.int64) * 1000


def _clocked(calendar: Calendar, letters: NDArray[np.uint8]) -> Ints:
    """Times of one length, a row of letters each. The letters are overwritten."""
    digits = _digits(calendar, letters[0].tobytes().decode())
    times, sound = np.zeros(len(letters), np.int64), np.full(len(letters), bool(digits))
    for place, worth, highest in digits:
        digit = letters[:, place] - np.uint8(ZERO)
        sound &= digit <= highest
        times += digit * np.int64(worth)
        letters[:, place] = ZERO
    if digits:
        flat, width = letters.ravel(), letters.shape[1]
        changes = np.flatnonzero(flat[width:] != flat[:-width]) // width + 1
        firsts = np.append(0, changes[np.diff(changes, prepend=0) > 0])
        runs = letters[firsts].view(f"V{width}").ravel().tolist()
        known = {rest: _base(calendar, rest.decode(), digits) for rest in set(runs)}
        bases = np.repeat([known[rest] for rest in runs], np.diff(firsts, append=len(letters)))
        sound &= bases != NO_TIME
        times += bases
    return np.where(sound & (times < LATEST), times, NO_TIME)


def _digits(calendar: Calendar, spelled: str) -> list[tuple[int, int, int]]:
    """The place, worth and highest value of each digit that can simply be added to the rest of the time."""
    clock = CLOCK.fullmatch(spelled)
    if clock is None or calendar.format:
        return []
    digits = [(clock.start("part") + place, 10 ** (8 - place), 9) for place in range(len((clock["part"] or "")[:9]))]
    for group, worth in (("second", SECOND), ("minute", 60 * SECOND)):
        if clock[group] and not (group == "minute" and calendar.zone):  # a zone's clocks may change mid-hour
            digits += [(clock.start(group), 10 * worth, 5), (clock.start(group) + 1, worth, 9)]
    return digits


def _base(calendar: Calendar, rest: str, digits: list[tuple[int, int, int]]) -> int:
    with suppress(BadRecord):
        if _digits(calendar, rest) == digits:
            return calendar.read(rest)
    return NO_TIME
