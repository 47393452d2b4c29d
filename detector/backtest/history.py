"""A replayed history, held as columns so that it can be scored again and drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from detector.backtest.readings import Readings
from detector.model.results import Event, RowState
from detector.model.rows import NO_TIME, Ints, Rows, iso_time

Mask = NDArray[np.bool_]

SECOND = 10**9
DAY = 86_400 * SECOND
LONG_GAP_STEPS = 10
"""A gap of over a day, and over this many usual steps, is a hole in the history rather than a quiet time."""


class Codes(dict[str, int]):
    """Numbers texts in the order in which they are first met."""

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]

    def encode(self, texts: Sequence[str] | None, count: int) -> Ints:
        if texts is None:
            return np.full(count, self[""])
        return np.fromiter(map(self.__getitem__, texts), np.int64, count)


@dataclass
class Column:
    """A text for each row, as a place in `texts`."""

    texts: list[str]
    code: Ints


@dataclass
class History:
    """Every decoded row, in the order read. "A row" is a place in that order."""

    batches: list[Rows]
    key: Column
    mode: Column
    label: Column
    state: NDArray[np.int8]
    rejects: int

    def __post_init__(self) -> None:
        self.offset = np.concatenate([batch.offset for batch in self.batches])
        self.judged: Mask = self.state == RowState.SCORED
        self.warming: Mask = self.state == RowState.WARMING
        self.readings = Readings(self.batches)
        self._first_rows = np.cumsum([0, *map(len, self.batches)])
        kept = np.flatnonzero(self.state != RowState.REJECTED)
        self.by_key = kept[np.argsort(self.key.code[kept], kind="stable")]
        self._key_starts = np.searchsorted(self.key.code[self.by_key], np.arange(len(self.key.texts) + 1))
        time = np.concatenate([np.full(len(b), NO_TIME) if b.time is None else b.time for b in self.batches])
        self.timed = bool(np.mean(time != NO_TIME) > 0.5)
        self.clock: Ints = _carried_forward(time) if self.timed else self._record_numbers()
        """Nanoseconds if the history is `timed`, or else record numbers."""
        self.start, self.end = (int(limit(self.clock[kept])) for limit in (np.min, np.max))

    def __len__(self) -> int:
        return len(self.state)

    def rows_of(self, key: int) -> Ints:
        """The rows that a key's model took."""
        return self.by_key[self._key_starts[key] : self._key_starts[key + 1]]

    @cached_property
    def keys(self) -> list[int]:
        """The keys that have a model."""
        return np.flatnonzero(np.diff(self._key_starts)).tolist()

    @cached_property
    def place(self) -> Ints:
        """Each row's place in `by_key`."""
        place = np.zeros(len(self), np.int64)
        place[self.by_key] = np.arange(len(self.by_key))
        return place

    @cached_property
    def rank(self) -> Ints:
        """Each row's place among the rows of its key."""
        return self.place - self._key_starts[self.key.code]

    @cached_property
    def steps(self) -> Ints:
        """The clock's advance from each row to the next of its key."""
        return self._advances(self.clock)

    @cached_property
    def usual_step(self) -> int:
        forward = self.steps[self.steps > 0]
        return int(np.median(forward)) if len(forward) else 1

    @cached_property
    def days(self) -> float | None:
        """The calendar time during which any key was past its warm-up, without the holes."""
        if not self.timed:
            return None
        watched = ~self.warming & (self.state != RowState.REJECTED)
        gaps = np.diff(np.sort(self.clock[watched]))
        return float(gaps[gaps <= max(DAY, LONG_GAP_STEPS * self.usual_step)].sum()) / DAY or None

    def time(self, clock: int) -> str | None:
        return iso_time(int(clock)) if self.timed else None

    def row_of(self, event: Event, batch: int) -> int:
        """The row that an event names. `batch` gave the event, so a row that is not there is the key's last before."""
        rows = self.rows_of(self._key_codes[event.key or ""])
        first, stop = np.searchsorted(rows, self._first_rows[batch : batch + 2])
        own = rows[first:stop]
        named = self.offset[own] == event.offset
        if event.index is not None and (index := self.batches[batch].index) is not None:
            named &= index[own - self._first_rows[batch]] == event.index
        return int(own[named.argmax()] if named.any() else rows[max(first - 1, 0)])

    @cached_property
    def _key_codes(self) -> dict[str, int]:
        return {text: code for code, text in enumerate(self.key.texts)}

    def _record_numbers(self) -> Ints:
        """Offsets, unless a key runs on from one file into the next, where they start again."""
        return np.arange(len(self)) if np.any(self._advances(self.offset) < 0) else self.offset

    def _advances(self, column: Ints) -> Ints:
        return np.diff(column[self.by_key])[self.rank[self.by_key[1:]] > 0]


def _carried_forward(time: Ints) -> Ints:
    """A row with no time takes that of the row before."""
    known = time != NO_TIME
    return time[np.maximum.accumulate(np.where(known, np.arange(len(time)), known.argmax()))]
