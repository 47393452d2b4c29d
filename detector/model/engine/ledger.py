"""The open incidents, and the events that tell their story."""

import math
from typing import Any, NamedTuple

import msgspec

from detector.model.engine import marks, wording
from detector.model.engine.keys import Keys, Open, Subject
from detector.model.engine.names import digest
from detector.model.results import KINDS, Blame, Event
from detector.model.rows import NO_TIME, Rows, iso_time
from detector.model.stages.work import NO_DATA

SILENCE = Subject(NO_DATA, 0)


class Moment(NamedTuple):
    """Where in the stream an event belongs."""

    offset: int
    time: int
    part: int | None = None
    """The row's index in its message."""


def moment_of(rows: Rows, row: int) -> Moment:
    return Moment(int(rows.offset[row]), NO_TIME if rows.time is None else int(rows.time[row]), rows.index_of(row))


def blame(name: str, observed: float, expected: float, share: float, turn: float = 0.0) -> Blame:
    """The kernel's NaN and infinities mean "unknown". An angle is given within its first turn."""
    return Blame(name, _reading(observed, turn), _reading(expected, turn), share)


def _reading(x: float, turn: float) -> float | None:
    return (x % turn if turn else x) if math.isfinite(x) else None


class Ledger:
    def __init__(self, keys: Keys, stream: Any, group: str, place: str) -> None:
        self._keys, self._stream, self._group, self._place = keys, stream, group, place
        self.silence: Open | None = None
        """The `no_data` incident of the whole stream."""

    @property
    def _rows(self) -> int:
        return int(self._stream["rows"])

    def fire(
        self, slot: int, subject: Subject, sensors: list[Blame], summary: str, at: Moment, mode: str = ""
    ) -> Event:
        key, record = self._keys.names[slot], self._keys.records[slot]
        # An evicted key counts its rows from 0 again, so then only the time tells its incidents apart.
        again = [str(at.time)] if math.isfinite(self._stream["evict_after"]) else []
        kind, first = KINDS[subject.kind], sensors[0].name if sensors else ""
        event = self._first((key, kind, first, str(record["rows"]), mode, *again), key, kind, sensors, summary, at)
        event.mode = mode or None
        self._keys.incidents.setdefault(slot, {})[subject] = Open(
            self._rows, event, sensors, int(record["rows"]), at.time
        )
        record["open"] += subject != SILENCE
        record["changed"] = True
        return event

    def update(
        self,
        slot: int,
        subject: Subject,
        status: str,
        at: Moment,
        sensors: list[Blame],
        context: dict[str, float] | None,
    ) -> list[Event]:
        """The event that escalates or adopts an incident. One that flaps is not said to be adopted twice in a row."""
        entry = self._keys.incidents[slot][subject]
        if status == entry.event.status == "adopted":
            return []
        entry.event = _next(entry.event, status, None, at, sensors, context)
        return [entry.event]

    def resolve(
        self, slot: int, subject: Subject, reason: str, at: Moment, sensors: list[Blame] | None = None
    ) -> list[Event]:
        """The event that ends an incident, if it is open."""
        entries, record = self._keys.incidents.get(slot, {}), self._keys.records[slot]
        if subject not in entries:
            return []
        entry = entries.pop(subject)
        last = entry.event
        if reason in ("recovered", "superseded", "false"):
            marks.remember(self._keys, slot, marks.measure(self._keys, slot, subject, entry, at.time))
        if not entries:
            del self._keys.incidents[slot]
        record["open"] -= subject != SILENCE
        record["changed"] = True
        return [_next(last, "resolved", reason, at, sensors or last.sensors)]

    def fire_silence(self, summary: str, at: Moment) -> Event:
        event = self._first((self._place, str(self._rows)), None, "no_data", [], summary, at)
        self.silence = Open(self._rows, event)
        return self.silence.event

    def resolve_silence(self, reason: str, at: Moment) -> list[Event]:
        """The silence accounts for the gap before each key's next record."""
        entry, self.silence = self.silence, None
        if entry:
            self.excuse_gaps()
        return [_next(entry.event, "resolved", reason, at, [])] if entry else []

    def excuse_gaps(self) -> None:
        records = self._keys.records
        records["excused"] = records["changed"] = records["alive"]
        records["excused_at"] = records["time"]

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


def _next(
    last: Event,
    status: str,
    reason: str | None,
    at: Moment,
    sensors: list[Blame],
    context: dict[str, float] | None = None,
) -> Event:
    return msgspec.structs.replace(
        last,
        status=status,
        reason=reason,
        offset=at.offset,
        index=at.part,
        time=iso_time(at.time),
        summary=wording.summary(last.kind, reason or status, sensors, context),
        sensors=sensors,
        context=context,
    )
