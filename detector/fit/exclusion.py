"""Leaves the periods of a file like `--faults` out of a fit: their rows reach the model as if the machine were off."""

import logging
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from detector.backtest import fault_file, intervals
from detector.backtest.groups import Carried
from detector.backtest.truth import Fault, during, spans_of
from detector.decode.names import Patterns
from detector.decode.settings import InputSettings
from detector.errors import UsageError
from detector.model.rows import NO_TIME, Ints, Rows, iso_time
from detector.text import counted, listed

log = logging.getLogger(__name__)


class Exclusion:
    """Show it every batch, in order. The first row says whether the periods are times or record numbers."""

    def __init__(self, path: str, inputs: InputSettings) -> None:
        self._entries, self._inputs = fault_file.read(path, inputs), inputs
        self._periods: list[Fault] = []
        self._used = np.zeros(len(self._entries), np.bool_)
        self._timed = False
        self._times, self._numbers = Carried(), Numbers()

    def covers(self, rows: Rows) -> NDArray[np.bool_]:
        """For each row, whether it lies in a period of its key."""
        covered = np.zeros(len(rows), np.bool_)
        if not len(rows):
            return covered
        if not self._periods:
            self._timed = rows.time is not None and bool((rows.time != NO_TIME).any())
            self._periods = intervals.read(self._entries, self._inputs, self._timed)
            self._spans = spans_of(self._periods)
        keys = np.array(rows.keys or [""] * len(rows), object)
        for number, inside in during((self._times if self._timed else self._numbers).take(rows), self._spans):
            if (pattern := self._periods[number].key) is not None:
                own = _matching(pattern, set(keys[inside]))
                inside = inside[[key in own for key in keys[inside]]]
            covered[inside] = True
            self._used[number] |= len(inside) > 0
        return covered

    def check(self, keys: list[str]) -> None:
        """Call at the end. A period that names no key of the history is a slip that would teach a fault as normal."""
        unused = [period for period, used in zip(self._periods, self._used, strict=True) if not used]
        for period in unused:
            if period.key is not None and not _matching(period.key, keys):
                known = "the history has no keys; see --key" if keys == [""] else f"the keys are {listed(keys)}"
                raise UsageError(f"{period.place}: no key is {period.key!r}; {known}")
        if unused:
            start = iso_time(unused[0].start) if self._timed else f"record {unused[0].start}"
            first = f"{unused[0].place} is read as starting at {start}"
            if len(unused) == len(self._periods):
                raise UsageError(f"no period of --exclude holds a record of the history; {first}")
            log.warning("%s of --exclude held no record; %s", counted(len(unused), "period"), first)


class Numbers:
    """Records count from 0 in each file; or, once a key runs on from one file into another, on through the files."""

    def __init__(self) -> None:
        self._last_offset, self._file_start, self._runs_on = -1, 0, False
        self._earlier_keys: set[str] = set()
        self._keys: set[str] = set()

    def take(self, rows: Rows) -> Ints:
        if rows.offset[0] < self._last_offset:
            self._file_start += self._last_offset + 1
            self._earlier_keys |= self._keys
            self._keys = set()
        self._last_offset = int(rows.offset[-1])
        self._keys.update(keys := set(rows.keys or [""]))
        self._runs_on |= not keys.isdisjoint(self._earlier_keys)
        return self._file_start * self._runs_on + rows.offset


def _matching(pattern: str, keys: Iterable[str]) -> set[str]:
    wanted = Patterns([pattern])
    return {key for key in keys if key in wanted}
