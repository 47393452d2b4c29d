"""What goes into the engine: a columnar batch of rows of mixed keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

NO_TIME = -(2**63)
"""The time of a row that has none. It is also numpy's NaT."""

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


@dataclass(slots=True)
class Rows:
    """Row i has the sensors `layouts[layout[i]]`, and its values start at `values[start[i]]`.

    NaN or an infinity is a missing value, and means the same as a name that the row's layout lacks: a name
    becomes a key's sensor at its first finite value. So no verdict depends on how rows are grouped in batches.
    """

    layouts: Sequence[tuple[str, ...]]
    layout: Ints
    start: Ints
    values: Floats
    """Flat and contiguous. The engine does not change it."""
    offset: Ints
    keys: Sequence[str] | None = None
    """One per row. None gives every row the key ""."""
    time: Ints | None = None
    """Nanoseconds since 1970, or NO_TIME."""
    index: Ints | None = None
    """The row's place in its message, or -1 where the message holds one row."""
    modes: Sequence[str] | None = None
    """One per row. Each operating mode of a key has its own model."""
    off: NDArray[np.bool_] | None = None
    """Rows at which the machine is off, so that nothing is judged or learned."""

    def __len__(self) -> int:
        return len(self.layout)

    def index_of(self, row: int) -> int | None:
        return None if self.index is None or self.index[row] < 0 else int(self.index[row])

    @classmethod
    def from_table(cls, names: Sequence[str], table: Floats, offset: Ints) -> "Rows":
        """Rows that all have the same sensors. Set the optional columns afterwards."""
        count, width = table.shape
        values = np.ascontiguousarray(table, np.float64).reshape(-1)
        return cls([tuple(names)], np.zeros(count, np.int64), np.arange(count) * width, values, offset)


def iso_time(nanoseconds: int) -> str | None:
    """A row's time as the outputs spell it: UTC, with microseconds only if it has any.

    >>> iso_time(1_583_749_802_000_000_000)
    '2020-03-09T10:30:02Z'
    """
    if nanoseconds == NO_TIME:
        return None
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=nanoseconds // 1000)
    return moment.isoformat().replace("+00:00", "Z")
