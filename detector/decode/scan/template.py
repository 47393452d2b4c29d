"""A record's text with holes where its values were."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from detector.decode.record import Record

CELL, VALUE, NAME, DIGITS = range(4)
"""What a hole holds: a cell of CSV; a number, word or quoted text; a tag; a whole number."""
MARKER = re.compile("\ue000([0-9]+)\ue001")
CONTROLS = bytes(range(32))


def marker(hole: int) -> str:
    """Stands for a hole's value, to see what the format's parser does with it."""
    return f"\ue000{hole}\ue001"


@dataclass(frozen=True)
class Dialect:
    """How a format spells its values."""

    value_stops: bytes
    """The letters that end a value which has no quotes."""
    name_stops: bytes = b""
    read: Callable[[bytes], list[Any]] | None = None
    """Gives the values of VALUE holes from their text, one a line. Raises BadRecord if one is not valid."""
    suffix: bytes = b""
    """May follow a whole number."""

    @cached_property
    def stops(self) -> Any:
        """By kind of hole, whether each byte ends it."""
        stops = np.zeros((4, 256), np.bool_)
        stops[:, list(CONTROLS + b'"')] = stops[NAME, list(self.name_stops + b"\\")] = True
        stops[CELL, list(self.value_stops)] = stops[VALUE, list(self.value_stops + b"\\")] = True
        stops[DIGITS] = [not bytes([letter]).isdigit() for letter in range(256)]
        return stops


class Template:
    """`marked` is the record that the format's parser makes of it, with a marker in each hole."""

    def __init__(self, literals: Sequence[bytes], kinds: Iterable[int], marked: Record, dialect: Dialect) -> None:
        """There is a literal before each hole, and one after the last."""
        self.marked, self.dialect = marked, dialect
        self.kinds = np.array(list(kinds), np.int64)
        self._literals = np.frombuffer(b"".join(literals), np.uint8)
        self._bounds = np.cumsum([len(literal) for literal in literals], dtype=np.int64)
        self.shortest = len(self._literals)
        """No shorter line can fit."""
        self.holes = {name: hole for name, value in marked.fields.items() if (hole := hole_of(value)) is not None}
        """The hole of each field that is just one."""

    def pattern(self, decimal: str | None) -> tuple[Any, ...]:
        """What the scanner takes. The decimal mark is the user's in cells and quotes, and otherwise a point."""
        mark = ord(decimal or ".")
        bare_mark = ord(".") if self.dialect.read else -1 if mark in self.dialect.value_stops else mark
        suffix = self.dialect.suffix[0] if self.dialect.suffix else -1
        return self._literals, self._bounds, self.kinds, self.dialect.stops, bare_mark, mark, suffix


def hole_of(value: Any) -> int | None:
    """The hole that a value of the marked record stands for, unless it is a constant or made of several."""
    match = MARKER.fullmatch(value)
    return int(match[1]) if match else None
