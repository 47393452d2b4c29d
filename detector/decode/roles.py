"""Which of a record's fields is the key, the time or a sensor. It depends on their names, never their order."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from detector.condition import Condition
from detector.decode.names import TIME_NAMES, Patterns, as_spelled, fields_in, folded, is_identifier, time_rank
from detector.decode.qualifiers import may_qualify, names_zone
from detector.decode.record import LONGEST_NAME, BadRecord, Framing, shown
from detector.decode.settings import InputSettings
from detector.decode.zones import UNIVERSAL, zone_in

PLAN_BYTES = 2**24
"""Roughly the memory given to remembered plans, so that ever-new field names cannot fill it."""
BUILT_IN_PIVOTS = {"kepware": ("id", "v"), "prometheus": ("__name__", "__value__")}


@dataclass(frozen=True, slots=True)
class Plan:
    """The roles in records of one set of fields. Names are as those records spell them."""

    key: tuple[str, ...]
    time: tuple[str, ...]
    """No field, one, or the parts of one, such as a date and a time of day."""
    zone: str | None
    """The one in the time's name, or else the setting."""
    zone_is_named: bool
    """The name's zone also comes before one in a qualifier."""
    qualifiers: tuple[str, ...]
    """Fields that may hold the time's zone, or its AM or PM."""
    sensors: tuple[str, ...]
    """Sorted. A field that never holds a number is listed too, and never becomes part of a model."""
    pivot: tuple[str, ...]
    mode: str | None
    label: str | None
    tested: tuple[tuple[str, str], ...]
    """Each name in `off_when` that these records have, and its field."""

    @property
    def has_context(self) -> bool:
        return bool(self.mode or self.label or self.tested)

    @property
    def placed(self) -> set[str | None]:
        """The fields that have a role other than a sensor's."""
        return {*self.key, *self.time, *self.pivot, self.mode, self.label}


class Roles:
    """Applies the settings to field names."""

    def __init__(self, inputs: InputSettings, max_sensors: int) -> None:
        self.inputs, self.max_sensors = inputs, max_sensors
        self.off = Condition(inputs.off_when, "off_when") if inputs.off_when else None
        self.pivot = inputs.pivot or BUILT_IN_PIVOTS.get(inputs.format or "", ())
        self.context = frozenset(filter(None, (inputs.mode, inputs.label, *(self.off.names if self.off else ()))))
        """The fields that say something about a row as a whole."""
        self.wanted, self.ignored = Patterns(inputs.sensors), Patterns(inputs.ignore)
        self.numbering: frozenset[str] = frozenset()
        """Fields whose values were seen to number the records. Set it before the first plan."""
        self._counted = {folded(name) for name in inputs.counters}
        self._taken = {*fields_in(inputs.key), *fields_in(inputs.time), inputs.key, inputs.time}
        self._taken |= {inputs.mode, inputs.label, ""}
        self._plans: dict[tuple[tuple[str, ...], str | None, tuple[str, ...]], Plan] = {}
        self._planned = 0

    def plan(self, names: tuple[str, ...], framing: Framing) -> Plan:
        """The roles of these fields. Raises BadRecord if one that the settings name is absent."""
        if (plan := self._plans.get(case := (names, framing.time, framing.qualifiers))) is None:
            self._planned += sum(map(len, names)) + 50 * len(names)
            if self._planned > PLAN_BYTES:
                self._plans.clear()
                self._planned = 0
            plan = self._plans[case] = self._new_plan(*case)
        return plan

    def is_sensor(self, name: str) -> bool:
        """Whether a number of exactly this name is a sensor. Raises BadRecord if the name is too long."""
        return self._is_sensor(name, self.wanted, self.ignored)

    def may_be_sensor(self, name: str) -> bool:
        """The same, allowing that a setting spells the name in another letter case."""
        return self._is_sensor(name, self.wanted.among([name]), self.ignored)

    def _new_plan(self, names: tuple[str, ...], found_time: str | None, found_qualifiers: tuple[str, ...]) -> Plan:
        inputs, wanted, ignored = self.inputs, self.wanted.among(names), self.ignored.among(names)
        pivot, key = _required("--pivot", self.pivot, names), _named("--key", inputs.key, names)
        present = set(names)
        own = {name: field for name, field in as_spelled(self.context, names).items() if field in present}
        mode, label = own.get(inputs.mode or ""), own.get(inputs.label or "")
        placed = {*pivot, *key, mode, label}
        if (setting := found_time if inputs.time is None else inputs.time) is not None:
            time = _named("--time", setting, names)
        else:
            time = _time([name for name in names if not (name in placed or name in wanted.names or name in ignored)])
        free = [name for name in names if time and not (name in time or name in wanted.names or name in ignored)]
        qualifiers = tuple(sorted(name for name in free if name in found_qualifiers or may_qualify(name)))
        placed.update(time, found_qualifiers)
        sensors = [
            name for name in names if not pivot and name not in placed and self._is_sensor(name, wanted, ignored)
        ]
        if len(sensors) > self.max_sensors:
            raise too_many_fields(self.max_sensors)
        tested = tuple((name, own[name]) for name in (self.off.names if self.off else ()) if name in own)
        zone, is_named = zone_in(" ".join(time), inputs.timezone), zone_in(" ".join(time), None) is not None
        return Plan(key, time, zone, is_named, qualifiers, tuple(sorted(sensors)), pivot, mode, label, tested)

    def _is_sensor(self, name: str, wanted: Patterns, ignored: Patterns) -> bool:
        if len(name) > LONGEST_NAME:
            raise name_too_long(name)
        if name in self._taken or name in ignored or (wanted.names and name not in wanted):
            return False
        if name in wanted.names:
            return True
        measures = name not in self.numbering and not is_identifier(name) and not names_zone(name)
        return time_rank(name) is None and (measures or folded(name) in self._counted)


def _time(names: Sequence[str]) -> tuple[str, ...]:
    ranked = sorted(("." in name, rank, name) for name in names if (rank := time_rank(name)) is not None)
    ranked = _in_utc(ranked, names) or ranked
    if ranked and TIME_NAMES[ranked[0][1]] == "time" and TIME_NAMES[ranked[-1][1]] == "date":
        return ranked[-1][2], ranked[0][2]
    return (ranked[0][2],) if ranked else ()


def _in_utc(ranked: list[tuple[bool, int, str]], names: Sequence[str]) -> list[tuple[bool, int, str]]:
    """The names in UTC, if they say the same as the best of the time's names, or that one says it is local."""
    bare = {name: UNIVERSAL.sub("", name).strip(" _") for name in names if UNIVERSAL.search(name)}
    twins = sorted(("." in name, rank, name) for name in bare if (rank := time_rank(bare[name])) is not None)
    if not ranked or not twins:
        return []
    places = {place[:2] for place in twins}
    if TIME_NAMES[ranked[0][1]] == "time" and TIME_NAMES[ranked[-1][1]] == "date":
        return twins if {ranked[0][:2], ranked[-1][:2]} <= places else []
    return twins if ranked[0][:2] in places or re.search("(?i)local", ranked[0][2]) else []


def _named(flag: str, setting: str | None, names: Collection[str]) -> tuple[str, ...]:
    """A setting is one field if there is such a one, commas and all."""
    whole = setting and as_spelled([setting], names)[setting]
    return (whole,) if whole and whole in names else _required(flag, fields_in(setting), names)


def _required(flag: str, wanted: Sequence[str], names: Collection[str]) -> tuple[str, ...]:
    fields = as_spelled(wanted, names)
    for name, field in fields.items():
        if field not in names:
            raise BadRecord("no_field", f"the record has no field {shown(name)}, which {flag} names")
    return tuple(fields[name] for name in wanted)


def too_many_fields(limit: int) -> BadRecord:
    return BadRecord("too_many_sensors", f"the record has more than {limit:,} fields: raise max_sensors to allow it")


def name_too_long(name: str) -> BadRecord:
    return BadRecord("too_large", f"the name {shown(name)} is longer than {LONGEST_NAME:,} characters")
