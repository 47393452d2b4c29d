"""Puts an export in the order of its times, if it has the newest first, lists series in turn, or has no order.

The records wait in a temporary file. Memory holds a few numbers for each.
"""

import os
import tempfile
from collections.abc import Hashable, Iterable, Iterator, Sequence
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
    batches: Iterable[Sequence[bytes]], roles: Roles, framing: Framing, newest_first: bool, by_series: bool
) -> Iterator[Lines]:
    """The records, oldest first. Until all have been taken in, an empty batch comes for each."""
    try:
        with tempfile.TemporaryFile() as file:
            spool = _Spool(file)
            for batch in batches:
                spool.add(batch)
                yield Lines.of([])
            order = np.arange(spool.close())[:: -1 if newest_first else 1]
            if by_series:
                batches_read = (Messages(lines, np.arange(len(lines)), framing=framing) for lines in spool.read(order))
                series, times = series_and_times(batches_read, roles)
                if _starts_over(series, times) or framing.join or framing.reordered == SHUFFLED:
                    order = order[np.argsort(times, kind="stable")]
            yield from spool.read(order)
    except OSError as error:
        problem = f"cannot put {framing.path} in order in {tempfile.gettempdir()}: {error.strerror}"
        raise DetectorError(f"{problem}. Set TMPDIR to a folder with room for it") from None


class _Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._sizes: list[Ints] = [np.zeros(1, np.int64)]

    def add(self, records: Sequence[bytes]) -> None:
        records = list(records)
        self._file.write(b"".join(records))
        self._sizes.append(np.fromiter(map(len, records), np.int64, len(records)))

    def close(self) -> int:
        """End the writing, and count the records."""
        self._file.flush()
        self._edges, self._sizes = np.concatenate(self._sizes).cumsum(), []
        return len(self._edges) - 1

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
