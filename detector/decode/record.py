"""What a format's parser gives, whatever the format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

LONGEST_NAME = 1000
"""Characters in a field's name or a key. Both are kept for the life of a model and repeated in its output."""


class BadRecord(Exception):
    """The record cannot be used. `cause` is one of a few fixed words, and `reason` a sentence."""

    def __init__(self, cause: str, reason: str) -> None:
        super().__init__(reason)
        self.cause, self.reason = cause, reason


class Tag(str):
    """Text that a format declares to be a name, so that it is no sensor even if it is all digits."""

    __slots__ = ()


class Record(msgspec.Struct, gc=False):
    """Flat fields, with the key and time that the format itself gives them, if any."""

    fields: dict[str, Any]
    key: str | None = None
    time: Any = None


@dataclass(slots=True)
class Table:
    """Records with the same fields, by column: what a fast parser gives."""

    names: tuple[str, ...]
    columns: Sequence[Any]
    """Each is a list of values, or an array of floats, integers, times or ASCII strings of one length."""
    places: Any
    """An array of the records' positions in their batch."""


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
    whole: bool = False
    """The batch is all of the file."""


def shown(value: object, width: int = 60) -> str:
    """A user's value, short and safe to put in a message."""
    spelled = repr(value[: width + 1] if isinstance(value, str) else value)
    return spelled if len(spelled) <= width else spelled[: width - 1] + "…"
