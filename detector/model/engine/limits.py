"""Limits: conditions of the user's own that page, whatever the model has learned.

For each key and limit, a *breach* begins at the first row where the condition is true. It fires once it has lasted for
the limit's duration, and ends at the first row where the condition is false. A row at which the condition is unknown
changes nothing. A hold starts the wait again, also one with no row in it, and leaves an open incident as it is.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from detector.condition import FALSE, TRUE, UNKNOWN, Condition
from detector.model.actions import Command
from detector.model.engine.names import digest, is_glob, matching, valid_readings
from detector.model.engine.steering import REASONS
from detector.model.engine.wording import duration
from detector.model.results import Blame, Event, KeyStatus, RowState, Verdicts
from detector.model.rows import NO_TIME, Floats, Ints, Rows, iso_time
from detector.model.settings import Limit, ModelSettings

HELD = -1.0
"""Beside the truth values of a condition: the row is held."""
NEVER = np.iinfo(np.int64).max
ENDINGS = {
    "recovered": "is back within its limit",
    "accepted": "was accepted by an operator",
    "reset": "was reset",
    "false": "was marked false by an operator",
    "superseded": "is no longer a limit",
}
"""What the summary says for each reason to resolve."""


class Breach(msgspec.Struct, omit_defaults=True):
    """A limit's condition is true for a key, as far as is known."""

    start: int | None = None
    """The earliest time of its rows, from which the wait is measured, or None while the key is held."""
    event: Event | None = None
    """The latest event of its incident, while that is open."""
    latest: tuple[int, int | None, str | None, list[Blame]] | None = None
    """The offset, index, time and readings of the latest row that continued the incident."""
    dismissed: bool = False
    """An operator ended the incident, and the limit stays quiet until the condition has been false."""


class Span(msgspec.Struct, array_like=True):
    start: int | None
    until: int | None


class Watch(msgspec.Struct, omit_defaults=True):
    """All that the limits remember of one key. A key that is within its limits and has no hold has none."""

    breaches: dict[str, Breach] = {}
    """By the limit's name."""
    holds: dict[str | None, Span] = {}
    """Of the sensors that a limit names, and under None the key's own, which is kept only to restart the waits."""


class Limits:
    """The limits of one stream. The engine shows it each batch once that is judged, and each command."""

    def __init__(self, settings: ModelSettings, group: str = "", place: str = "") -> None:
        """`group` and `place` go into incidents' ids."""
        self._stream, self._has_told = (group, place), False
        self.watches: dict[str, Watch] = {}
        self.changed: set[str] = set()
        """The keys whose watch has changed or gone since it was last saved."""
        self.untimed = 0
        """Counts the rows with no time at which a condition was true, since only that tells their ids apart."""
        self.configure(settings)

    def configure(self, settings: ModelSettings) -> None:
        """Also call it after a restore. The incidents of limits that are gone end at the next row."""
        self._settings, self._is_settled = settings, False
        self._conditions = {limit.name: Condition(limit.when) for limit in settings.limits}
        self._names = {name for condition in self._conditions.values() for name in condition.names}

    @property
    def is_idle(self) -> bool:
        return not (self._conditions or self.watches)

    def judge(self, rows: Rows, verdicts: Verdicts, evicted: Mapping[str, int]) -> None:
        """Add the limits' events to the verdicts of these rows. At one row, the model's events come first.

        `evicted` has the latest time of each key that was evicted among them. Its holds end there, as the model's do.
        """
        if not len(rows) or self.is_idle:
            return
        ending = [(key, sensor) for key in evicted if key in self.watches for sensor in self.watches[key].holds]
        for key, sensor in ending:
            hold = self.watches[key].holds[sensor]
            hold.until = evicted[key] + 1 if hold.until is None else min(hold.until, evicted[key] + 1)
        found = [] if self._is_settled else [(-1, event) for event in self._drop_strangers()]
        self._is_settled = True
        if self._conditions:
            codes = {key: code for code, key in enumerate(dict.fromkeys(rows.keys or [""]))}
            coded = np.zeros(len(rows), np.int64)
            if rows.keys and len(codes) > 1:
                coded = np.fromiter(map(codes.__getitem__, rows.keys), np.int64, len(rows))
            batch = _Batch(rows, verdicts, list(codes), coded, self._settings, self._names, self.watches)
            truths = [batch.truth(condition) for condition in self._conditions.values()]
            untimed = self.untimed + np.cumsum((np.array(truths) == TRUE).any(0) & (batch.time == NO_TIME))
            self.untimed = int(untimed[-1])
            for limit, truth in zip(self._settings.limits, truths, strict=True):
                found += self._follow(limit, batch, truth, untimed)
        for key, sensor in ending:
            self._end_hold(self.watches[key], sensor, math.inf)
            self._touch(key)
        if found:
            placed = sorted([*zip(verdicts.event_rows, verdicts.events, strict=True), *found], key=lambda pair: pair[0])
            verdicts.event_rows, verdicts.events = [row for row, _ in placed], [event for _, event in placed]

    def obey(self, command: Command, keys: Sequence[str], now: float) -> list[Event]:
        """`keys` are those of the engine that the command matches, and `now` is the stream's time in seconds.

        A watch can outlast its key, if that is evicted.
        """
        if command.verb in ("hold", "resume"):
            self._set_holds(command, keys, now)
            return []
        events = []
        for key in matching(command.key, self.watches, keys):
            for name, breach in list(self.watches[key].breaches.items()):
                events += self._steer(command, key, name, breach)
        for event in events:
            event.note = command.note
        return events

    def forget(self) -> None:
        """End every breach in silence, as at the end of a fit."""
        for key, watch in list(self.watches.items()):
            watch.breaches = {}
            self._touch(key)

    def has_incident(self, key: str) -> bool:
        return key in self.watches and any(breach.event for breach in self.watches[key].breaches.values())

    def among(self, incidents: list[Event]) -> list[Event]:
        """These open incidents and those of the limits, oldest first."""
        own = [breach.event for watch in self.watches.values() for breach in watch.breaches.values() if breach.event]
        own.sort(key=lambda event: (event.offset, event.id))
        return sorted(incidents + own, key=lambda event: event.since or "") if own else incidents

    def added_to(self, status: KeyStatus) -> KeyStatus:
        """A key's status with the incidents of its limits."""
        if not self.has_incident(status.key):
            return status
        own = [
            replace(breach.event, first=breach.event.sensors, latest=breach.latest[-1])
            for breach in self.watches[status.key].breaches.values()
            if breach.event and breach.latest
        ]
        state = "held" if status.state == "held" else "incident"
        return replace(status, state=state, incidents=[*status.incidents, *own])

    def _follow(self, limit: Limit, batch: "_Batch", truth: Floats, untimed: Ints) -> Iterator[tuple[int, Event]]:
        """The events of one limit, each with its row. `untimed` is that count as it stands at each row."""
        condition = self._conditions[limit.name]
        concerned = np.zeros(len(batch.keys), np.bool_)
        concerned[batch.key[truth == TRUE]] = True
        concerned[[code for code, watch in batch.watches.items() if limit.name in watch.breaches]] = True
        for run in _runs(batch, truth, concerned, wait := round(limit.duration * 1e9)):
            key, first = batch.keys[batch.key[run[0]]], int(run[0])
            breach = self.watches[key].breaches.get(limit.name) if key in self.watches else None
            if truth[first] == TRUE:
                breach = breach or self.watches.setdefault(key, Watch()).breaches.setdefault(limit.name, Breach())
                time, holds = batch.time[run], self.watches[key].holds
                ends = [hold.until for name, hold in holds.items() if name in (None, *condition.names)]
                start = _starts(time, breach.start, [end for end in ends if end is not None])
                breach.start = int(start[-1])
                if not (breach.event or breach.dismissed) and (due := _is_due(time, start, wait)).any():
                    row = int(run[due.argmax()])
                    breach.event = self._fire(limit, key, batch, row, int(untimed[row]))
                    yield row, replace(breach.event)
                if breach.event:
                    breach.latest = batch.moment(int(run[-1]), condition)
            elif breach is None:
                continue
            elif truth[first] == HELD:
                breach.start = None
            else:
                del self.watches[key].breaches[limit.name]
                breach.latest = batch.moment(first, condition) if breach.event else None
                yield from ((first, event) for event in _resolve(breach, "recovered"))
            self._touch(key)

    def _fire(self, limit: Limit, key: str, batch: "_Batch", row: int, untimed: int) -> Event:
        offset, index, time, readings = batch.moment(row, self._conditions[limit.name])
        if time is None and limit.duration and not self._has_told:
            self._has_told = True
            batch.verdicts.notices.append(f"the records have no time, so the limit {limit.name!r} does not wait")
        identity = repr((*self._stream, key, limit.name, offset, index, time or untimed))
        lasted = f" for {duration(limit.duration)}" if limit.duration and time else ""
        return Event(
            id=digest(identity).hex(),
            status="firing",
            kind="limit",
            key=key,
            offset=offset,
            index=index,
            time=time,
            since=time,
            summary=f"{limit.name}: {limit.when.strip()}{lasted}{_said(readings)}",
            sensors=readings,
            limit=limit.name,
        )

    def _steer(self, command: Command, key: str, name: str, breach: Breach) -> list[Event]:
        event, names = breach.event, self._conditions[name].names if name in self._conditions else ()
        if command.verb == "mark" and (event is None or event.id != command.incident):
            return []
        if command.sensor is not None and command.sensor not in names:
            return []
        if command.verb == "reset":
            del self.watches[key].breaches[name]
        self._touch(key)
        if event is None:
            return []
        if command.verdict == "real":
            breach.event = replace(event, note=command.note or event.note)
            return []
        breach.dismissed = True
        return _resolve(breach, REASONS[command.verb])

    def _set_holds(self, command: Command, keys: Sequence[str], now: float) -> None:
        """Resuming a whole key resumes its sensors too. A hold waits for a key that has yet to report."""
        for key in matching(command.key, self.watches, keys):
            for sensor in list(self.watches[key].holds):
                if sensor == command.sensor or (command.verb, command.sensor) == ("resume", None):
                    self._end_hold(self.watches[key], sensor, now)
                    self._touch(key)
        if command.verb == "hold" and self._conditions and command.sensor in (None, *self._names):
            for key in keys or ([] if is_glob(command.key) else [command.key]):
                self.watches.setdefault(key, Watch()).holds[command.sensor] = Span(command.start, command.until)
                self._touch(key)

    def _end_hold(self, watch: Watch, sensor: str | None, now: float) -> None:
        """If it had begun, the waits from before its end start again."""
        hold = watch.holds.pop(sensor)
        for name, breach in watch.breaches.items() if hold.start is None or hold.start * 1e-9 <= now else ():
            is_concerned = name in self._conditions and sensor in (None, *self._conditions[name].names)
            if is_concerned and breach.start is not None and (hold.until is None or breach.start < hold.until):
                breach.start = None

    def _drop_strangers(self) -> Iterator[Event]:
        for key, watch in sorted(self.watches.items()):
            for name in [name for name in watch.breaches if name not in self._conditions]:
                yield from _resolve(watch.breaches.pop(name), "superseded")
                self._touch(key)

    def _touch(self, key: str) -> None:
        self.changed.add(key)
        if not (self.watches[key].breaches or self.watches[key].holds):
            del self.watches[key]


class _Batch:
    """Rows as the conditions see them: a column for each sensor that they name, with NaN for no valid reading."""

    def __init__(
        self,
        rows: Rows,
        verdicts: Verdicts,
        keys: list[str],
        key: Ints,
        settings: ModelSettings,
        names: Collection[str],
        watches: dict[str, Watch],
    ) -> None:
        self.rows, self.verdicts, self.keys, self.key = rows, verdicts, keys, key
        self.time = np.full(len(rows), NO_TIME) if rows.time is None else rows.time
        self.watches = {code: watches[name] for code, name in enumerate(keys) if name in watches} if watches else {}
        self._columns = {name: _column(rows, name, settings) for name in names}
        self._held = {
            name: self._during(holds)
            for name in names
            if (holds := {code: watch.holds[name] for code, watch in self.watches.items() if name in watch.holds})
        }

    def _during(self, holds: dict[int, Span]) -> NDArray[np.bool_]:
        """For each row, whether it is within the hold of its key."""
        start, until = np.full((2, len(self.keys)), NO_TIME)
        for code, hold in holds.items():
            start[code] = NO_TIME if hold.start is None else hold.start
            until[code] = NEVER if hold.until is None else hold.until
        return (start[self.key] <= self.time) & (self.time < until[self.key])

    def truth(self, condition: Condition) -> Floats:
        """For each row: TRUE, FALSE, UNKNOWN or HELD."""
        truth, state = condition.truth(self._columns, len(self.rows)), self.verdicts.state
        for name in self._held.keys() & condition.names:
            truth[self._held[name]] = HELD
        truth[state == RowState.HELD] = HELD
        truth[state == RowState.REJECTED] = UNKNOWN
        return truth

    def moment(self, row: int, condition: Condition) -> tuple[int, int | None, str | None, list[Blame]]:
        values = {name: value for name in condition.names if (value := float(self._columns[name][row])) == value}
        readings = [Blame(name, value, None, 1 / len(values)) for name, value in values.items()]
        return int(self.rows.offset[row]), self.rows.index_of(row), iso_time(int(self.time[row])), readings


def _column(rows: Rows, name: str, settings: ModelSettings) -> Floats:
    place = np.array([layout.index(name) if name in layout else -1 for layout in rows.layouts])[rows.layout]
    column, present = np.full(len(rows), np.nan), place >= 0
    column[present] = rows.values[rows.start[present] + place[present]]
    return valid_readings(column[:, None], [name], settings)[:, 0]


def _runs(batch: _Batch, truth: Floats, concerned: NDArray[np.bool_], wait: int) -> Iterator[Ints]:
    """The rows of the concerned keys, key by key, in runs of equal truth. Those that can change nothing are left out.

    So a reading that flickers across its limit, and never stays there, costs no step in Python.
    """
    rows = np.flatnonzero(concerned[batch.key] & (truth != UNKNOWN))
    if not len(rows):
        return
    rows = rows[np.argsort(batch.key[rows], kind="stable")]
    key, value, time = batch.key[rows], truth[rows], batch.time[rows]
    starts = np.flatnonzero(np.append(True, (key[1:] != key[:-1]) | (value[1:] != value[:-1])))
    ends = np.append(starts[1:], len(rows))
    key, value = key[starts], value[starts]
    is_edge = np.append(True, key[1:] != key[:-1]) | np.append(key[1:] != key[:-1], True)
    may_fire = _is_due(np.maximum.reduceat(time, starts), np.minimum.reduceat(time, starts), wait)
    follows_hold = np.append(False, value[:-1] == HELD)
    kept = np.flatnonzero((value != TRUE) | is_edge | may_fire | follows_hold)
    repeats = (value[kept[1:]] == FALSE) & (value[kept[:-1]] == FALSE) & (key[kept[1:]] == key[kept[:-1]])
    for run in kept[np.append(True, ~repeats)].tolist():
        yield rows[starts[run] : ends[run]]


def _starts(time: Ints, start: int | None, ends: list[int]) -> Ints:
    """For each row of a breach, the time from which its wait is measured. The first row past a hold's end resets it."""
    starts = np.minimum.accumulate(time if start is None else np.minimum(time, start))
    while ends and (is_past := ((starts[:, None] < ends) & (time[:, None] >= ends)).any(1)).any():
        row = is_past.argmax()
        starts[row:] = np.minimum.accumulate(time[row:])
    return starts


def _is_due(time: Ints, start: Ints, wait: int) -> NDArray[np.bool_]:
    """With no time to measure the wait by, a page comes at once rather than never."""
    return (start == NO_TIME) | (time - start >= wait)


def _resolve(breach: Breach, reason: str) -> list[Event]:
    """The event that ends a breach's incident, if it has one, at the breach's latest row."""
    event, latest, breach.event, breach.latest = breach.event, breach.latest, None, None
    if event is None or latest is None:
        return []
    offset, index, time, readings = latest
    summary = f"{event.limit} {ENDINGS[reason]}{_said(readings) if reason == 'recovered' else ''}"
    changes = {"offset": offset, "index": index, "time": time, "summary": summary, "sensors": readings}
    return [replace(event, status="resolved", reason=reason, **changes)]


def _said(readings: list[Blame]) -> str:
    return " (" + ", ".join(f"{each.name} is {each.observed:.7g}" for each in readings) + ")" if readings else ""
