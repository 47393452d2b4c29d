"""Matches lines against a template, and reads the plain numbers in its holes.

It is one file because numba renews its cache only when the entry's own file changes.
"""

from fractions import Fraction
from typing import Any

import numba
import numpy as np

from detector.decode.record import LONGEST_NAME
from detector.decode.scan.template import CELL, VALUE
from detector.model.jit import entry
from detector.model.rows import Floats, Ints

Letters = Any
_OPTIONS: Any = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
compiled = numba.njit(**_OPTIONS)
"""Without counting references to arrays, which would take three quarters of the time."""

QUOTE, BACKSLASH, SPACE, CR, LF, MINUS, PLUS, ZERO = b'"\\ \r\n-+0'
EXPONENT_MARKS = tuple(b"eE")
FULL = np.uint64(10**18)
"""Digits that reach this leave no room in 64 bits for another."""
OVERFLOWED = np.uint64(2**64 - 1)
EXACT_DIGITS, EXACT_POWER = np.uint64(2**53), 22
"""Up to these, the digits and the power of ten are both exact as floats, so one operation rounds rightly."""
POWERS = 99
_EXACT_TENS = [Fraction(10) ** power for power in range(-POWERS, POWERS + 1)]
TENS = np.array([(float(ten), float(ten - Fraction(float(ten)))) for ten in _EXACT_TENS])
"""Each power of ten as the nearest float and what that leaves over."""


@entry
def scan(
    text: Letters, starts: Ints, ends: Ints, pattern: Any, numbers: Floats, spans: Ints, odd: Any, fits: Ints
) -> int:
    """Count the lines that fit the pattern. For each in turn, fill a row of the last four arrays.

    A number is NaN unless it is plainly spelled. An odd hole may not be valid, and is left for the format to check.
    """
    literals, bounds, kinds, stops, bare_mark, quoted_mark, suffix = pattern
    count = 0
    for line in range(len(starts)):
        at, end = starts[line], ends[line]
        while end > at and (text[end - 1] == LF or text[end - 1] == CR or text[end - 1] == SPACE):
            end -= 1
        at = _literal(text, at, end, literals, 0, bounds[0]) if at < end else -1
        for hole in range(len(kinds)):
            if at < 0:
                break
            kind, first = kinds[hole], _unpadded(text, at, end) if kinds[hole] == CELL else at
            if kind <= VALUE and first < end and text[first] == QUOTE:
                number, at, is_odd = _quoted(text, first + 1, end, quoted_mark)
                first, last = (first + 1, at - 1) if kind == CELL else (first, at)
            else:
                number, at = _bare(text, first, end, stops, kind, bare_mark, suffix)
                last, is_odd = at, number != number
            if at < 0 or last - first > LONGEST_NAME or (last == first and kind != CELL):
                at = -1
                break
            numbers[count, hole], odd[count, hole] = number, is_odd and kind == VALUE
            spans[count, hole, 0], spans[count, hole, 1] = first, last
            at = _literal(text, at, end, literals, bounds[hole], bounds[hole + 1])
        if at == end:
            fits[count] = line
            count += 1
    return count


@entry
def gather(text: Letters, spans: Ints, into: Letters) -> None:
    """Copy the spans one after another, each with a line end."""
    size = np.uint64(0)
    for row in range(len(spans)):
        for at in range(spans[row, 0], spans[row, 1]):
            into[size] = _letter(text, at)
            size += np.uint64(1)
        into[size] = LF
        size += np.uint64(1)


@compiled
def _letter(text: Letters, at: int) -> int:
    """An unsigned index spares the test for one that counts from the end."""
    return text[np.uint64(at)]


@compiled
def _literal(text: Letters, at: int, end: int, literals: Letters, first: int, last: int) -> int:
    """The place after the literal, or -1 if it is not there."""
    if end - at < last - first:
        return -1
    for place in range(last - first):
        if _letter(text, at + place) != _letter(literals, first + place):
            return -1
    return at + last - first


@compiled
def _unpadded(text: Letters, at: int, end: int) -> int:
    while at < end and _letter(text, at) == SPACE:
        at += 1
    return at


@compiled
def _quoted(text: Letters, at: int, end: int, mark: int) -> tuple[float, int, bool]:
    """The number if the text is one, the place after the closing quote or -1, and whether there is an escape."""
    number, after, _ = _number(text, at, end, mark)
    at, escaped = after, False
    while at < end and _letter(text, at) != QUOTE and _letter(text, at) >= SPACE:
        escaped |= _letter(text, at) == BACKSLASH
        at += 1
    closed = at < end and text[at] == QUOTE and text[at - 1] != BACKSLASH
    return number if at == after else np.nan, at + 1 if closed else -1, escaped


@compiled
def _bare(text: Letters, at: int, end: int, stops: Any, kind: int, mark: int, suffix: int) -> tuple[float, int]:
    """The number if the text up to the next stop is one, and the place of that stop."""
    number = np.nan
    if kind <= VALUE:
        number, at, is_whole = _number(text, at, end, mark)
        if kind == CELL:
            at = _unpadded(text, at, end)
        elif is_whole and at < end and _letter(text, at) == suffix:
            at += 1
    while at < end and not stops[kind, _letter(text, at)]:
        number, at = np.nan, at + 1
    return number, at


@compiled
def _number(text: Letters, at: int, end: int, mark: int) -> tuple[float, int, bool]:
    """A number as JSON spells it, or NaN; the place after it; and whether it has only digits."""
    sign = -1.0 if at < end and _letter(text, at) == MINUS else 1.0
    first = at + (sign < 0)
    digits, at = _digits(text, first, end, np.uint64(0))
    whole_end, power = at, 0
    sound = at == first + 1 or (at > first and _letter(text, first) != ZERO)
    if at < end and _letter(text, at) == mark:
        digits, at = _digits(text, at + 1, end, digits)
        power = whole_end + 1 - at
        sound &= power < 0
    if at + 1 < end and _letter(text, at) in EXPONENT_MARKS:
        lead = _letter(text, at + 1)
        first = at + 1 + (lead == MINUS or lead == PLUS)  # noqa: SIM109
        exponent, at = _digits(text, first, end, np.uint64(0))
        power += int(np.int64(exponent)) * (-1 if lead == MINUS else 1)
        sound &= 0 < at - first <= 3
    sound &= digits != OVERFLOWED and abs(power) <= POWERS
    return sign * _scaled(digits, power) if sound else np.nan, at, at == whole_end


@compiled
def _digits(text: Letters, at: int, end: int, total: Any) -> tuple[Any, int]:
    while at < end:
        digit = np.uint64(_letter(text, at) - ZERO)
        if digit > np.uint64(9):
            break
        total = total * np.uint64(10) + digit if total < FULL else OVERFLOWED
        at += 1
    return total, at


@compiled
def _scaled(digits: Any, power: int) -> float:
    """The float nearest to digits × 10^power, or NaN if it lies too close to halfway between two to tell."""
    high = float(digits)
    if digits <= EXACT_DIGITS and abs(power) <= EXACT_POWER:
        return high * TENS[POWERS + power, 0] if power >= 0 else high / TENS[POWERS - power, 0]
    low, ten, ten_low = float(np.int64(digits - np.uint64(high))), TENS[POWERS + power, 0], TENS[POWERS + power, 1]
    product, (a, b), (c, d) = high * ten, _halves(high), _halves(ten)
    rest = (a * c - product + a * d + b * c + b * d) + (high * ten_low + low * ten)  # Dekker's exact product
    doubt = product * 2.0**-95  # product + rest is good to about 100 bits
    return product + rest if product + (rest + doubt) == product + (rest - doubt) else np.nan


@compiled
def _halves(value: float) -> tuple[float, float]:
    """Two floats of 26 bits that sum to the value, so that their products are exact."""
    spread = value * (2.0**27 + 1)
    upper = spread - (spread - value)
    return upper, value - upper
