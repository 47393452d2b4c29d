"""Which records were faulty, by a label field or by known intervals."""

import fnmatch
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detector.backtest.history import NEVER, History, Mask
from detector.backtest.tape import Tape
from detector.decode.record import shown
from detector.decode.values import number
from detector.errors import UsageError
from detector.model.results import RowState
from detector.model.rows import Ints
from detector.text import listed

log = logging.getLogger(__name__)

HEALTHY_WORDS = frozenset({"", "no", "n", "f", "none", "null", "normal", "nominal", "ok", "good", "healthy", "benign"})
PIECES_AT_ONCE = 2**17
"""Faulty rows that are gathered before they are joined into runs."""


@dataclass(frozen=True, slots=True)
class Fault:
    """A known fault. `start` and `end` are on the history's clock, and both belong to it."""

    start: int
    end: int
    key: str | None = None
    """A key or a glob of keys. None is every key."""
    sensors: tuple[str, ...] = ()
    note: str = ""
    place: str = ""
    """Where the user wrote it."""


class Known(NamedTuple):
    """A fault with its keys and rows, as in Truth."""

    fault: Fault
    keys: Sequence[int]
    rows: range


@dataclass
class Truth:
    """The faults that a detector had a chance to catch."""

    faults: list[Fault]
    keys: list[Sequence[int]]
    """Of each fault."""
    rows: list[range]
    """For each fault, the rows that it lies within. Other keys' rows, and other times', may lie there too."""
    faulty: Tape
    uncounted: list[Known]
    """Faults left out: in a warm-up, while a machine was off, or outside the history."""
    states: Ints
    """The faulty rows, counted by their state."""

    @property
    def judged(self) -> int:
        """How many faulty rows were judged."""
        return int(self.states[RowState.SCORED])

    @property
    def known(self) -> list[Known]:
        """The faults that count, and after them the others."""
        return [*map(Known, self.faults, self.keys, self.rows), *self.uncounted]


def from_labels(history: History, field: str, healthy: Sequence[str] = ()) -> Truth:
    """A fault is an unbroken run of a key's records that are labelled faulty."""
    is_faulty, tape = _faulty_values(history.labels, field, healthy), Tape()
    pieces, size = [np.zeros((8, 0), np.int64)], 0
    for part in history.parts():
        tape.append({"faulty": (faulty := is_faulty[part.label])})
        own = part[faulty & part.kept]
        pieces.append(np.array([own.place, own.row, own.clock, own.place, own.row, own.clock, own.key, own.judged]))
        if (size := size + len(own)) > pieces[0].shape[1] + PIECES_AT_ONCE:
            pieces, size = [_joined(pieces)], 0
    _, firsts, starts, _, lasts, ends, keys, judged = _joined(pieces).tolist()
    faults = [Fault(start, end, history.key_names[key]) for start, end, key in zip(starts, ends, keys, strict=True)]
    rows = [range(first, last + 1) for first, last in zip(firsts, lasts, strict=True)]
    return _truth(history, faults, [[key] for key in keys], rows, judged, tape)


def _joined(pieces: list[Ints]) -> Ints:
    """Joins runs that follow each other. A run is a column: its least place, row and clock, its greatest, its key, and
    whether any of it was judged."""
    runs = np.concatenate(pieces, axis=1)
    runs = runs[:, np.argsort(runs[0])]
    if not runs.size:
        return runs
    firsts = np.flatnonzero(np.append(True, (runs[0, 1:] != runs[3, :-1] + 1) | (runs[6, 1:] != runs[6, :-1])))
    return np.vstack([np.minimum.reduceat(runs[:3], firsts, axis=1), np.maximum.reduceat(runs[3:], firsts, axis=1)])


def from_intervals(history: History, faults: Sequence[Fault]) -> Truth:
    """An interval with no usable record in it still counts if it lies between two judged ones: it is an outage."""
    codes = {history.key_names[key]: key for key in history.keys}
    matched = {fault.key: fault for fault in reversed(faults)}
    keys_by_name = {name: _keys_of(fault, codes) for name, fault in matched.items()}
    keys = [keys_by_name[fault.key] for fault in faults]
    if not any(fault.start <= history.end and fault.end >= history.start for fault in faults):
        first, last, start = (
            history.time(at) or f"record {at}" for at in (history.start, history.end, faults[0].start)
        )
        raise UsageError(
            f"no fault lies within the history, which runs from {first} to {last}; "
            f"{faults[0].place} is read as starting at {start}"
        )
    tape, has_rows, counts = Tape(), np.zeros(len(faults), np.bool_), np.zeros(len(faults), np.bool_)
    spans = spans_of(faults)
    for part in history.parts():
        faulty, kept, judged = np.zeros(len(part), np.bool_), part.kept, part.judged
        for at, rows in during(part.clock, spans):
            rows = rows[np.isin(part.key[rows], keys[at])]
            faulty[rows] = True
            has_rows[at] |= kept[rows].any()
            counts[at] |= judged[rows].any()
        tape.append({"faulty": faulty})
    for at in np.flatnonzero(~has_rows).tolist():
        counts[at] = history.first_verdict[keys[at]].min() < faults[at].start < history.end
    return _truth(history, faults, keys, [range(len(history))] * len(faults), counts.tolist(), tape)


def spans_of(faults: Sequence[Fault]) -> Ints:
    """Their starts and their ends."""
    return np.array([(fault.start, min(fault.end, NEVER)) for fault in faults], np.int64).reshape(-1, 2).T


def during(clock: Ints, spans: Ints) -> Iterator[tuple[int, Ints]]:
    """For each span that holds any of the clocks: its number, and their places."""
    order = np.argsort(clock, kind="stable")
    firsts, stops = clock[order].searchsorted(spans[0]), clock[order].searchsorted(spans[1], "right")
    return ((number, order[firsts[number] : stops[number]]) for number in np.flatnonzero(firsts < stops).tolist())


def _truth(
    history: History,
    faults: Sequence[Fault],
    keys: Sequence[Sequence[int]],
    rows: list[range],
    counts: list[bool],
    faulty: Tape,
) -> Truth:
    by_start = sorted(range(len(faults)), key=lambda i: faults[i].start)
    kept = [i for i in by_start if counts[i]]
    states = np.sum(
        [np.bincount(part.state[part.faulty], minlength=len(RowState)) for part in history.parts(faulty)], axis=0
    )
    return Truth(
        [faults[i] for i in kept],
        [keys[i] for i in kept],
        [rows[i] for i in kept],
        faulty,
        [Known(faults[i], keys[i], rows[i]) for i in by_start if not counts[i]],
        states,
    )


def _keys_of(fault: Fault, codes: dict[str, int]) -> list[int]:
    if fault.key is None:
        return list(codes.values())
    matched = [fault.key] if fault.key in codes else [key for key in codes if fnmatch.fnmatchcase(key, fault.key)]
    if not matched:
        known = "the history has no keys; see --key" if list(codes) == [""] else f"the keys are {_some(list(codes))}"
        raise UsageError(f"{fault.place}: no key is {fault.key!r}; {known}")
    return [codes[key] for key in matched]


def _faulty_values(values: list[str], field: str, healthy: Sequence[str]) -> Mask:
    """Which of a label field's values mark a fault."""
    meanings = [_meaning(value) for value in values]
    if meanings == [""]:
        raise UsageError(f"no record has a value in the label field {field!r}")
    if not healthy and any(isinstance(meaning, float) and meaning < 0 for meaning in meanings):
        raise UsageError(f"the label {field!r} is {_some(values)}: say which values are healthy with --healthy")
    good = {"", *map(_meaning, healthy)} if healthy else {0.0, *HEALTHY_WORDS}
    faulty = np.array([meaning not in good for meaning in meanings])
    if len(set(meanings)) == 1:
        raise UsageError(f"the label {field!r} is {values[0]!r} in every record, so it tells no fault from health")
    if faulty.all():
        raise UsageError(f"the label {field!r} is {_some(values)}: say which values are healthy with --healthy")
    if not faulty.any():
        raise UsageError(f"the label {field!r} marks no fault: it is only ever {_some(values)}")
    if not set(meanings) <= {"", 0.0, 1.0}:
        log.info("a record is faulty where %r is %s", field, _some(np.array(values, object)[faulty].tolist()))
    return faulty


def _meaning(value: str) -> float | str:
    """Equal for `1`, `1.0`, `1,0` and `true`, and for words that differ only in case."""
    text = value.strip().casefold()
    amount = number(text.replace(",", "."), None)
    return ("" if text == "nan" else text) if math.isnan(amount) else float(amount)


def _some(texts: list[str]) -> str:
    return listed(list(map(shown, texts)))
