"""Some records of a source as they are written, from which to tell how the rest should be read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from detector.decode.parser import Parser
from detector.decode.reading import Reading
from detector.decode.record import BadRecord, Framing, Record, Tag
from detector.decode.roles import Plan, Roles
from detector.decode.values import loose_number, number, text
from detector.model.rows import NO_TIME, Floats, Ints
from detector.records import Messages

RECORDS = 1000
BYTES = 2**18
"""A preview ends at either, but has at least FEWEST records if there are so many."""
FEWEST = 3
MOSTLY = 0.9
LOOKED_AT = 30
"""Values that tell what a column holds."""


def parsed(parser: Parser, payloads: Iterable[bytes | None], framing: Framing) -> Iterator[Record]:
    """The records that can be parsed."""
    for payload in filter(None, payloads):
        with suppress(BadRecord):
            yield from (record for record in parser.records(payload, framing) if isinstance(record, Record))


def keyed(parser: Parser, messages: Messages, place: int) -> list[tuple[Record, str]]:
    """The records of one message, each with the message's key."""
    key = parser.message_keys([messages.keys[place]])[0] if messages.keys else ""
    records = parsed(parser, [messages.payloads[place]], parser.framing(messages))
    return [(record, key) for record in islice(records, RECORDS)]


def first_few(payloads: Iterable[bytes | None]) -> Iterator[bytes | None]:
    """As many as a preview takes."""
    size = 0
    for count, payload in enumerate(payloads, 1):
        yield payload
        size += len(payload or b"")
        if count >= RECORDS or (count >= FEWEST and size >= BYTES):
            return


class Preview:
    """Columns are the fields that most of the records have."""

    def __init__(self, records: list[Record], roles: Roles, framing: Framing, message_keys: Iterable[str] = ()) -> None:
        self.records, self.roles, self.framing = records, roles, framing
        self._message_keys = list(message_keys) or [""] * len(records)
        counts = Counter(name for record in records for name in record.fields)
        self.names = tuple(name for name, count in counts.items() if count >= MOSTLY * len(records))
        self._texts: dict[str, list[str]] = {}

    def __len__(self) -> int:
        return len(self.records)

    def values(self, name: str) -> list[Any]:
        return [record.fields.get(name) for record in self.records]

    def texts(self, name: str) -> list[str]:
        if name not in self._texts:
            self._texts[name] = list(map(text, self.values(name)))
        return self._texts[name]

    def numbers(self, name: str, count: int | None = None) -> Floats:
        """Of the first `count` records, or all."""
        return np.array([self.number(record.fields.get(name)) for record in self.records[:count]], np.float64)

    def number(self, value: Any) -> float:
        if type(value) is str:
            return loose_number(value, self.framing.decimal or ".")
        return number(value, None)

    def is_text(self, name: str) -> bool:
        """Whether the column starts with words or tags, and no numbers."""
        return bool(np.isnan(self.numbers(name, LOOKED_AT)).all())

    def is_tag(self, name: str) -> bool:
        return type(self.records[0].fields.get(name)) is Tag

    @cached_property
    def claimed(self) -> set[str]:
        """The columns that `sensors` names outright or that are ignored. No other role is sought for them."""
        wanted, ignored = self.roles.wanted.among(self.names), self.roles.ignored.among(self.names)
        return {name for name in self.names if name in wanted.names or name in ignored}

    @cached_property
    def plan(self) -> Plan | None:
        """None if a field that the settings name is not among the columns."""
        with suppress(BadRecord):
            return self.roles.plan(self.names, self.framing)
        return None

    @property
    def keys(self) -> list[str]:
        return self._placed[0]

    @property
    def times(self) -> Ints:
        """NO_TIME where there is none. A time that a clock shows twice is its first."""
        return self._placed[1]

    @cached_property
    def _placed(self) -> tuple[list[str], Ints]:
        reading, keys, times = Reading(self.roles), [], []
        reading.begin(self.framing)
        for record, message_key in zip(self.records, self._message_keys, strict=True):
            key, time = "", NO_TIME
            with suppress(BadRecord):
                plan = self.roles.plan(tuple(record.fields), self.framing)
                key = reading.key(record, plan, message_key)
                time = reading.time(record, plan, NO_TIME)
            keys.append(key)
            times.append(time)
        return keys, np.array(times, np.int64)
