"""Chunks of text as batches of lines, in bounded memory."""

import re
from collections.abc import Iterable, Iterator
from string import whitespace

import numpy as np

from detector.decode.lines import Lines

CR, LF = b"\r\n"
MOST_LINES = 2**15
"""In a batch, however short they are."""
SPREAD_JSON = re.compile(rb'\s*(?:\[\s*(?:\{|\]|\[\s*[-\d])|\{[ \t]*[\r\n]+\s*")')
"""How JSON starts that is not one record a line: an array of records, or an indented object."""

_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_MARKS = bytes(letter in b'"[]{},\r\n' for letter in range(256))


def split_lines(chunks: Iterable[bytes], limit: int) -> Iterator[Lines]:
    """The lines that are not blank, at least one batch a chunk.

    A line longer than `limit` is cut short, but stays longer than that.
    """
    rest = bytearray()
    for chunk in chunks:
        letters = np.frombuffer(chunk, np.uint8)
        ends = np.flatnonzero((letters == CR) | (letters == LF) if CR in chunk else letters == LF)
        if not len(ends):
            if len(rest) <= limit:
                rest += chunk
            elif rest[-1:].isspace():  # it must not pass for a blank line
                rest += chunk.strip()[:1]
            yield Lines.of([])
            continue
        lines = _filled(Lines(b"".join([rest, chunk]), np.append(0, ends[:-1] + len(rest) + 1), ends + len(rest)))
        rest = bytearray(chunk[ends[-1] + 1 :])
        for first in range(0, len(lines) or 1, MOST_LINES):
            yield lines[first : first + MOST_LINES]
    if rest:
        yield _filled(Lines.of([bytes(rest)]))


def _filled(lines: Lines) -> Lines:
    return lines[lines.sizes > 0].without(whitespace.encode(), bytes.isspace)


def one_record_a_line(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """JSON with line ends between its records and nowhere else. A record is a top-level object or array item.

    >>> b"".join(one_record_a_line([b'[{"a":\\n1}, {"a', b'": "],"}]'])).split(b"\\n")
    [b'', b'{"a": 1}', b' {"a": "],"}', b'']
    """
    quoted, depth, in_array, escape = False, 0, False, b""
    for chunk in chunks:
        plain = (escape + chunk).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        plain, escape = plain[len(escape) :], b"\\" if plain.endswith(b"\\") else b""
        places = np.flatnonzero(np.frombuffer(plain.translate(_MARKS), np.bool_))
        marks = np.frombuffer(plain, np.uint8)[places]
        inside = np.logical_xor.accumulate(np.append(quoted, marks == ord('"')))
        quoted, places, marks = bool(inside[-1]), places[~inside[1:]], marks[~inside[1:]]
        depths = np.append(depth, _STEPS[marks]).cumsum()
        before, after, depth = depths[:-1], depths[1:], int(depths[-1])
        opens = (before == 0) & (after == 1)
        arrays = np.append(in_array, marks[opens] == ord("["))[np.append(0, opens).cumsum()]
        in_array = bool(arrays[-1])
        line_ends = (marks == ord("\n")) | (marks == ord("\r"))
        between = arrays[1:] & ((before + after == 1) | ((marks == ord(",")) & (after == 1)))
        letters = np.frombuffer(chunk, np.uint8).copy()
        letters[places[line_ends & (after > 0)]] = ord(" ")
        letters[places[between]] = ord("\n")
        yield letters.tobytes()
