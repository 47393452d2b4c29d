"""Which records were faulty, by a label field or by known intervals."""

import fnmatch
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detector.backtest.history import History, Mask
from detector.decode.record import shown
from detector.decode.values import number
from detector.errors import UsageError
from detector.model.rows import Ints
from detector.text import listed

log = logging.getLogger(__name__)

HEALTHY_WORDS = frozenset({"", "no", "n", "f", "none", "null", "normal", "nominal", "ok", "good", "healthy", "benign"})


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


@dataclass
class Truth:
    """The faults that a detector had a chance to catch."""

    faults: list[Fault]
    keys: list[Sequence[int]]
    """Of each fault."""
    rows: list[Ints]
    """The judged rows of each fault, rising."""
    faulty: Mask
    unjudged: int
    """Faults left out: in a warm-up, while a machine was off, or outside the history."""


def from_labels(history: History, field: str, healthy: Sequence[str] = ()) -> Truth:
    """A fault is an unbroken run of a key's records that are labelled faulty."""
    faulty = _faulty_values(history.label.texts, field, healthy)[history.label.code]
    marked = faulty[history.by_key]
    continues = marked & np.roll(marked, 1) & (history.rank[history.by_key] > 0)
    runs = np.split(history.by_key[marked], np.flatnonzero(~continues[marked])[1:]) if marked.any() else []
    keys = [int(history.key.code[run[0]]) for run in runs]
    faults = [
        Fault(int(history.clock[run].min()), int(history.clock[run].max()), history.key.texts[key])
        for run, key in zip(runs, keys, strict=True)
    ]
    rows = [run[history.judged[run]] for run in runs]
    return _truth(faults, [[key] for key in keys], rows, [len(own) > 0 for own in rows], faulty)


def from_intervals(history: History, faults: Sequence[Fault]) -> Truth:
    """An interval with no record in it still counts if it lies between two judged ones: it is an outage."""
    by_clock = np.argsort(history.clock, kind="stable")
    clock = history.clock[by_clock]
    codes = {history.key.texts[key]: key for key in history.keys}
    matched = {fault.key: fault for fault in reversed(faults)}
    keys_by_name = {name: _keys_of(fault, codes) for name, fault in matched.items()}
    keys = [keys_by_name[fault.key] for fault in faults]
    faulty = np.zeros(len(history), bool)
    rows, counts = [], []
    for fault, own in zip(faults, keys, strict=True):
        during = by_clock[np.searchsorted(clock, fault.start) : np.searchsorted(clock, fault.end, "right")]
        during = np.sort(during[np.isin(history.key.code[during], own)])
        faulty[during] = True
        rows.append(during[history.judged[during]])
        counts.append(len(rows[-1]) > 0 or (not len(during) and _is_outage(history, fault, own)))
    if not any(fault.start <= history.end and fault.end >= history.start for fault in faults):
        first, last, start = (
            history.time(at) or f"record {at}" for at in (history.start, history.end, faults[0].start)
        )
        raise UsageError(
            f"no fault lies within the history, which runs from {first} to {last}; "
            f"{faults[0].place} is read as starting at {start}"
        )
    return _truth(faults, keys, rows, counts, faulty)


def _truth(
    faults: Sequence[Fault], keys: Sequence[Sequence[int]], rows: list[Ints], counts: list[bool], faulty: Mask
) -> Truth:
    kept = sorted(np.flatnonzero(counts).tolist(), key=lambda i: faults[i].start)
    return Truth(
        [faults[i] for i in kept], [keys[i] for i in kept], [rows[i] for i in kept], faulty, len(faults) - len(kept)
    )


def _is_outage(history: History, fault: Fault, keys: Sequence[int]) -> bool:
    watched_before = (history.judged[rows] & (history.clock[rows] < fault.start) for rows in map(history.rows_of, keys))
    return fault.start < history.end and any(before.any() for before in watched_before)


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
