"""A replayed history. It lies on tape, so whatever is asked of it is answered by a pass through its parts."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.backtest.groups import Sample, Steps, found_in, spanned
from detector.backtest.recorder import Recorder
from detector.backtest.tape import Arrays, Tape
from detector.decode.settings import InputSettings
from detector.decode.times import DAY
from detector.model.results import RowState
from detector.model.rows import NO_TIME, Floats, Ints, iso_time

Mask = NDArray[np.bool_]

NEVER = np.iinfo(np.int64).max
LONG_GAP_STEPS = 10
"""A gap of over a day, and over this many usual steps, is a hole in the history rather than a quiet time."""


class Point(NamedTuple):
    """One row of a history."""

    row: int
    key: int
    mode: int
    place: int
    clock: int


class Part:
    """Some rows of a history, by column. Indexing it chooses rows."""

    row: Ints
    """The row's number in the order read."""
    place: Ints
    """Its number if the rows are taken key by key; -1 if its model rejected it."""
    clock: Ints
    """Nanoseconds if the history is `timed`, or else record numbers."""
    key: Ints
    mode: Ints
    label: Ints
    """With `key` and `mode`, a place in the history's list of such texts."""
    state: NDArray[np.int8]
    offset: Ints
    index: Ints
    layout: Ints
    address: Ints
    """With `layout`, where the row's readings are."""
    score: Floats
    alarm: Mask
    """With `score`, from a run's tape."""
    faulty: Mask
    """From the tape of the known faults."""

    def __init__(self, columns: Arrays) -> None:
        vars(self).update(columns)

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, which: Any) -> "Part":
        return Part({name: column[which] for name, column in vars(self).items()})

    @classmethod
    def joined(cls, parts: Sequence["Part"]) -> "Part":
        return cls({name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})

    @property
    def judged(self) -> Mask:
        return self.state == RowState.SCORED

    @property
    def kept(self) -> Mask:
        """The rows that their models took."""
        return self.state != RowState.REJECTED

    def point(self, at: int) -> Point:
        row, key, mode, place, clock = (
            int(each[at]) for each in (self.row, self.key, self.mode, self.place, self.clock)
        )
        return Point(row, key, mode, place, clock)


class History:
    """Every decoded row. In memory it has only a few numbers for each key."""

    def __init__(self, recorder: Recorder, inputs: InputSettings, fitted: Mapping[str, bytes]) -> None:
        self.inputs, self.fitted = inputs, fitted
        """How it was read, and the saved models that judged its first row, if any."""
        self._recorder, self.batches = recorder, recorder.batches
        self.rejects, self.values, self.sensor_names = recorder.rejects, recorder.values, recorder.sensor_names
        self.key_names, self.labels, self.layouts = list(recorder.keys), list(recorder.labels), list(recorder.layouts)
        self.modes = len(recorder.modes)
        counts = np.pad(recorder.ranks.counts, (0, len(self.key_names)))[: len(self.key_names)]
        self.key_starts: Ints = np.append(0, counts.cumsum())
        """The first `place` of each key, and after them the count of all."""
        self.keys: list[int] = np.flatnonzero(counts).tolist()
        """Those that have a model."""
        self.timed = recorder.timed_rows > recorder.rows / 2
        self._by_offset = not self.timed and self._offsets_rise()
        self._survey()

    def __len__(self) -> int:
        return self._recorder.rows

    def parts(self, *beside: Tape) -> Iterator[Part]:
        """The batches, in the order read, with the columns of further tapes."""
        first = 0
        for number, columns in enumerate(self._recorder.columns):
            row, rank, time = first + np.arange(len(columns["key"])), columns.pop("rank"), columns.pop("time")
            columns |= {"row": row, "place": np.where(rank < 0, -1, self.key_starts[columns["key"]] + rank)}
            numbers = columns["offset"] if self._by_offset else row
            columns["clock"] = np.where(time == NO_TIME, self._recorder.first_time, time) if self.timed else numbers
            for tape in beside:
                columns |= tape[number]
            yield Part(columns)
            first += len(row)

    def gather(self, numbers: Any, *beside: Tape, by: Literal["place", "row"] = "place") -> Part:
        """The rows with these numbers, in their order. Only `row` can name one that was rejected."""
        wanted = np.unique(np.asarray(numbers, np.int64))
        found = Part.joined([part[found_in(wanted, getattr(part, by))[0]] for part in self.parts(*beside)])
        return found[np.argsort(getattr(found, by))[wanted.searchsorted(numbers)]]

    def points(self, places: Sequence[int]) -> list[Point]:
        return list(map(self.gather(places).point, range(len(places)))) if places else []

    def model_of(self, rows: Part | Point) -> Any:
        """A number for each key in each mode."""
        return rows.key * np.int64(self.modes) + rows.mode

    def sensors(self, rows: Part) -> list[str]:
        """The names that these rows have a place for."""
        return sorted({name for layout in np.unique(rows.layout) for name in self.layouts[layout]})

    def table(self, rows: Part, names: Sequence[str], expected: Tape | None = None) -> Floats:
        """These sensors' readings at a few rows, or what a run `expected` of them. NaN where there is none."""
        tape = self._recorder.readings if expected is None else expected
        assert tape is not None
        table, layouts = np.full((len(rows), len(names)), np.nan), rows.layout
        column_of = {name: column for column, name in enumerate(names)}
        for layout in np.unique(layouts).tolist():
            own, width = np.flatnonzero(layouts == layout), len(self.layouts[layout])
            pairs = [(i, column_of[name]) for i, name in enumerate(self.layouts[layout]) if name in column_of]
            inner, outer = np.array(pairs, np.int64).reshape(-1, 2).T
            values = [tape.read(np.float64, width, address)[inner] for address in rows.address[own].tolist()]
            table[np.ix_(own, outer)] = values
        return np.where(np.isfinite(table), table, np.nan)

    def values_at(self, addresses: Ints, widths: Ints) -> Floats:
        """All the values of some rows of one batch, a row after another."""
        tape = self._recorder.readings
        assert tape is not None
        if not len(addresses):
            return np.zeros(0)
        starts = (addresses - addresses.min()) // np.float64().itemsize
        values = tape.read(np.float64, int((starts + widths).max()), int(addresses.min()))
        return values[spanned(starts, starts + widths)]

    @cached_property
    def days(self) -> float | None:
        """The calendar time during which any key was past its warm-up, without the holes."""
        if not self.timed:
            return None
        hole, starts, ends = max(DAY, LONG_GAP_STEPS * self.usual_step), np.zeros(0, np.int64), np.zeros(0, np.int64)
        for part in self.parts():
            if len(clock := part.clock[part.kept & (part.state != RowState.WARMING)]):
                starts, ends = np.sort(np.append(starts, clock)), np.sort(np.append(ends, clock))
                apart = starts[1:] - ends[:-1] > hole
                starts, ends = starts[np.append(True, apart)], ends[np.append(apart, True)]
        return float((ends - starts).sum()) / DAY or None

    def time(self, clock: int) -> str | None:
        return iso_time(int(clock)) if self.timed else None

    def _offsets_rise(self) -> bool:
        """They do not if a key runs on from one file into the next, where they start again."""
        steps = Steps(len(self.key_names))
        return all(
            (steps.take(columns["key"][kept], columns["offset"][kept]) >= 0).all()
            for columns in self._recorder.columns
            if (kept := columns["rank"] >= 0).any()
        )

    def _survey(self) -> None:
        count = len(self.key_names)
        self.earliest, self.latest, self.first_verdict = (np.full(count, far) for far in (NEVER, -NEVER, NEVER))
        """Clocks by key. One that has no verdict has NEVER."""
        self.states = np.zeros(len(RowState), np.int64)
        self.steps_back = self.longest_back = 0
        steps, all_steps, forward = Steps(count), Steps(count), Sample()
        for part in self.parts():
            self.states += np.bincount(part.state, minlength=len(RowState))
            key, clock = part.key[part.kept], part.clock[part.kept]
            np.minimum.at(self.earliest, key, clock)
            np.maximum.at(self.latest, key, clock)
            np.minimum.at(self.first_verdict, part.key[part.judged], part.clock[part.judged])
            step = steps.take(key, clock)
            forward.take(step[step > 0])
            step = all_steps.take(part.key, part.clock)  # the model rejects some rows for being late
            self.steps_back += int((step < 0).sum())
            self.longest_back = max(self.longest_back, -int(step.min(initial=0)))
        self.start, self.end = int(self.earliest.min()), int(self.latest.max())
        self.judged = int(self.states[RowState.SCORED])
        self.usual_step = int(np.median(forward.values)) if len(forward.values) else 1
