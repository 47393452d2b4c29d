"""What changes a model apart from rows. Replayed at the same place in the stream, each has the same effect."""

from typing import Literal

import msgspec


class Command(msgspec.Struct, frozen=True, kw_only=True, tag="command"):
    """An operator's order."""

    verb: Literal["accept", "hold", "resume", "reset", "mark"]
    key: str
    """A key, or a glob of keys."""
    sensor: str | None = None
    """Limits the command to one sensor."""
    until: int | None = None
    """The event time, in nanoseconds, at which a hold ends."""
    start: int | None = None
    """And at which it begins, if not at once."""
    incident: str | None = None
    """The id of the incident to mark."""
    verdict: Literal["false", "real"] | None = None
    note: str | None = None
    """The operator's text, for the command's events."""


class Silence(msgspec.Struct, frozen=True, tag="silence"):
    """The reader is caught up, and no record has come for this long by the wall clock."""

    seconds: float


class Absence(msgspec.Struct, frozen=True, tag="absence"):
    """The reader was away from a source that it times itself, so each key's next gap is no silence."""


Action = Command | Silence | Absence
