"""What the decoder remembers for each key: bounded, and saved entry by entry."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

import msgspec

from detector.decode.record import BadRecord
from detector.decode.times import SECOND
from detector.model.rows import NO_TIME
from detector.state.format import deserialise, serialise


class Entry(msgspec.Struct, kw_only=True):
    turn: int = 0
    """Rises with every use of any key, so that a restored store knows which was used last."""
    time: int = NO_TIME


E = TypeVar("E", bound=Entry)


class Keyed(Generic[E]):
    """At the limit, a new key takes the place of the one used longest ago, if that has been idle for long enough."""

    def __init__(self, prefix: str, shape: type[E], max_keys: int, evict_after: float | None) -> None:
        self._prefix, self._shape, self._max_keys, self._evict_after = prefix, shape, max_keys, evict_after
        self._entries: OrderedDict[str, E] = OrderedDict()
        self._changed: set[str] = set()
        self._saved: set[str] = set()
        self._turn = 0

    def use(self, key: str, time: int) -> tuple[E, tuple[str, E] | None]:
        """The key's entry, to be changed, and the key and entry that it displaced. Raises BadRecord at the limit."""
        entry, evicted = self._entries.get(key), None
        if entry is None:
            evicted = self._make_room(time)
            entry = self._entries[key] = self._shape()
        self._entries.move_to_end(key)
        self._changed.add(key)
        entry.turn = self._turn = self._turn + 1
        entry.time = time
        return entry, evicted

    def use_all(self) -> Iterator[tuple[str, E]]:
        """Every key and entry, to be changed, in the order of their last use."""
        self._changed.update(self._entries)
        return iter(self._entries.items())

    def snapshot(self, changed_only: bool) -> dict[str, bytes | None]:
        keys = self._changed if changed_only else self._changed | self._entries.keys()
        entries = {key: serialise(self._entries[key]) if key in self._entries else None for key in sorted(keys)}
        self._saved.update(keys)
        self._saved.difference_update(key for key, blob in entries.items() if blob is None)
        self._changed = set()
        return {self._prefix + key: blob for key, blob in entries.items()}

    def restore(self, entries: Mapping[str, bytes]) -> None:
        own = {name: blob for name, blob in entries.items() if name.startswith(self._prefix)}
        found = [(name[len(self._prefix) :], deserialise(blob, self._shape, name)) for name, blob in own.items()]
        self._entries = OrderedDict(sorted(found, key=lambda pair: pair[1].turn))
        self._changed, self._saved = set(), set(self._entries)
        self._turn = max((entry.turn for entry in self._entries.values()), default=0)

    def _make_room(self, time: int) -> tuple[str, E] | None:
        if len(self._entries) < self._max_keys:
            return None
        key, oldest = next(iter(self._entries.items()))
        if self._evict_after is None or time - oldest.time <= self._evict_after * SECOND:
            remedy = "check --key, raise max_keys or set evict_after"
            raise BadRecord("too_many_keys", f"there are already {self._max_keys:,} keys: {remedy}")
        del self._entries[key]
        if key in self._saved:
            self._changed.add(key)
        else:
            self._changed.discard(key)
        return key, oldest
