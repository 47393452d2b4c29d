"""Puts an export in the order of its times, if it has the newest first, lists series in turn, or has no order.

The records wait in a temporary file. Memory holds a few numbers for each.
"""

import os
import sys
import tempfile
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import IO

import msgspec
import numpy as np

from detector.decode.batch import assemble
from detector.decode.keyed import Keyed
from detector.decode.lines import Lines
from detector.decode.names import fields_in
from detector.decode.parser import Parser
from detector.decode.preview import Preview
from detector.decode.reading import Reading
from detector.decode.reading_batch import BatchReader
from detector.decode.record import Framing
from detector.decode.roles import Roles
from detector.decode.wall_clock import Passage, WallClock
from detector.errors import DetectorError
from detector.model.rows import NO_TIME, Ints
from detector.records import Messages
from detector.sources.chunks import CHUNK
from detector.state.marks import Part

NEWEST_FIRST, BY_SERIES, SHUFFLED = "has the newest first", "lists one series after another", "has no order in time"
BACK_PER_FORWARD = 4
"""A file with so many more steps back than forward has the newest first."""
SHUFFLED_SHARE, FEWEST_SHUFFLED = 0.3, 10
"""A file has no order if this share of its steps go back, and this many. One in two do so by chance."""
SHORTEST_RUN = 3
"""Records of one series in a row, on average, in a file that lists them one after another."""


def steps_back(preview: Preview) -> int:
    """How many, if the preview has the newest first. Otherwise 0."""
    back, forward, ends_earlier = _steps(preview)
    return back if back > max(1, BACK_PER_FORWARD * forward) and ends_earlier else 0


def is_shuffled(preview: Preview) -> bool:
    """As a query with no ORDER BY leaves its rows. Nearly all of them would be rejected as late."""
    back, forward, _ = _steps(preview)
    return back >= max(FEWEST_SHUFFLED, SHUFFLED_SHARE * (back + forward)) and not preview.roles.inputs.lateness


def _steps(preview: Preview) -> tuple[int, int, bool]:
    """How often time goes back and forward within a series, and whether the last time is no later than the first."""
    timed = np.flatnonzero(preview.times != NO_TIME)
    times, series = preview.times[timed], _numbered(_series(preview))[timed]
    order = np.argsort(series, kind="stable")
    steps = np.diff(times[order])[np.diff(series[order]) == 0]
    if not steps.any():
        steps = np.diff(times)
    return int((steps < 0).sum()), int((steps > 0).sum()), bool(len(times) and times[-1] <= times[0])


def may_be_by_series(preview: Preview) -> bool:
    """Whether narrow records start with long runs of one sensor."""
    if not (preview.plan and preview.roles.inputs.pivot) or preview.roles.inputs.lateness:
        return False
    series = _numbered(_series(preview))
    changes = int(np.count_nonzero(np.diff(series)))
    return changes == 0 or (changes <= len(series) / SHORTEST_RUN and _starts_over(series, preview.times))


def in_order(
    batches: Iterable[Sequence[bytes]], roles: Roles, framing: Framing, by_series: bool, parts: list[Part]
) -> Iterator[Sequence[bytes]]:
    """The records, oldest first. While some are being taken in, an empty batch comes for each.

    The `parts` that earlier runs read keep their order and come first, so that a count of records still means the same
    ones. The rest is added to that list before its first record comes.
    """
    rest = _Rest(batches)
    for number, part in enumerate(parts):
        if part.is_moved:
            with _spool(framing.path) as spool:
                yield from spool.fill(rest.take(part.records))
                parts[number] = part._replace(records=len(spool))  # an older copy of the file has fewer
                yield from spool.read(_order(spool, part, roles, framing, by_series=False)[0])
        else:
            yield from rest.take(part.records)
    was_moved, newest_first = any(part.is_moved for part in parts), framing.reordered == NEWEST_FIRST
    if not (framing.reordered or was_moved):
        yield from rest.take()
        return
    must_sort = framing.reordered == SHUFFLED or was_moved or (by_series and bool(framing.join))
    with _spool(framing.path) as spool:
        yield from spool.fill(rest.take())
        if len(spool):
            order, part = _order(spool, Part(len(spool), newest_first, must_sort), roles, framing, by_series)
            if parts and not parts[-1].is_moved and not part.is_moved:
                part = Part(parts.pop().records + part.records)
            parts.append(part)
            yield from spool.read(order)


def _order(spool: "_Spool", part: Part, roles: Roles, framing: Framing, by_series: bool) -> tuple[Ints, Part]:
    """The records' places in order, and what it took. `by_series`: sort them also if their series start over."""
    order = np.arange(len(spool))[:: -1 if part.reversed else 1]
    if part.sorted or by_series:
        batches = (Messages(lines, np.arange(len(lines)), framing=framing) for lines in spool.read(order))
        series, times = series_and_times(batches, roles)
        if part.sorted or _starts_over(series, times):
            order, part = order[np.argsort(times, kind="stable")], part._replace(sorted=True)
    return order, part if (np.diff(order) < 0).any() else Part(len(order))


class _Rest:
    """Batches that can be taken up to any record."""

    def __init__(self, batches: Iterable[Sequence[bytes]]) -> None:
        self._batches = iter(batches)
        self._left: Sequence[bytes] = ()

    def take(self, count: int = sys.maxsize) -> Iterator[Sequence[bytes]]:
        while count:
            batch: Sequence[bytes] | None = self._left if len(self._left) else next(self._batches, None)
            if batch is None:
                return
            batch, self._left = (batch[:count], batch[count:]) if len(batch) > count else (batch, ())
            count -= len(batch)
            yield batch


@contextmanager
def _spool(path: str) -> Iterator["_Spool"]:
    try:
        with tempfile.TemporaryFile() as file:
            yield _Spool(file)
    except OSError as error:
        problem = f"cannot put {path} in order in {tempfile.gettempdir()}: {error.strerror}"
        raise DetectorError(f"{problem}. Set TMPDIR to a folder with room for it") from None


class _Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._edges = np.zeros(1, np.int64)

    def __len__(self) -> int:
        return len(self._edges) - 1

    def fill(self, batches: Iterable[Sequence[bytes]]) -> Iterator[Lines]:
        """Gives an empty batch for each that it takes."""
        sizes = [self._edges]
        for records in map(list, batches):
            self._file.write(b"".join(records))
            sizes.append(np.fromiter(map(len, records), np.int64, len(records)))
            yield Lines.of([])
        self._file.flush()
        self._edges = np.concatenate(sizes).cumsum()

    def read(self, order: Ints) -> Iterator[Lines]:
        descriptor = self._file.fileno()
        for first in range(0, len(order), 2**15):
            starts = self._edges[places := order[first : first + 2**15]]
            sizes = self._edges[places + 1] - starts
            cuts = np.flatnonzero(np.diff(sizes.cumsum() // CHUNK)) + 1
            for start, stop in pairwise([0, *cuts.tolist(), len(sizes)]):
                spans = zip(sizes[start:stop].tolist(), starts[start:stop].tolist(), strict=True)
                yield Lines.of([os.pread(descriptor, size, place) for size, place in spans])


def _series(preview: Preview) -> Sequence[Hashable]:
    if preview.plan and preview.plan.pivot:
        return list(zip(preview.keys, preview.texts(preview.plan.pivot[0]), strict=True))
    return preview.keys


def _numbered(names: Iterable[Hashable]) -> Ints:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)


def _starts_over(series: Ints, times: Ints) -> bool:
    """Whether time often turns round where the series changes."""
    steps, changes = np.sign(np.diff(times.astype(np.float64))), np.diff(series) != 0
    usual = -1 if steps[~changes].sum() < 0 else 1
    return bool(changes.any() and np.mean(steps[changes] == -usual) >= 1 / BACK_PER_FORWARD)


def series_and_times(batches: Iterable[Messages], roles: Roles) -> tuple[Ints, Ints]:
    """Each record's series, as a hash, and its time. One that cannot be read stays behind the one before it."""
    key = ",".join([*fields_in(roles.inputs.key), *roles.pivot[:1]]) if roles.inputs.pivot else roles.inputs.key
    inputs = msgspec.structs.replace(
        roles.inputs, key=key, ignore=(*roles.inputs.ignore, *roles.pivot[1:]), sensors=("",), pivot=(), grid=None,
        lateness=0.0, max_age=None, mode=None, label=None, off_when=None,
    )  # fmt: skip
    roles = Roles(inputs, roles.max_sensors)
    parser, reading = Parser(roles), Reading(roles, WallClock(Keyed("", Passage, 2**62, None), 0, 1))
    all_series, all_times = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for messages in batches:
        count = len(messages.offsets)
        batch = BatchReader(replace(messages, offsets=np.arange(count)), parser, reading, None)
        batch.read(by_column=True)
        rows = assemble(batch.blocks, batch.rows, inputs).rows
        series, times = np.zeros(count, np.int64), np.full(count, NO_TIME)
        series[rows.offset], times[rows.offset] = list(map(hash, rows.keys)) if rows.keys else 0, rows.time
        all_series.append(series)
        all_times.append(times)
    series, times = np.concatenate(all_series), np.concatenate(all_times)
    last_read = np.maximum.accumulate(np.where(times == NO_TIME, 0, np.arange(len(times))))
    return series[last_read], times[last_read]
