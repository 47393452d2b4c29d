"""A roll call of the keys: which state each is in, who is worst, and the part of that list that was asked for."""

import heapq
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import asdict, replace

from detector.decode.values import text
from detector.errors import UsageError
from detector.model.results import Event, Hold, KeyStatus
from detector.monitor.arrivals import Arrivals
from detector.monitor.report import STATES, Key, Report, clock_time, count, looking_at, status_of, why_blind
from detector.text import printable, searchable

if TYPE_CHECKING:
    from detector.model.engine import Engine
    from detector.stream import Stream

URGENCY = {"outage": 0, "limit": 1, "anomaly": 1, "drift": 2, "stuck": 3, "missing": 3, "no_data": 4}
KEYS_AT_ONCE = 200
"""Looked at between two batches, so that the loop never waits long."""
CHEAP_SECONDS, REST = 0.25, 20
"""A roll call that took more of the processor than this is used again, for so many times as long as it took."""


class Query(NamedTuple):
    key: str = "*"
    """A key or a glob."""
    find: str = ""
    """Part of a name or a glob, in any case."""
    only: str = ""
    """One of STATES."""
    limit: int = 200
    offset: int = 0

    def checked(self) -> "Query":
        if self.only and self.only not in STATES:
            raise UsageError(f"only must be {', '.join(STATES[:-1])} or {STATES[-1]}, not {self.only!r}")
        return self


class _Answer(NamedTuple):
    """What a roll call keeps of a key."""

    states: tuple[str, ...]
    """Those that do not depend on incidents."""
    score: float
    is_timed: bool
    is_idle: bool
    """It is held or off, so it need not report."""


class _Entry(NamedTuple):
    rank: tuple[float, ...]
    key: str
    stream: int
    states: tuple[str, ...]


NEWCOMER = _Answer((), 0.0, True, False)


class Roll:
    """Incidents, and the keys that are listed, are always fresh. Only the others' states may be a little old."""

    def __init__(self, arrivals: Arrivals | None = None) -> None:
        self._arrivals, self._lock = arrivals, threading.Lock()
        self._answers: list[dict[str, _Answer]] = []
        self._called: list[int] = []
        self._due = 0.0

    def report(self, streams: Sequence["Stream"], query: Query) -> Report:
        answers = self._call(streams)
        counts, opened = count(streams)
        keyless = [[event for event in events if event.key is None] for events in opened]
        entries = [
            entry for place, events in enumerate(opened) for entry in self._entries(place, answers[place], events)
        ]
        counts.states = _by_state(entries)
        entries = _named(entries, query)
        matches = {"all": len(entries)} | _by_state(entries)
        entries = [entry for entry in entries if not query.only or query.only in entry.states]
        keys = [
            key
            for entry in heapq.nsmallest(query.offset + query.limit, entries)[query.offset :]
            if (key := self._describe(streams[entry.stream], entry, bool(keyless[entry.stream])))
        ]
        return Report(
            blind=why_blind(streams),
            counts=counts,
            incidents=[event for events in (*keyless, *(key.incidents for key in keys)) for event in events],
            keys=keys,
            awaited=_awaited(streams, answers)[: query.limit],
            matches=matches,
            truncated=len(entries) > query.offset + query.limit,
        )

    def _call(self, streams: Sequence["Stream"]) -> list[dict[str, _Answer]]:
        with self._lock:
            if time.monotonic() >= self._due or self._called != list(map(id, streams)):
                began = time.thread_time()
                self._answers, self._called = [dict(_ask(stream)) for stream in streams], list(map(id, streams))
                took = time.thread_time() - began
                self._due = time.monotonic() + REST * took * (took > CHEAP_SECONDS)
            return self._answers

    def _entries(self, place: int, answers: dict[str, _Answer], opened: list[Event]) -> Iterator[_Entry]:
        by_key = defaultdict(list)
        for event in opened:
            by_key[event.key].append(event)
        all_silent = bool(by_key.pop(None, None))
        for key in answers.keys() | by_key.keys():
            assert key is not None
            answer, events = answers.get(key, NEWCOMER), by_key.get(key, [])
            states = self._states(key, answer, events, all_silent)
            rank: tuple[float, ...] = (STATES.index(states[0]),)
            if states[0] == "incident":
                # Scores count by their doublings, or the list would be shuffled by every record.
                rank += (*min(map(severity, events)), -math.frexp(max(answer.score, 1.0))[1])
            yield _Entry(rank, key, place, states)

    def _states(self, key: str, answer: _Answer, events: list[Event], all_silent: bool) -> tuple[str, ...]:
        kinds = {event.kind for event in events}
        is_unheard = all_silent or bool(not answer.is_timed and self._arrivals and self._arrivals.is_overdue(key))
        is_silent = "no_data" in kinds or (is_unheard and not answer.is_idle)
        worst = ["incident"] * bool(kinds - {"no_data"}) + ["silent"] * is_silent
        return (*worst, *answer.states) or ("normal",)

    def _describe(self, stream: "Stream", entry: _Entry, all_silent: bool) -> Key | None:
        name = entry.key
        with looking_at(stream) as engine:
            status = status_of(engine, name) or _forgotten(engine, entry)
        if status is None:
            return None
        events = stream.placed(sorted(status.incidents, key=severity))
        return Key(
            **asdict(replace(status, incidents=events)),
            topic=stream.source,
            partition=stream.partition,
            states=self._states(name, _answer(status), events, all_silent),
            heard=clock_time(self._arrivals.heard.get(name)) if self._arrivals and not status.time else None,
        )


def severity(event: Event) -> tuple[int, int]:
    """The worst sorts first: by its kind, and then one that has grown before one that the model has adopted."""
    return URGENCY.get(event.kind, 1), {"escalated": 0, "adopted": 2}.get(event.status, 1)


def _forgotten(engine: "Engine", entry: _Entry) -> KeyStatus | None:
    """The incident of a limit can outlast its key's model, when that is evicted."""
    events = [event for event in engine.incidents() if event.key == entry.key] if "incident" in entry.states else []
    nothing: dict[str, Any] = dict.fromkeys(("records", "learned", "warmup", "sensors"), 0)
    nothing |= dict.fromkeys(("score", "time", "held_until"))
    return KeyStatus(key=entry.key, state="incident", incidents=events, **nothing) if events else None


def _awaited(streams: Sequence["Stream"], answers: list[dict[str, _Answer]]) -> list[Hold]:
    """Every partition keeps such a hold, since any may get the key."""
    holds: list[Hold] = []
    for stream in streams:
        with looking_at(stream) as engine:
            holds += engine.awaited_holds()
    unique = {(hold.key, hold.sensor): hold for hold in holds}.values()
    return [hold for hold in unique if not any(hold.key in known for known in answers)]


def _ask(stream: "Stream") -> Iterator[tuple[str, _Answer]]:
    with looking_at(stream) as engine:
        names = engine.keys("*")
    for first in range(0, len(names), KEYS_AT_ONCE):
        with looking_at(stream) as engine:
            statuses = [status_of(engine, name) for name in names[first : first + KEYS_AT_ONCE]]
        yield from ((status.key, _answer(status)) for status in statuses if status)


def _answer(status: KeyStatus) -> _Answer:
    is_idle = status.state in ("held", "off")
    holds = {
        "warming": bool(status.warming_sensors) or (status.learned < status.warmup and not is_idle),
        "held": status.state == "held" or bool(status.held_sensors),
        "off": status.state == "off",
    }
    states = tuple(state for state, is_so in holds.items() if is_so)
    return _Answer(states, status.score or 0.0, status.time is not None, is_idle)


def _named(entries: list[_Entry], query: Query) -> list[_Entry]:
    if query.key != "*":
        spellings = query.key, text(query.key)  # as it is saved, or as its records have it
        exact = [entry for entry in entries if entry.key in spellings]
        entries = exact or [entry for entry in entries if fnmatchcase(entry.key, query.key)]
    if not (wanted := searchable(query.find)):
        return entries
    names = (searchable(printable(entry.key)) for entry in entries)
    return [entry for entry, name in zip(entries, names, strict=True) if wanted in name or fnmatchcase(name, wanted)]


def _by_state(entries: list[_Entry]) -> dict[str, int]:
    return dict.fromkeys(STATES, 0) | Counter(state for entry in entries for state in entry.states)
