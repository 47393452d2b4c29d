"""Makes lines out of columns of text, with no Python object for any cell."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.model.runtime import jit

Bytes = NDArray[np.uint8]
Places = NDArray[np.uint64]


class Column(NamedTuple):
    """One cell for each line, and the text that goes before it."""

    label: bytes
    cells: bytes
    """Each is followed by `end`, which none contains."""
    end: bytes = b"\n"


def weave(parts: Sequence[Column | bytes], count: int) -> bytes:
    r"""`count` lines. A part that is bytes is the same on every line.

    >>> weave([Column(b"x=", b"1,22,", b","), b";", Column(b"y=", b"a\nb\n"), b"."], 2)
    b'x=1;y=a.x=22;y=b.'
    """
    labels, columns = [b""], []
    for part in parts:
        if isinstance(part, Column):
            labels[-1:] = labels[-1] + part.label, b""
            columns.append(part)
        else:
            labels[-1] += part
    pieces = [*labels, *(column.cells for column in columns)]
    starts = np.array([0, *accumulate(map(len, pieces))], np.uint64)
    text = np.frombuffer(b"".join(pieces), np.uint8)
    ends = np.frombuffer(b"".join(column.end for column in columns), np.uint8)
    lines = np.empty(len(text) + count * sum(map(len, labels)), np.uint8)
    length = _fill(lines, text, starts[: len(labels) + 1], starts[len(labels) : -1].copy(), ends, count)
    return lines[:length].tobytes()


@jit.entry
def _fill(lines: Bytes, text: Bytes, label_starts: Places, cursors: Places, ends: Bytes, count: int) -> np.uint64:
    """Places are unsigned, which spares numba a test for a negative index at every byte."""
    one, length = np.uint64(1), np.uint64(0)
    for _ in range(count):
        for column in range(len(ends) + 1):
            place, stop = label_starts[column], label_starts[column + 1]
            while place < stop:
                lines[length] = text[place]
                place, length = place + one, length + one
            if column < len(ends):
                place, end = cursors[column], ends[column]
                while text[place] != end:
                    lines[length] = text[place]
                    place, length = place + one, length + one
                cursors[column] = place + one
    return length
