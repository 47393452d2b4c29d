"""Matches lines against a template, and reads the plain numbers in its holes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.decode.record import LONGEST_NAME
from detector.decode.scan.numbers import Letters, letter, plain_number
from detector.decode.scan.template import CELL, VALUE
from detector.model.rows import Floats, Ints
from detector.model.runtime.jit import compiled, entry, inlined
from detector.model.runtime.text import WORD, word_at

Spans = NDArray[np.int32]

QUOTE, BACKSLASH, SPACE, CR, LF = b'"\\ \r\n'


@entry
def scan(
    text: Letters, starts: Ints, ends: Ints, pattern: Any, numbers: Floats, spans: Spans, odd: Any, fits: Ints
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
def gather(text: Letters, spans: Spans, unquote: bool, into: Letters) -> int:
    """Copy the spans one after another, each with a line end, and count the bytes."""
    size = 0
    for row in range(len(spans)):
        trim = unquote and spans[row, 0] < spans[row, 1] and letter(text, spans[row, 0]) == QUOTE
        first, length = spans[row, 0] + trim, spans[row, 1] - spans[row, 0] - 2 * trim
        for at in range(length):
            into[np.uint64(size + at)] = letter(text, first + at)
        into[size + length] = LF
        size += length + 1
    return size


@inlined
def _literal(text: Letters, at: int, end: int, literals: Letters, first: int, last: int) -> int:
    """The place after the literal, or -1 if it is not there."""
    size = last - first
    if end - at < size:
        return -1
    if size >= WORD:
        differs = word_at(text, at + size - WORD) ^ word_at(literals, last - WORD)
        for done in range(0, size - WORD, WORD):
            differs |= word_at(text, at + done) ^ word_at(literals, first + done)
        return -1 if differs else at + size
    for place in range(size):
        if letter(text, at + place) != letter(literals, first + place):
            return -1
    return at + size


@inlined
def _unpadded(text: Letters, at: int, end: int) -> int:
    while at < end and letter(text, at) == SPACE:
        at += 1
    return at


@compiled
def _quoted(text: Letters, at: int, end: int, mark: int) -> tuple[float, int, bool]:
    """The number if the text is one, the place after the closing quote or -1, and whether there is an escape."""
    number, after, _ = plain_number(text, at, end, mark)
    at, escaped = after, False
    while at < end and letter(text, at) != QUOTE and letter(text, at) >= SPACE:
        escaped |= letter(text, at) == BACKSLASH
        at += 1
    closed = at < end and text[at] == QUOTE and text[at - 1] != BACKSLASH
    return number if at == after else np.nan, at + 1 if closed else -1, escaped


@inlined
def _bare(text: Letters, at: int, end: int, stops: Any, kind: int, mark: int, suffix: int) -> tuple[float, int]:
    """The number if the text up to the next stop is one, and the place of that stop."""
    number = np.nan
    if kind <= VALUE:
        number, at, is_whole = plain_number(text, at, end, mark)
        if kind == CELL:
            at = _unpadded(text, at, end)
        elif is_whole and at < end and letter(text, at) == suffix:
            at += 1
    while at < end and not stops[kind, letter(text, at)]:
        number, at = np.nan, at + 1
    return number, at
