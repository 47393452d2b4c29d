"""The keys of one stream. Each has a slot, which holds its `Key` record, its sensors, models and open incidents."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from detector.model.actions import Command
from detector.model.engine.blocks import Block, known
from detector.model.engine.names import matching
from detector.model.results import Blame, Event
from detector.model.rows import NO_TIME, Ints
from detector.model.runtime.records import point
from detector.model.stages.clock import Key
from detector.model.stages.work import WARMING

TIMES = ("time", "first", "before", "after", "furthest")
BLANK = np.zeros(1, Key.dtype)[0]
for _field in (*TIMES, "held_from", "held_until"):
    BLANK[_field] = NO_TIME
BLANK["patience"], BLANK["score"], BLANK["state"] = math.inf, math.nan, WARMING


class Subject(NamedTuple):
    """What an incident is about, within its key."""

    kind: int
    which: int
    """As in the kernel's notes."""


class Open(msgspec.Struct, array_like=True):
    """An open incident."""

    born: int
    """The stream's count of rows when it fired."""
    event: Event
    """Its latest."""
    first: list[Blame] = []
    """Its sensors when it fired."""
    rows: int | None = None
    """The key's count of rows then."""
    time: int = NO_TIME
    """And the time of its first event."""


class Marked(msgspec.Struct, array_like=True):
    """What a mark needs to know of an incident, also once that has ended."""

    id: str
    kind: int
    sizes: dict[str, float]
    """By sensor: the largest miss, or how many records it was stuck or missing. For a silence, its seconds."""


def span_of(hold: Command) -> tuple[int, int]:
    return NO_TIME if hold.start is None else hold.start, NO_TIME if hold.until is None else hold.until


def is_held(records: Any, now: Any, grace: Any = 0.0) -> Any:
    """For each key, whether its hold is in force at this time, or ended less than `grace` before. Both are seconds."""
    begun, until = (records["held"] != 0) & (records["held_from"] * 1e-9 <= now), records["held_until"]
    return begun & ((until == NO_TIME) | (now < until * 1e-9 + grace))


class Keys(dict[str, int]):
    """Maps a key to its slot, and gives a new key one. A slot lasts past `tidy` only if the kernel made it alive."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.records = np.zeros(0, Key.dtype)
        self.names: list[str] = []
        self.machines: list[Block | None] = []
        self.models: list[tuple[Block, ...]] = []
        self.incidents: dict[int, dict[Subject, Open]] = {}
        self.ended: dict[int, list[Marked]] = {}
        """Each key's latest incidents that have ended, the oldest first."""
        self.notes: dict[int, dict[str | None, str]] = {}
        """Those of each key's holds, by sensor, and under None that of the whole key."""
        self.waiting: dict[str, list[Command]] = {}
        """Holds of keys, and of their sensors, that have yet to report."""
        self.deleted: set[str] = set()
        """Saved keys that have gone since the last snapshot."""
        self.evicted: dict[str, int] = {}
        """The latest time of each key that was evicted in this batch, before its first eviction."""
        self.saved = np.zeros(0, np.bool_)
        self.memory = 0
        """The bytes of all their blocks."""
        self._free: list[int] = []
        self._doubtful: list[int] = []

    def __missing__(self, key: str) -> int:
        if not self._free:
            self._grow()
        slot = self[key] = self._free.pop()
        self.names[slot] = key
        self._doubtful.append(slot)
        for hold in self.waiting.get(key, ()):
            if hold.sensor is None:
                record = self.records[slot]
                record["held"], (record["held_from"], record["held_until"]) = True, span_of(hold)
                self.set_note(slot, None, hold.note)
        return slot

    def set_note(self, slot: int, sensor: str | None, note: str | None) -> None:
        notes = {name: text for name, text in (self.notes.pop(slot, {}) | {sensor: note}).items() if text}
        if notes:
            self.notes[slot] = notes

    def _grow(self) -> None:
        old = len(self.records)
        added = max(1, old // 2)
        self.records = np.concatenate([self.records, np.full(added, BLANK)])
        self.saved = np.concatenate([self.saved, np.zeros(added, np.bool_)])
        self.names += [""] * added
        self.machines += [None] * added
        self.models += [()] * added
        self._free = list(reversed(range(old, old + added)))
        point(self._stream, "keys", self.records)
        self._stream["slots"] = len(self.records)

    def slots_of(self, keys: Sequence[str] | None) -> Ints:
        """One for each row, or with no keys one for all."""
        return np.array([self[""]]) if keys is None else np.fromiter(map(self.__getitem__, keys), np.int64, len(keys))

    def tidy(self) -> None:
        """Free the slots of keys that were refused or evicted. No batch may be under way."""
        if self._doubtful:
            slots = np.unique(self._doubtful)
            for slot in slots[self.records["alive"][slots] == 0].tolist():
                del self[self.names[slot]]
                self.set_blocks(slot, None, ())
                self.names[slot], self.records[slot] = "", BLANK
                self.notes.pop(slot, None)
                self._free.append(slot)
            for key in self.waiting.keys() & self.keys():
                self.keep_waiting(key, [hold for hold in self.waiting[key] if hold.sensor is not None])
            self._doubtful.clear()
            self.evicted.clear()

    def restart_silence(self, slot: int) -> None:
        """The key's silence counts from now."""
        record = self.records[slot]
        record["heard"], record["excused"], record["excused_at"] = self._stream["clock"], True, record["time"]

    def pass_time(self, now: float) -> None:
        """The stream's event time has come this far, in seconds, though no record says so."""
        self._stream["watermark"] = max(self._stream["watermark"], now)

    def keep_waiting(self, key: str, holds: list[Command]) -> None:
        if holds:
            self.waiting[key] = holds
        else:
            self.waiting.pop(key, None)

    def evict(self, slot: int) -> None:
        if self.saved[slot]:
            self.deleted.add(self.names[slot])
        self.evicted.setdefault(self.names[slot], int(self.records["time"][slot]))
        self.set_blocks(slot, None, ())
        self.records[slot], self.saved[slot] = BLANK, False
        self.ended.pop(slot, None)
        self.notes.pop(slot, None)
        self._stream["alive"] -= 1
        self._doubtful.append(slot)

    def matching(self, pattern: str) -> list[int]:
        """The slots of the key with exactly this name, or else of those that match it as a glob, by name."""
        return [self[key] for key in matching(pattern, self)]

    def sensor_holds(self, slot: int) -> list[Command]:
        """The holds of the key's sensors, as the commands that would set them again."""
        if (machine := self.machines[slot]) is None:
            return []
        key, notes, holds = self.names[slot], self.notes.get(slot, {}), []
        for j in np.flatnonzero(machine["readings.sensors.held"]).tolist():
            start, until = (int(machine[f"readings.sensors.held_{end}"][j]) for end in ("from", "until"))
            name = machine.names[j]
            holds.append(Command(verb="hold", key=key, sensor=name, start=start, until=until, note=notes.get(name)))
        return holds

    def model(self, slot: int, mode: str) -> Block | None:
        for block in self.models[slot]:
            if block.mode == mode:
                return block
        return None

    def current(self, slot: int) -> Block | None:
        """The model of the key's latest mode."""
        mode = self.records["current"][slot]
        return next((block for block in self.models[slot] if block["mode"] == mode), None)

    def sensors(self, slot: int, awaited: bool = True) -> list[str]:
        """Those that are in some model, on their way in, or held. With `awaited`, also those that were just reset."""
        if (machine := self.machines[slot]) is None:
            return []
        reset = [model["scaling.awaited"] for model in self.models[slot] if awaited]
        there = np.any([machine["readings.sensors.held"], *reset, *map(known, self.models[slot])], axis=0)
        return [name for name, is_there in zip(machine.names, there.tolist(), strict=True) if is_there]

    def put(self, slot: int, block: Block) -> None:
        """Add a model, or replace the one of its mode."""
        others = [other for other in self.models[slot] if other.mode != block.mode]
        self.set_blocks(slot, self.machines[slot], (*others, block))

    def size(self, slot: int) -> int:
        return sum(block.plan.size for block in (self.machines[slot], *self.models[slot]) if block is not None)

    def set_blocks(self, slot: int, machine: Block | None, models: tuple[Block, ...]) -> None:
        following, self.memory = 0, self.memory - self.size(slot)
        for block in models:
            block["following"], following = following, block.address
        self.machines[slot], self.models[slot] = machine, models
        self.records["machine"][slot], self.records["model"][slot] = machine.address if machine else 0, following
        self.memory += self.size(slot)
