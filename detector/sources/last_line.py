"""Whether a last line with no line end is whole, or its writer is still at it.

Only the line itself can tell. JSON is whole if it parses. Any other line is compared with those before it: `7,119.023`
after `7,118.970` is whole, `7,11` is cut, and `7,119.02` is doubtful if lines end in two decimals or three.
"""

import re
from enum import Enum, auto
from typing import IO, NamedTuple

import msgspec

TAIL_BYTES = 2**16
"""Besides the last line itself."""
SEPARATORS = re.compile(rb"[,;\t|= ]")
QUOTED = re.compile(rb'"[^"]*"')
ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


class Look(Enum):
    WHOLE = auto()
    DOUBTFUL = auto()
    CUT = auto()


class LastLine(NamedTuple):
    start: int
    """In bytes from the start of the file."""
    look: Look


def last_line(file: IO[bytes], size: int, encoding: str, longest: int) -> LastLine:
    """Of the first `size` bytes of a text file. A line of more than `longest` bytes is left to the reader."""
    unit = _unit(encoding)
    for length in TAIL_BYTES, TAIL_BYTES + longest:
        file.seek(first := max(0, size - length) // unit * unit)
        tail = file.read(size - first)
        end = -(-(max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1) // unit) * unit
        if end or not first:
            earlier, last = (part.replace(b"\0", b"") for part in (tail[:end], tail[end:]))
            return LastLine(min(size, first + end), _look(last.strip(b" \t\x1a"), earlier.splitlines()[1:]))
    return LastLine(size, Look.WHOLE)


def splits_a_line(file: IO[bytes], place: int, encoding: str) -> bool:
    """Whether a file that once ended at `place` has had its last line continued."""
    unit = _unit(encoding)
    file.seek(max(0, place - unit))
    around = file.read(2 * unit).replace(b"\0", b"")
    return len(around) > 1 and around[:1] not in b"}]" and not set(around) & set(b"\r\n")


def _unit(encoding: str) -> int:
    """The bytes of one ASCII character."""
    return len("aa".encode(encoding)) - len("a".encode(encoding))


def _look(last: bytes, earlier: list[bytes]) -> Look:
    if not last:
        return Look.WHOLE
    if (text := last.lstrip(b"\xef\xbb\xbf\xff\xfe"))[:1] in (b"{", b"[", b"]", b"}"):
        return Look.WHOLE if text[:1] in b"]}" or text.endswith(b"}]") or _is_json(text) else Look.CUT
    cells, ending = _shape(last)
    shapes = set(map(_shape, filter(bytes.strip, earlier)))
    endings = {other for count, other in shapes if count == cells}
    could_go_on = any(other.startswith(ending) and other != ending for other in endings)
    if ending in endings:
        return Look.DOUBTFUL if could_go_on else Look.WHOLE
    return Look.CUT if could_go_on or (shapes and not endings and cells < max(shapes)[0]) else Look.DOUBTFUL


def _shape(line: bytes) -> tuple[int, bytes]:
    """The number of cells, and the last of them with its digits made zeros."""
    cells = SEPARATORS.split(QUOTED.sub(b'""', line.strip(b" \t\x1a")))
    return len(cells), cells[-1].lstrip(b"+-").translate(ZEROS)


def _is_json(text: bytes) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        return "truncated" not in str(error)  # what is broken in any other way is for the decoder to reject
    return True
