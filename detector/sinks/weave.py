"""Makes lines out of columns of text, with no Python object for any cell."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.model.rows import Ints
from detector.model.runtime import jit
from detector.model.runtime.text import PIECE, copy_piece

Bytes = NDArray[np.uint8]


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
    starts = np.array([0, *accumulate(map(len, pieces))], np.int64)
    text = np.frombuffer(b"".join([*pieces, bytes(PIECE)]), np.uint8)
    ends = np.frombuffer(b"".join(column.end for column in columns), np.uint8)
    lines = np.empty(len(text) + count * sum(map(len, labels)), np.uint8)
    length = _fill(lines, text, starts[: len(labels) + 1], starts[len(labels) : -1].copy(), ends, count)
    return lines[:length].tobytes()


@jit.entry
def _fill(lines: Bytes, text: Bytes, label_starts: Ints, cursors: Ints, ends: Bytes, count: int) -> int:
    """What a piece copies beyond its cell or label is overwritten by the next."""
    length = 0
    for _ in range(count):
        for column in range(len(ends) + 1):
            start, size = label_starts[column], label_starts[column + 1] - label_starts[column]
            for done in range(0, size, PIECE):
                copy_piece(lines, length + done, text, start + done, 0)
            length += size
            if column < len(ends):
                place, size = cursors[column], PIECE
                while size == PIECE:
                    size = copy_piece(lines, length, text, place, ends[column])
                    place, length = place + size, length + size
                cursors[column] = place + 1
    return length
