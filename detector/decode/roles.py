"""Which of a record's fields is the key, the time or a sensor. It depends on their names alone, never their order."""

import fnmatch
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from detector.decode.condition import Condition
from detector.decode.record import LONGEST_NAME, BadRecord, shown
from detector.decode.settings import InputSettings

TIME_NAMES = (
    "timestamp", "datetime", "eventtime", "time", "ts", "unixtime", "epoch", "measuredat", "recordedat", "createdat",
    "date",
)  # fmt: skip
"""Best first, in lower case and without separators."""
TIME_SUFFIX = re.compile(r"[(\[].*|[ _](?:utc|gmt|local|iso|unix|epoch|[mun]?s|sec|seconds|millis)$")
LABEL_NAME = re.compile(
    r"(is|has)?(labels?|anomaly|anomalous|outlier|changepoint|attack|attflag|fault|faulty|failure|fraud|class|"
    r"groundtruth|target)(label|flag|number)?"
)
PLAN_BYTES = 2**24
"""Roughly the memory given to remembered plans, so that ever-new field names cannot fill it."""
BUILT_IN_PIVOTS = {"kepware": ("id", "v"), "prometheus": ("__name__", "__value__")}


@dataclass(frozen=True, slots=True)
class Plan:
    """The roles in records of one set of fields."""

    key: tuple[str, ...]
    time: tuple[str, ...]
    """No field, one, or a date and a time of day."""
    sensors: tuple[str, ...]
    """Sorted. A field that never holds a number is listed too, and never becomes part of a model."""


class Patterns:
    """Names or globs. A name such as `flow [l/min]` matches itself, though it could be read as a glob."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.names = frozenset(patterns)
        globs = [fnmatch.translate(pattern) for pattern in self.names if "*" in pattern or "?" in pattern]
        globs += [fnmatch.translate(pattern) for pattern in self.names if "[" in pattern]
        self._glob = re.compile("|".join(globs)) if globs else None

    def __contains__(self, name: str) -> bool:
        return name in self.names or (self._glob is not None and self._glob.match(name) is not None)


class Roles:
    """Applies the settings to field names."""

    def __init__(self, inputs: InputSettings, max_sensors: int) -> None:
        self.inputs, self.max_sensors = inputs, max_sensors
        self.off = Condition.parse(inputs.off_when) if inputs.off_when else None
        self.pivot = inputs.pivot or BUILT_IN_PIVOTS.get(inputs.format or "", ())
        self.context = tuple(name for name in (inputs.mode, inputs.label, self.off and self.off.field) if name)
        """The fields that say something about a row as a whole."""
        self.wanted, self.ignored = Patterns(inputs.sensors), Patterns(inputs.ignore)
        self._taken = {*fields_in(inputs.key), *fields_in(inputs.time), inputs.key, inputs.time}
        self._taken |= {inputs.mode, inputs.label, ""}
        self._plans: dict[tuple[str, ...], Plan] = {}
        self._planned = 0

    def plan(self, names: tuple[str, ...]) -> Plan:
        """The roles of these fields. Raises BadRecord if one that the settings name is absent."""
        if (plan := self._plans.get(names)) is None:
            self._require("--pivot", self.pivot, names)
            key, time = self._named("--key", self.inputs.key, names), self._time(names)
            plan = Plan(key, time, () if self.pivot else self._sensors(names))
            self._remember(names, plan)
        return plan

    def _sensors(self, names: Collection[str]) -> tuple[str, ...]:
        sensors = sorted(filter(self.is_sensor, names))
        if len(sensors) > self.max_sensors:
            raise too_many_fields(self.max_sensors)
        return tuple(sensors)

    def is_sensor(self, name: str) -> bool:
        if len(name) > LONGEST_NAME:
            raise name_too_long(name)
        if name in self._taken or name in self.ignored or (self.inputs.sensors and name not in self.wanted):
            return False
        return name in self.wanted.names or time_rank(name) is None

    def _time(self, names: Sequence[str]) -> tuple[str, ...]:
        if self.inputs.time is not None:
            return self._named("--time", self.inputs.time, names)[:2]
        free = [name for name in names if name not in self._taken and name not in self.wanted.names]
        free = [name for name in free if name not in self.pivot and name not in self.ignored]
        ranked = sorted(("." in name, rank, name) for name in free if (rank := time_rank(name)) is not None)
        if ranked and TIME_NAMES[ranked[0][1]] == "time" and TIME_NAMES[ranked[-1][1]] == "date":
            return ranked[-1][2], ranked[0][2]
        return (ranked[0][2],) if ranked else ()

    def _named(self, flag: str, setting: str | None, names: Sequence[str]) -> tuple[str, ...]:
        wanted = (setting,) if setting and setting in names else fields_in(setting)
        self._require(flag, wanted, names)
        return wanted

    def _require(self, flag: str, wanted: Iterable[str], names: Sequence[str]) -> None:
        for name in wanted:
            if name not in names:
                raise BadRecord("no_field", f"the record has no field {shown(name)}, which {flag} names")

    def _remember(self, names: tuple[str, ...], plan: Plan) -> None:
        self._planned += sum(map(len, names)) + 50 * len(names)
        if self._planned > PLAN_BYTES:
            self._plans.clear()
            self._planned = 0
        self._plans[names] = plan


def fields_in(setting: str | None) -> tuple[str, ...]:
    """The field names in a setting that may list several."""
    return tuple(name.strip() for name in setting.split(",")) if setting else ()


def time_rank(name: str) -> int | None:
    """The name's place in TIME_NAMES, if it plainly names a time."""
    parent, _, leaf = name.lower().rpartition(".")
    word = _bare(TIME_SUFFIX.sub("", leaf))
    if word.endswith("timestamp"):
        return 0 if word == "timestamp" else TIME_NAMES.index("epoch")
    if word not in TIME_NAMES or (parent and word in ("time", "epoch")):  # motor.time may well be a duration
        return None
    return TIME_NAMES.index(word)


def looks_like_label(name: str) -> bool:
    """Whether a field of this name probably marks known faults."""
    return LABEL_NAME.fullmatch(_bare(name.lower().rpartition(".")[2])) is not None


def too_many_fields(limit: int) -> BadRecord:
    return BadRecord("too_many_sensors", f"the record has more than {limit:,} fields: raise max_sensors to allow it")


def name_too_long(name: str) -> BadRecord:
    return BadRecord("too_large", f"the name {shown(name)} is longer than {LONGEST_NAME:,} characters")


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name)
