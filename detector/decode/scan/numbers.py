"""Reads a decimal number in compiled code, to the same bits as Python's `float`."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.model.runtime.jit import compiled, inlined

Letters = NDArray[np.uint8]

MINUS, PLUS, ZERO, LOWER_E, UPPER_E = b"-+0eE"
FULL = np.uint64(10**18)
"""Digits that reach this leave no room in 64 bits for another."""
OVERFLOWED = np.uint64(2**64 - 1)
EXACT_DIGITS, EXACT_POWER = np.uint64(2**53), 22
"""Up to these, the digits and the power of ten are both exact as floats, so one operation rounds rightly."""
POWERS = 99
_EXACT_TENS = [Fraction(10) ** power for power in range(-POWERS, POWERS + 1)]
TENS = np.array([(float(ten), float(ten - Fraction(float(ten)))) for ten in _EXACT_TENS])
"""Each power of ten as the nearest float and what that leaves over."""


@inlined
def letter(text: Letters, at: int) -> int:
    """An unsigned index spares the test for one that counts from the end."""
    return text[np.uint64(at)]


@inlined
def plain_number(text: Letters, at: int, end: int, mark: int) -> tuple[float, int, bool]:
    """A number as JSON spells it, or NaN; the place after it; and whether it has only digits."""
    sign = -1.0 if at < end and letter(text, at) == MINUS else 1.0
    first = at + (sign < 0)
    digits, at = _digits(text, first, end, np.uint64(0))
    whole_end, power = at, 0
    sound = at == first + 1 or (at > first and letter(text, first) != ZERO)
    if at < end and letter(text, at) == mark:
        digits, at = _digits(text, at + 1, end, digits)
        power = whole_end + 1 - at
        sound &= power < 0
    if at + 1 < end and (letter(text, at) == LOWER_E or letter(text, at) == UPPER_E):
        lead = letter(text, at + 1)
        first = at + 1 + (lead == MINUS or lead == PLUS)  # noqa: SIM109
        exponent, at = _digits(text, first, end, np.uint64(0))
        power += int(np.int64(exponent)) * (-1 if lead == MINUS else 1)
        sound &= 0 < at - first <= 3
    sound &= digits != OVERFLOWED and abs(power) <= POWERS
    return sign * _scaled(digits, power) if sound else np.nan, at, at == whole_end


@inlined
def _digits(text: Letters, at: int, end: int, total: Any) -> tuple[Any, int]:
    while at < end:
        digit = np.uint64(letter(text, at) - ZERO)
        if digit > np.uint64(9):
            break
        total = total * np.uint64(10) + digit if total < FULL else OVERFLOWED
        at += 1
    return total, at


@inlined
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
