"""What comes out of the engine: verdicts, incident events and the state of keys."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.model.rows import Floats

KINDS = ("anomaly", "drift", "stuck", "missing", "no_data", "limit")


class RowState(IntEnum):
    """What became of a row. Only a scored row has a score, and a rejected one changed nothing."""

    SCORED = 0
    WARMING = 1
    HELD = 2
    OFF = 3
    REJECTED = 4


class Blame(msgspec.Struct, frozen=True):
    """A sensor's part in an alarm or incident, in the sensor's own units."""

    name: str
    observed: float | None
    expected: float | None
    share: float


class Event(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A step in an incident's life. Its JSON form is the event line."""

    id: str
    status: str
    kind: str
    key: str | None
    offset: int
    time: str | None
    summary: str
    sensors: list[Blame]
    reason: str | None = None
    mode: str | None = None
    index: int | None = None
    partition: int | None = None
    source: str | None = None
    since: str | None = None
    """The `time` of the incident's firing event."""
    limit: str | None = None
    """The name of the limit, for that kind."""
    note: str | None = None
    """An operator's text."""
    context: dict[str, float] | None = None
    """The readings of the inputs that most explain what was expected."""
    latest: list[Blame] | None = None
    """In a status only: the same sensors at the key's latest record."""
    first: list[Blame] | None = None
    """In a status only: the sensors as they were when the incident fired."""


class Refusal(msgspec.Struct, frozen=True):
    """Why the engine rejected a row."""

    row: int
    cause: str
    """One of a few fixed words, fit for a metric label."""
    reason: str


@dataclass(slots=True)
class Verdicts:
    """One entry per row. Score, distance and p-value are NaN unless the row's state is SCORED."""

    state: NDArray[np.int8]
    score: Floats
    distance: Floats
    p_value: Floats
    alarm: NDArray[np.bool_]
    events: list[Event] = field(default_factory=list)
    event_rows: list[int] = field(default_factory=list)
    """The row at which each event arose, which is later than the one it names for a silence; -1 is before the first."""
    refusals: list[Refusal] = field(default_factory=list)
    blame: dict[int, list[Blame]] = field(default_factory=dict)
    """By row, for alarms, when asked for."""
    notices: list[str] = field(default_factory=list)
    """Things to tell the user, each once."""
    expected: Floats | None = None
    """When asked for: what each reading should have been, laid out as `Rows.values` is, or NaN."""


class Hold(msgspec.Struct, frozen=True, kw_only=True):
    """A hold that is in force, or will be. Its times are event times."""

    key: str
    sensor: str | None
    """None for the whole key."""
    begun: bool
    start: str | None
    until: str | None
    note: str | None


class KeyStatus(msgspec.Struct, frozen=True, kw_only=True):
    """One key as an operator sees it."""

    key: str
    state: Literal["warming", "normal", "incident", "held", "off"]
    records: int
    learned: int
    """Progress toward `warmup`, in the key's current mode."""
    warmup: int
    sensors: int
    score: float | None
    """Of the key's latest record."""
    time: str | None
    held_until: str | None
    held_sensors: list[str] = []
    holds: list[Hold] = []
    """Of the key and of its sensors, with those that are set ahead."""
    warming_sensors: list[str] = []
    """Sensors that are not judged yet, in a key that is warm."""
    incidents: list[Event]
    """The latest event of each open incident."""


class Quality(msgspec.Struct, frozen=True):
    """How well a fit predicts a sensor, in the sensor's own units."""

    error: float
    """The root mean square miss, on rows that had not yet been learned. NaN if no row was judged."""
    spread: float
    """The sensor's own standard deviation."""


class Census(msgspec.Struct, frozen=True):
    """How many keys there are."""

    keys: int
    warming: int
    held: int
