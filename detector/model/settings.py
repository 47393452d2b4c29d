"""What a user can tell the model. Each field is also a top-level key of the config file."""

import math
from collections import Counter
from fnmatch import fnmatchcase
from typing import Literal, get_args

import msgspec

from detector.condition import Condition
from detector.errors import UsageError

Profile = Literal["sensors", "textbook", "independent"]

STRUCTURAL = ("profile", "project", "seed")
"""The settings that shape a saved model. Any other may change between runs, and the models are kept."""


class SensorRule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What an operator knows about a sensor."""

    min: float = -math.inf
    """A value below this is missing."""
    max: float = math.inf
    """A value above this is missing."""
    sentinels: tuple[float, ...] = ()
    """Values that stand for no reading, such as -9999."""
    min_change: float = 0.0
    """The smallest departure from the expected value that may page, in the sensor's units."""
    direction: Literal["both", "up", "down"] = "both"
    """The departures that may page."""
    wraps: float | None = None
    """The sensor is an angle, and this much is a full turn."""
    mute: tuple[Literal["anomaly", "drift", "stuck", "missing"], ...] = ()
    """The kinds of incident that this sensor never raises."""

    def __post_init__(self) -> None:
        if not self.min <= self.max:
            raise UsageError(f"min ({self.min}) is above max ({self.max})")
        if not self.min_change >= 0:
            raise UsageError(f"min_change must be 0 or more, not {self.min_change}")
        if self.wraps is not None and not 0 < self.wraps < math.inf:
            raise UsageError(f"wraps is the size of a full turn, such as 360, not {self.wraps}")


class Limit(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A condition of the user's own that pages."""

    name: str
    when: str
    duration: float = msgspec.field(default=0.0, name="for")
    """How long the condition must hold, in seconds."""

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise UsageError("a limit needs a name")
        if not 0 <= self.duration < 9e9:
            raise UsageError(f"{self.name}: for must be from 0 seconds to 285 years, not {self.duration}")
        Condition(self.when, f"{self.name}: when")


class ModelSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Durations are seconds of event time."""

    profile: Profile = "sensors"
    warmup: int | None = None
    """Records learned per key before the first verdict; by default 400, or 10 per modelled dimension if more."""
    inputs: tuple[str, ...] = ()
    """Names or globs of the sensors that drive the machine. They explain the others, and are never blamed."""
    seasons: Literal["auto", "day", "week", "none"] = "auto"
    """The cycles of the clock that may explain a sensor."""
    timezone: str | None = None
    """Where the hour and the weekday are taken; by default UTC."""
    adapt: bool = True
    """Off, a warm model judges against what it has, and learns no more."""
    alpha: float = 0.001
    """The share of healthy records that may raise `alarm`."""
    project: int | Literal["auto"] | None = None
    """Random-project records to this many dimensions."""
    seed: int = 0
    lower_tail: bool = False
    """In `independent`, also alarm on records too close to the mean."""
    rules: dict[str, SensorRule] = {}
    """By sensor name or glob. An exact name wins, then the first glob that matches."""
    limits: tuple[Limit, ...] = ()
    evidence: float = 1.0
    """Multiplies the evidence that an anomaly needs before it pages."""
    min_duration: float = 0.0
    """How long an anomaly or a drift must last before it pages."""
    no_data_after: float | None = None
    """The silence that raises `no_data`; by default learned from each key's rate. 0 turns it off."""
    evict_after: float | None = None
    """Forget a key that has been idle for this long, unless it has an open incident other than `no_data`."""
    max_keys: int = 100_000
    """Keys per file run or Kafka partition. Records of further keys are rejected."""
    max_memory: int = 2048
    """Megabytes of models per file run or Kafka partition. A record that needs more is rejected."""
    max_sensors: int = 20_000
    """Sensors per record and per key. A record that brings more is rejected."""

    def __post_init__(self) -> None:
        self._require("profile", self.profile in get_args(Profile), "sensors, textbook or independent")
        self._require("warmup", self.warmup is None or _whole(self.warmup, 1), "a whole number from 1 to 2^63 - 1")
        self._require("seasons", self.seasons in ("auto", "day", "week", "none"), "auto, day, week or none")
        self._require("alpha", 0 < self.alpha < 0.5, "above 0 and below 0.5")
        self._require("project", self.project in (None, "auto") or _whole(self.project, 1), "auto, or 1 or more")
        self._require("seed", _whole(self.seed, 0), "a whole number from 0 to 2^63 - 1")
        self._require("lower_tail", not self.lower_tail or self.profile == "independent", "off outside `independent`")
        self._require("evidence", self.evidence > 0, "above 0")
        self._require("min_duration", self.min_duration >= 0, "0 or more seconds")
        self._require("no_data_after", self.no_data_after is None or self.no_data_after >= 0, "0 or more seconds")
        self._require("evict_after", self.evict_after is None or self.evict_after > 0, "above 0 seconds")
        self._require("max_keys", _whole(self.max_keys, 1), "1 or more")
        self._require("max_memory", _whole(self.max_memory, 1), "1 or more megabytes")
        self._require("max_sensors", _whole(self.max_sensors, 1), "1 or more")
        if twice := [name for name, count in Counter(limit.name for limit in self.limits).items() if count > 1]:
            raise UsageError(f"two limits have the name {twice[0]!r}")

    def rule_for(self, sensor: str) -> SensorRule:
        if sensor in self.rules:
            return self.rules[sensor]
        return next((rule for glob, rule in self.rules.items() if fnmatchcase(sensor, glob)), SensorRule())

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise UsageError(f"{name} must be {wanted}, not {getattr(self, name)!r}")


def _whole(value: object, least: int) -> bool:
    return isinstance(value, int) and least <= value < 2**63
