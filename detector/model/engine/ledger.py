"""The open incidents, and the events that begin, adopt and end them."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from detector.model.engine import wording
from detector.model.kernel.layout import ADOPTED, FIRING, SUPERSEDED
from detector.model.stages.work import NO_DATA
from detector.model.engine.keys import Keys, Open, Subject
from detector.model.engine.names import digest
from detector.model.results import KINDS, Blame, Event
from detector.model.rows import NO_TIME, Rows, iso_time

SILENCE = Subject("", NO_DATA, 0)


class Moment(NamedTuple):
    """Where in the stream an event belongs."""

    offset: int
    time: int
    part: int | None = None
    """The row's index in its message."""


def moment_of(rows: Rows, row: int) -> Moment:
    return Moment(int(rows.offset[row]), NO_TIME if rows.time is None else int(rows.time[row]), rows.index_of(row))


def blame(name: str, observed: float, expected: float, share: float) -> Blame:
    """The kernel's NaN and infinities mean "unknown"."""
    finite = math.isfinite
    return Blame(name, observed if finite(observed) else None, expected if finite(expected) else None, share)


class Ledger:
    def __init__(self, keys: Keys, work: np.void, group: str, place: str) -> None:
        self._keys, self._work, self._group, self._place = keys, work, group, place
        self.silence: Open | None = None
        """The `no_data` incident of the whole stream."""

    @property
    def _rows(self) -> int:
        return int(self._work["rows"])

    def all(self) -> list[Event]:
        """The latest event of each open incident, oldest incident first."""
        found = [entry for entries in self._keys.incidents.values() for entry in entries.values()]
        found += [self.silence] if self.silence else []
        return [entry.event for entry in sorted(found, key=lambda entry: (entry.born, entry.event.id))]

    def step(self, slot: int, subject: Subject, status: int, sensors: list[Blame], at: Moment) -> list[Event]:
        """The event for one of the kernel's notes."""
        if status == FIRING:
            return [self.fire(slot, subject, sensors, wording.summary(KINDS[subject.kind], "firing", sensors), at)]
        if status != ADOPTED:
            return self.resolve(slot, subject, "superseded" if status == SUPERSEDED else "recovered", at, sensors)
        entry = self._keys.incidents[slot][subject]
        entry.event = _next(entry.event, None, at, sensors)
        return [entry.event]

    def fire(self, slot: int, subject: Subject, sensors: list[Blame], summary: str, at: Moment) -> Event:
        key, record = self._keys.names[slot], self._keys.records[slot]
        # An evicted key counts its rows from 0 again, so then only the time tells its incidents apart.
        again = [str(at.time)] if math.isfinite(self._work["evict_after"]) else []
        kind, first = KINDS[subject.kind], sensors[0].name if sensors else ""
        event = self._first(
            (key, kind, first, str(record["rows"]), subject.mode, *again), key, kind, sensors, summary, at
        )
        event.mode = subject.mode or None
        self._keys.incidents.setdefault(slot, {})[subject] = Open(self._rows, event)
        record["open"] += subject != SILENCE
        record["changed"] = True
        return event

    def resolve(
        self, slot: int, subject: Subject, reason: str, at: Moment, sensors: list[Blame] | None = None
    ) -> list[Event]:
        """The event that ends an incident, if it is open."""
        entries, record = self._keys.incidents.get(slot, {}), self._keys.records[slot]
        if subject not in entries:
            return []
        last = entries.pop(subject).event
        if not entries:
            del self._keys.incidents[slot]
        record["open"] -= subject != SILENCE
        record["changed"] = True
        return [_next(last, reason, at, sensors or last.sensors)]

    def fire_silence(self, summary: str, at: Moment) -> Event:
        event = self._first((self._place, str(self._rows)), None, "no_data", [], summary, at)
        self.silence = Open(self._rows, event)
        return self.silence.event

    def resolve_silence(self, reason: str, at: Moment) -> list[Event]:
        entry, self.silence = self.silence, None
        return [_next(entry.event, reason, at, [])] if entry else []

    def _first(
        self, identity: tuple[str, ...], key: str | None, kind: str, sensors: list[Blame], summary: str, at: Moment
    ) -> Event:
        return Event(
            id=digest(self._group, *identity).hex(),
            status="firing",
            kind=kind,
            key=key,
            offset=at.offset,
            index=at.part,
            time=iso_time(at.time),
            since=iso_time(at.time),
            summary=summary,
            sensors=sensors,
        )


def _next(last: Event, reason: str | None, at: Moment, sensors: list[Blame]) -> Event:
    return msgspec.structs.replace(
        last,
        status="resolved" if reason else "adopted",
        reason=reason,
        offset=at.offset,
        index=at.part,
        time=iso_time(at.time),
        summary=wording.summary(last.kind, reason or "adopted", sensors),
        sensors=sensors,
    )
