"""A whole column of times at once, with the results of `Calendar.read`.

Neighbouring times differ only in their minutes, seconds and fractions. Those digits are summed in numpy, and what
is left is read by the calendar once for each run of equal text. So no spelling or zone needs a second rule here.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.decode.record import BadRecord
from detector.decode.times import CLOCK, LATEST, LONGEST_TIME, SECOND, UNITS, Calendar, unit_of
from detector.model.rows import NO_TIME, Ints

ZERO = ord("0")


def read_column(calendar: Calendar, column: list[Any]) -> Ints:
    """The times, with NO_TIME where the calendar refuses one."""
    times = _in_bulk(calendar, column)
    for row in np.flatnonzero(times == NO_TIME).tolist():
        with suppress(BadRecord):
            times[row] = calendar.read(column[row])
    return times


def _in_bulk(calendar: Calendar, column: list[Any]) -> Ints:
    with suppress(ValueError, TypeError, OverflowError):
        if isinstance(column[0], str):
            return _texts(calendar, column)
        if set(map(type, column)) in ({int}, {float}):
            return _counted(calendar, np.array(column, type(column[0])))
    return np.full(len(column), NO_TIME)


def _texts(calendar: Calendar, column: list[str]) -> Ints:
    joined = "\n".join([*column, ""]).encode("ascii")
    if not joined.translate(None, b"0123456789\n") and 0 < len(column[0]) != len("YYYYMMDDhhmmss"):
        if len(column[0]) > len(str(LATEST)) or set(map(len, column)) != {len(column[0])}:
            raise ValueError
        return _counted(calendar, np.array(list(map(int, column)), np.int64))
    letters = np.frombuffer(joined, np.uint8)
    ends = np.flatnonzero(letters == ord("\n"))
    if len(ends) != len(column):
        raise ValueError
    widths = np.diff(ends, prepend=-1)
    if widths.min() == widths.max() <= LONGEST_TIME:
        return _clocked(calendar, letters.reshape(len(column), -1)[:, :-1].copy())
    times = np.full(len(column), NO_TIME)
    for width in np.unique(widths[widths <= LONGEST_TIME]).tolist():
        rows = np.flatnonzero(widths == width)
        times[rows] = _clocked(calendar, letters[ends[rows, None] + np.arange(1 - width, 0)])
    return times


def _counted(calendar: Calendar, counts: NDArray[Any]) -> Ints:
    least, most = counts.min().item(), counts.max().item()
    if calendar.unit == "excel" or not least >= 0 or (calendar.unit is None and unit_of(least) != unit_of(most)):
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
        rests = letters.view(f"V{letters.shape[1]}").ravel()
        firsts = np.flatnonzero(np.append(True, rests[1:] != rests[:-1]))
        runs = rests[firsts].tolist()
        known = {rest: _base(calendar, rest.decode(), digits) for rest in set(runs)}
        bases = np.repeat([known[rest] for rest in runs], np.diff(firsts, append=len(rests)))
        sound &= bases != NO_TIME
        times += bases
    return np.where(sound & (times < LATEST), times, NO_TIME)


def _digits(calendar: Calendar, spelled: str) -> list[tuple[int, int, int]]:
    """The place, worth and highest value of each digit that can simply be added to the rest of the time."""
    clock = CLOCK.fullmatch(spelled)
    if clock is None:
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
