"""The rules that give one record its key, time, context and values."""

from collections.abc import Mapping, Sequence
from typing import Any

from detector.decode.batch import NO_CONTEXT, Context
from detector.decode.qualifiers import zone_and_half
from detector.decode.record import LONGEST_NAME, BadRecord, Framing, Record, path_as_text, shown
from detector.decode.roles import Plan, Roles, name_too_long
from detector.decode.times import CLOCK, NO_DAY, Calendar, OrderUnknown, Recurring, UnitUnknown
from detector.decode.values import NO_NEWS, loose_number, normalised, number, text
from detector.decode.wall_clock import WallClock

KEY_JOINER = "/"


class Reading:
    """Reads the records of one stream. It remembers what a time has shown about how the later ones are meant."""

    def __init__(self, roles: Roles, wall_clock: WallClock | None = None) -> None:
        """Without a `wall_clock`, a time that recurs is its first occurrence."""
        self.roles, self._inputs, self._wall_clock = roles, roles.inputs, wall_clock
        self.learned_order: str | None = None
        self.small_is_seconds = False
        self.begin(Framing(""))

    def begin(self, framing: Framing) -> None:
        """Take up the conventions of the next batch."""
        self.framing = framing
        self.decimal = self._inputs.decimal or framing.decimal
        self.file_key = path_as_text(framing.path) if self._inputs.key_by_file else ""
        if framing.date_order and not self.file_key:  # the next file may be from before the 13th of a month
            self.learned_order = framing.date_order
        self._calendars: dict[tuple[str | None, str | None], Calendar] = {}
        self._last: tuple[object, Calendar | None, int] = (None, None, 0)

    def calendar(self, plan: Plan, cells: tuple[str, ...] = ()) -> Calendar:
        """`cells` are a record's values of the plan's qualifiers."""
        zone, half = zone_and_half(plan.qualifiers, cells, self._inputs.timezone) if cells else (None, None)
        zone = plan.zone if plan.zone_is_named else zone or plan.zone
        if (calendar := self._calendars.get((zone, half))) is None:
            inputs, framing = self._inputs, self.framing
            told = inputs if inputs.time_unit or inputs.time_format else framing
            order = inputs.date_order or framing.date_order or self.learned_order
            in_stream = self._wall_clock is not None
            calendar = self._calendars[zone, half] = Calendar(
                order, told.time_unit, zone or framing.zone, told.time_format, self.small_is_seconds, in_stream, half
            )
        return calendar

    def key(self, record: Record, plan: Plan, message_key: str) -> str:
        parts = [text(record.fields[name]) for name in plan.key]
        if not all(parts):
            raise BadRecord("no_field", f"the key field {shown(plan.key[parts.index('')])} is empty")
        key = normalised(record.key or message_key) if self._inputs.key is None else KEY_JOINER.join(parts)
        if len(key) > LONGEST_NAME:
            raise name_too_long(key)
        return self.in_file(key) if self.file_key else key

    def in_file(self, key: str) -> str:
        """The key when each file has keys of its own."""
        return self.file_key + KEY_JOINER + key if key else self.file_key

    def time(self, record: Record, plan: Plan, message_time: int, key: str = "", series: str = "") -> int:
        """`series` is a narrow record's sensor."""
        if record.time is not None and self._inputs.time is None:
            value = record.time
        elif len(plan.time) > 1:
            value = joined_time([record.fields[name] for name in plan.time], self.calendar(plan).format)
        elif plan.time:
            value = record.fields[plan.time[0]]
        else:
            return message_time
        cells = tuple(text(record.fields[name]) for name in plan.qualifiers) if plan.qualifiers else ()
        (last, last_calendar, time), calendar = self._last, self.calendar(plan, cells)
        if calendar is last_calendar and type(value) is type(last) and value == last:  # narrow records repeat times
            return time
        try:
            self._last = value, calendar, self._read_time(value, plan, cells)
        except Recurring as recurring:
            assert self._wall_clock is not None
            return self._wall_clock.place(recurring, key, series)
        return self._last[2]

    def context(self, fields: Mapping[str, Any], plan: Plan) -> Context:
        if not plan.has_context:
            return NO_CONTEXT
        tested = {name: said for name, field in plan.tested if (said := self.tested(fields[field])) is not None}
        label = text(fields[plan.label]) if plan.label else None
        return Context(_mode(fields[plan.mode]) if plan.mode else None, None, label, tested or None)

    def context_of_tag(self, name: str, value: Any) -> Context:
        """What a narrow record says, if its sensor is the mode, the label or a part of `off_when`."""
        inputs, off, said = self._inputs, self.roles.off, self.tested(value)
        tested = {name: "" if said is None else said} if off and name in off.names else None
        mode, label = _mode(value) if name == inputs.mode else None, text(value) if name == inputs.label else None
        return Context(mode, None, label, tested)

    def tested(self, value: Any) -> float | str | None:
        """A value as a condition takes it, or None if it is no news. Here a tag may be a number."""
        amount = loose_number(str(value), self.decimal or ".") if isinstance(value, str) else number(value, None)
        if amount == amount:
            return amount
        return None if (word := text(value)) in NO_NEWS else str(word)

    def values(self, fields: Mapping[str, Any], sensors: tuple[str, ...]) -> list[float]:
        decimal = self.decimal
        return [value if type(value := fields[name]) is float else number(value, decimal) for name in sensors]

    def _read_time(self, value: object, plan: Plan, cells: tuple[str, ...]) -> int:
        try:
            return self.calendar(plan, cells).read(value)
        except OrderUnknown as unknown:
            if unknown.evident is None:
                raise
            self.learned_order = unknown.evident
        except UnitUnknown as unknown:
            if not unknown.is_seconds:
                raise
            self.small_is_seconds = True
        self._calendars.clear()
        return self.calendar(plan, cells).read(value)


def joined_time(parts: Sequence[Any], format: str | None) -> Any:
    """The fields of a time as one value. A time of day that has its own date needs no other."""
    if len(parts) == 1:
        return parts[0]
    if format or len(parts) > 2:
        return " ".join(map(text, parts))
    date, time = parts
    clock = CLOCK.fullmatch(NO_DAY.sub("", text(time))) if isinstance(time, str) and len(time) < LONGEST_NAME else None
    if not clock or clock["date"]:
        return time
    midnight = CLOCK.fullmatch(day) if len(day := text(date)) < LONGEST_NAME else None  # as a spreadsheet has a date
    return f"{(midnight and midnight['date']) or day or '?'} {clock[0]}"


def _mode(value: Any) -> str:
    if len(mode := text(value)) > LONGEST_NAME:
        raise name_too_long(mode)
    return mode
