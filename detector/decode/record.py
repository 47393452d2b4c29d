"""What a format's parser gives, whatever the format."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

import msgspec

from detector.model.rows import Floats, Ints
from detector.text import listed, printable

LISTED = 20
"""Names in one message."""
LONGEST_NAME = 1000
"""Characters in a field's name or a key. Both are kept for the life of a model and repeated in its output."""


class BadRecord(Exception):
    """The record cannot be used. `cause` is one of a few fixed words, and `reason` a sentence."""

    def __init__(self, cause: str, reason: str) -> None:
        super().__init__(reason)
        self.cause, self.reason = cause, reason

    def bare(self) -> "BadRecord":
        """To be kept: its traceback and its context would hold the whole batch in a cycle."""
        self.__context__ = self.__cause__ = None
        return self.with_traceback(None)


class Tag(str):
    """Text that a format declares to be a name, so that it is no sensor even if it is all digits."""

    __slots__ = ()


class Record(msgspec.Struct, gc=False):
    """Flat fields, with the key and time that the format itself gives them, if any."""

    fields: dict[str, Any]
    key: str | None = None
    time: Any = None


class Own(Enum):
    """The columns of a table for the key and time that the format itself gives."""

    KEY = auto()
    TIME = auto()


Field = str | Own


class Table(Protocol):
    """Records with the same fields, by column: what a fast parser gives."""

    places: Ints
    """The records' positions in their batch."""
    has: set[Own]

    @property
    def names(self) -> Any:
        """The fields of every record."""

    def numbers(self, fields: Sequence[Field]) -> Floats:
        """A new array with a column for each field, and NaN wherever a value is not plainly a number."""

    def values(self, field: Field, rows: Any = slice(None)) -> list[Any]:
        """The field's values, as each record alone would give them."""

    def spelled(self, field: Field) -> bytes:
        """The values as text, each with a line end; or nothing, if that cannot be had quickly."""


@dataclass(frozen=True)
class Framing:
    """What a file's reader has found out, and the records alone do not tell."""

    format: str
    path: str = ""
    columns: tuple[str, ...] | None = None
    """The header of a CSV file, with "" for a column that has no name."""
    delimiter: str = ","
    decimal: str | None = None
    date_order: str | None = None
    time: str | None = None
    time_unit: str | None = None
    time_format: str | None = None
    join: bool | None = None
    """This and the five above stand in for the settings of their names, where those are unset."""
    zone: str | None = None
    """Of the times, if the row of units names one."""
    qualifiers: tuple[str, ...] = ()
    """Fields whose values show that they complete the time."""
    numbering: frozenset[str] = frozenset()
    """Fields that only number the records."""
    optional: int = 0
    """So many of the last columns may be left off a row."""
    constants: tuple[tuple[str, str], ...] = ()
    """Fields that every record has from its place: a folder named FIELD=VALUE, or a workbook's sheet."""
    reordered: str | None = None
    """How the file is sorted, if its records had to be put in the order of their times."""
    whole: bool = False
    """The batch is all of the file."""


def shown(value: object, width: int = 60) -> str:
    """A user's value, short and safe to put in a message."""
    spelled = repr(value[: width + 1] if isinstance(value, str) else value)
    return spelled if len(spelled) <= width else spelled[: width - 1] + "…"


def some(names: Iterable[str]) -> str:
    """The first few of a user's names, safe to put in a message."""
    return printable(listed([name[:LONGEST_NAME] for name in names], LISTED))


def path_as_text(path: str) -> str:
    """A file's name need not be UTF-8, and the outputs must be."""
    return os.fsencode(path).decode(errors="backslashreplace")


def as_text(payload: bytes) -> str:
    """The record's bytes, which the reader has by now made UTF-8 if they were in the stated encoding."""
    try:
        return payload.decode("utf-8-sig" if payload[:1] == b"\xef" else "utf-8")
    except UnicodeDecodeError as error:
        reason = f"byte {error.start + 1} is not valid UTF-8: name the encoding, as in --encoding cp1252 or utf-16"
        raise BadRecord("encoding", reason) from None


def each(items: Sequence[Any], parse: Callable[[Any], Record]) -> list[Record | BadRecord]:
    """The items of one message as records. A bad one costs only itself."""
    if not items:
        raise BadRecord("shape", "the message holds no record")
    found: list[Record | BadRecord] = []
    for item in items:
        try:
            found.append(parse(item))
        except BadRecord as error:
            found.append(error.bare())
    return found


def series_key(name: str, tags: Mapping[str, str]) -> str:
    """A name and its tags as one key, whatever their order.

    >>> series_key("pump", {"site": "north", "id": "a"})
    'pump,id=a,site=north'
    """
    return ",".join(filter(None, [name, *(f"{tag}={value}" for tag, value in sorted(tags.items()))]))
