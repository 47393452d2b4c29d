"""The keys of one stream. Each has a slot, which holds its `Key` record, its models and its open incidents."""

import math
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import msgspec
import numpy as np

from detector.model.engine.blocks import Block
from detector.model.kernel.layout import Key
from detector.model.stages.work import WARMING
from detector.model.results import Event
from detector.model.rows import NO_TIME, Ints

BLANK = np.zeros(1, Key.dtype)[0]
BLANK["time"] = BLANK["held_until"] = NO_TIME
BLANK["patience"], BLANK["score"], BLANK["state"] = math.inf, math.nan, WARMING


class Subject(NamedTuple):
    """What an incident is about, within its key."""

    mode: str
    kind: int
    which: int
    """As in the kernel's notes."""


class Open(msgspec.Struct, array_like=True):
    """An open incident."""

    born: int
    """The stream's count of rows when it fired."""
    event: Event
    """Its latest."""


class Keys(dict[str, int]):
    """Maps a key to its slot, and gives a new key one. A slot lasts past `tidy` only if the kernel made it alive."""

    def __init__(self, work: np.void) -> None:
        self._work = work
        self.records = np.zeros(0, Key.dtype)
        self.names: list[str] = []
        self.models: list[tuple[Block, ...]] = []
        self.incidents: dict[int, dict[Subject, Open]] = {}
        self.deleted: set[str] = set()
        """Saved keys that have gone since the last snapshot."""
        self.saved = np.zeros(0, np.bool_)
        self._free: list[int] = []
        self._doubtful: list[int] = []

    def __missing__(self, key: str) -> int:
        if not self._free:
            self._grow()
        slot = self[key] = self._free.pop()
        self.names[slot] = key
        self._doubtful.append(slot)
        return slot

    def _grow(self) -> None:
        old = len(self.records)
        added = max(1, old // 2)
        self.records = np.concatenate([self.records, np.full(added, BLANK)])
        self.saved = np.concatenate([self.saved, np.zeros(added, np.bool_)])
        self.names += [""] * added
        self.models += [()] * added
        self._free = list(reversed(range(old, old + added)))
        self._work["keys"], self._work["slots"] = self.records.ctypes.data, len(self.records)

    def slots_of(self, keys: Sequence[str] | None) -> Ints:
        """One for each row, or with no keys one for all."""
        return np.array([self[""]]) if keys is None else np.fromiter(map(self.__getitem__, keys), np.int64, len(keys))

    def tidy(self) -> None:
        """Free the slots of keys that were refused or evicted. No batch may be under way."""
        if self._doubtful:
            slots = np.unique(self._doubtful)
            for slot in slots[self.records["alive"][slots] == 0].tolist():
                del self[self.names[slot]]
                self.names[slot] = ""
                self._free.append(slot)
            self._doubtful.clear()

    def evict(self, slot: int) -> None:
        if self.saved[slot]:
            self.deleted.add(self.names[slot])
        self.records[slot], self.models[slot], self.saved[slot] = BLANK, (), False
        self._work["alive"] -= 1
        self._doubtful.append(slot)

    def matching(self, pattern: str) -> list[int]:
        """The slots of the key with exactly this name, or else of those that match it as a glob, by name."""
        if pattern in self and pattern != "*":
            return [self[pattern]]
        return [self[key] for key in sorted(self) if pattern == "*" or fnmatchcase(key, pattern)]

    def model(self, slot: int, mode: str) -> Block | None:
        for block in self.models[slot]:
            if block.mode == mode:
                return block
        return None

    def current(self, slot: int) -> Block | None:
        """The model of the key's latest mode."""
        mode = self.records["current"][slot]
        return next((block for block in self.models[slot] if block.model["mode"] == mode), None)

    def put(self, slot: int, block: Block) -> None:
        """Add a model, or replace the one of its mode."""
        others = [other for other in self.models[slot] if other.mode != block.mode]
        self.set_models(slot, (*others, block))

    def set_models(self, slot: int, blocks: tuple[Block, ...]) -> None:
        following = 0
        for block in blocks:
            block.model["following"], following = following, block.address
        self.models[slot], self.records["model"][slot] = blocks, following
