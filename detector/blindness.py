"""Notices that a stream gets records but can use none, which the models cannot see: a reject never reaches them."""

import hashlib
from collections.abc import Mapping
from itertools import takewhile

import msgspec
import numpy as np

from detector.model.engine import Engine
from detector.model.results import Event, RowState
from detector.model.rows import NO_TIME, Ints, iso_time
from detector.records import Output
from detector.state.format import deserialise, serialise
from detector.text import counted

ENTRY = "blindness"
FEWEST = 20
"""Rejects in a row that make a stream blind."""
PATIENCE = 300.0
"""Seconds of blindness that raise `no_data`, where `no_data_after` is not set and no key's usual rate is known."""
FEWEST_IF_SET = 3
"""Rejects that are enough where `no_data_after` is set. One stray record on an empty partition must not page."""


class _Saved(msgspec.Struct):
    rejects: int = 0
    """Since the last usable record."""
    reason: str = ""
    offset: int = 0
    """The reason and the offset are those of the first of these rejects."""
    is_timed: bool = False
    """The last usable record had a time."""
    incident: Event | None = None
    """Open, and raised here since the engine had no key to raise it for."""
    raised: int = 0
    """Such incidents so far, so that each has its own id."""


class Blindness:
    """Part of a stream, and as deterministic. `place` goes into an incident's id."""

    def __init__(self, place: str) -> None:
        self._place, self._now, self._saved = place, _Saved(), _Saved()
        self.heard = 0
        """Rises with each batch that holds a usable record. Only that is a sign of life."""

    @property
    def incidents(self) -> list[Event]:
        return [self._now.incident] if self._now.incident else []

    @property
    def why(self) -> str | None:
        """A sentence, while the stream is blind."""
        return self._rejected() if self._now.rejects >= FEWEST else None

    def see(self, output: Output) -> None:
        """Take note of a batch. Its first usable record ends an open incident. Tombstones change nothing."""
        now, offsets = self._now, _record_offsets(output)
        trailing = _trailing_rejects(output, offsets)
        if trailing < len(offsets):
            self.heard += 1
            now.rejects = 0
            if output.rows is not None and len(output.rows):
                now.is_timed = output.rows.time is not None and bool(output.rows.time[-1] != NO_TIME)
            if now.incident:
                output.events.insert(0, self.resolve("recovered", output)[0])
        if trailing and not now.rejects:
            now.offset = int(offsets[-trailing])
            now.reason = next(reject.reason for reject in output.rejects if reject.offset == now.offset)
        now.rejects += trailing

    def explain(self, events: list[Event], engine: Engine, seconds: float) -> list[Event]:
        """The engine's events for a silence, with the rejects named in them; or an incident where it raised none."""
        now = self._now
        if not events and now.rejects and not now.incident and self._is_overdue(engine, seconds):
            now.raised += 1
            name = hashlib.sha256(repr((self._place, now.raised, now.offset, now.reason)).encode()).hexdigest()[:16]
            now.incident = Event(
                id=name, status="firing", kind="no_data", key=None, offset=now.offset, time=None,
                summary="No usable record", sensors=[],
            )  # fmt: skip
            events = [now.incident]
        for event in events if now.rejects else ():
            event.summary += f"; {self._rejected()}"
        return events

    def resolve(self, reason: str, at: Output | None = None) -> list[Event]:
        """End the open incident, if there is one."""
        if (incident := self._now.incident) is None:
            return []
        self._now.incident, event = None, msgspec.structs.replace(incident, status="resolved", reason=reason)
        if at is not None:
            rejected = _rejected_offsets(at)
            event.offset = next(offset for offset in _record_offsets(at).tolist() if offset not in rejected)
            if (
                at.rows is not None
                and at.rows.time is not None
                and len(own := at.rows.time[at.rows.offset == event.offset])
            ):
                event.time = iso_time(int(own[0]))
        else:
            self._now.rejects = 0
        return [event]

    def snapshot(self, changed_only: bool) -> dict[str, bytes | None]:
        is_news = self._now != (self._saved if changed_only else _Saved())
        self._saved = msgspec.structs.replace(self._now)
        return {ENTRY: serialise(self._now)} if is_news else {}

    def restore(self, entries: Mapping[str, bytes]) -> None:
        if ENTRY in entries:
            self._now = deserialise(entries[ENTRY], _Saved, ENTRY)
            self._saved = msgspec.structs.replace(self._now)

    def _is_overdue(self, engine: Engine, seconds: float) -> bool:
        """Never where the engine can raise `no_data` itself: by a key's usual rate, or by `no_data_after`."""
        fixed = engine.settings.no_data_after
        if fixed == 0 or seconds < (fixed or PATIENCE) or self._now.rejects < (FEWEST_IF_SET if fixed else FEWEST):
            return False
        census = engine.census()
        if not census.keys:
            return True
        has_rhythm = fixed is not None or (self._now.is_timed and census.warming < census.keys)
        is_told = any(event.kind == "no_data" for event in engine.incidents())
        return not has_rhythm and census.held < census.keys and not is_told

    def _rejected(self) -> str:
        return f"{counted(self._now.rejects, 'record')} in a row rejected, the first because {self._now.reason}"


def trailing_rejects(output: Output) -> int:
    """How many of a batch's last messages gave nothing but rejects."""
    return _trailing_rejects(output, output.messages.offsets) if output.messages else 0


def _trailing_rejects(output: Output, offsets: Ints) -> int:
    return sum(1 for _ in takewhile(_rejected_offsets(output).__contains__, offsets[::-1]))


def _record_offsets(output: Output) -> Ints:
    """Those of the batch's messages, less the tombstones."""
    if (messages := output.messages) is None:
        return np.empty(0, np.int64)
    if not output.tombstones:
        return messages.offsets
    return messages.offsets[~np.isin(messages.offsets, output.tombstones)]


def _rejected_offsets(output: Output) -> set[int]:
    rejected = {reject.offset for reject in output.rejects}
    if output.rows is not None and output.verdicts is not None and any(r.index is not None for r in output.rejects):
        rejected.difference_update(output.rows.offset[output.verdicts.state != RowState.REJECTED].tolist())
    return rejected
