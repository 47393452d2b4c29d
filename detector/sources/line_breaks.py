"""Rejoins the lines of a record whose quoted text holds line breaks."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from detector.decode.lines import Lines

MOST_BREAKS = 100
"""In one record's quoted texts. Past it, the opening quote is taken for a mistake that costs only its own line."""


class Quoting(NamedTuple):
    opens: re.Pattern[bytes]
    """Found in a line that leaves a quote open."""
    closes: re.Pattern[bytes]
    """Matches a line that can go on with an open quote."""
    escape: re.Pattern[bytes] | None = None
    """Of a quote that does not count, unless that is done by doubling it."""

    @classmethod
    def of_csv(cls, delimiters: str) -> "Quoting":
        mark = re.escape(delimiters.encode())
        opens, closes = rb'(?:^|[%b]) *"(?:[^"]|"")*+$' % mark, rb'(?:[^"]|"")*+(?:$|" *(?:[%b]|$))' % mark
        return cls(re.compile(opens), re.compile(closes))

    def is_odd(self, line: bytes) -> bool:
        return bool((self.escape.sub(b"", line) if self.escape else line).count(b'"') % 2)


INFLUX = Quoting(*map(re.compile, (rb'="(?:[^"\\]|\\.)*+$', rb'(?:[^"\\]|\\.)*+(?:$|"(?:[, ]|$))', rb"\\.")))


def rejoined(batches: Iterable[Lines], quoting: Quoting, limit: int) -> Iterator[Lines]:
    """A batch for each batch. `limit` is `max_record_bytes`."""
    waiting: list[bytes] = []
    for batch in batches:
        if waiting or _may_have_odd_quotes(batch, quoting):
            records, waiting = _rejoin([*waiting, *batch], quoting, limit, ended=False)
            batch = Lines.of(records)
        yield batch
    if waiting:
        yield Lines.of(_rejoin(waiting, quoting, limit, ended=True)[0])


def _rejoin(lines: list[bytes], quoting: Quoting, limit: int, ended: bool) -> tuple[list[bytes], list[bytes]]:
    """The whole records, and the lines of one that is not whole yet."""
    records: list[bytes] = []
    done = 0
    for first in [place for place, line in enumerate(lines) if quoting.is_odd(line)]:
        if first >= done and quoting.opens.search(lines[first]):
            last = _last_line(lines, first, quoting, limit)
            if last == len(lines) and not ended:
                return records + lines[done:first], lines[first:]
            if first < last < len(lines):
                records += [*lines[done:first], b"\n".join(lines[first : last + 1])]
                done = last + 1
    return records + lines[done:], []


def _last_line(lines: list[bytes], first: int, quoting: Quoting, limit: int) -> int:
    """The line that closes the quote which `first` opens; `first` if none does; the length if one still may."""
    size = 0
    for place in range(first + 1, len(lines)):
        size += len(lines[place - 1])
        if place - first > MOST_BREAKS or size > limit or not quoting.closes.match(lines[place]):
            return first
        if quoting.is_odd(lines[place]):
            return place
    return len(lines)


def _may_have_odd_quotes(lines: Lines, quoting: Quoting) -> bool:
    if b'"' not in lines.text:
        return False
    if quoting.escape and b'\\"' in lines.text:
        return True
    quotes = np.flatnonzero(lines.letters == ord('"'))
    return bool(((np.searchsorted(quotes, lines.ends) - np.searchsorted(quotes, lines.starts)) % 2).any())
