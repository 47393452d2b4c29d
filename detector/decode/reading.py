"""The rules that give one record its key, time, context and values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from detector.decode.batch import NO_CONTEXT, Context
from detector.decode.record import LONGEST_NAME, BadRecord, Framing, Record, shown
from detector.decode.roles import Plan, Roles, name_too_long
from detector.decode.times import CLOCK, Calendar, OrderUnknown
from detector.decode.values import number, text

KEY_JOINER = "/"


class Reading:
    """Reads the records of one stream. Its one memory is the order of day and month, once a date has shown it."""

    def __init__(self, roles: Roles) -> None:
        self.roles, self._inputs = roles, roles.inputs
        self.learned_order: str | None = None
        self.calendar = Calendar()
        self.decimal: str | None = None
        self.file_key = ""
        self._last: tuple[object, int] = (self, 0)

    def begin(self, framing: Framing) -> None:
        """Take up the conventions of the next batch."""
        order = self._inputs.date_order or framing.date_order or self.learned_order
        self.calendar = Calendar(order, self._inputs.time_unit, self._inputs.timezone)
        self.decimal = self._inputs.decimal or framing.decimal
        self.file_key = framing.path if self._inputs.key_by_file else ""
        self._last = (self, 0)

    def key(self, record: Record, plan: Plan, message_key: str) -> str:
        parts = [text(record.fields[name]) for name in plan.key]
        if not all(parts):
            raise BadRecord("no_field", f"the key field {shown(plan.key[parts.index('')])} is empty")
        key = record.key or message_key if self._inputs.key is None else KEY_JOINER.join(parts)
        if len(key) > LONGEST_NAME:
            raise name_too_long(key)
        return self.in_file(key) if self.file_key else key

    def in_file(self, key: str) -> str:
        """The key when each file has keys of its own."""
        return self.file_key + KEY_JOINER + key if key else self.file_key

    def time(self, record: Record, plan: Plan, message_time: int) -> int:
        if record.time is not None and self._inputs.time is None:
            value = record.time
        elif len(plan.time) == 2:
            value = with_date(*(record.fields[name] for name in plan.time))
        elif plan.time:
            value = record.fields[plan.time[0]]
        else:
            return message_time
        if type(value) is not type(self._last[0]) or value != self._last[0]:  # narrow records repeat their times
            self._last = (value, self._read_time(value))
        return self._last[1]

    def context(self, fields: Mapping[str, Any]) -> Context:
        if not self.roles.context:
            return NO_CONTEXT
        context, mode, label, off = Context(), self._inputs.mode, self._inputs.label, self.roles.off
        if mode and mode in fields:
            context.mode = text(fields[mode])
            if len(context.mode) > LONGEST_NAME:
                raise name_too_long(context.mode)
        if label and label in fields:
            context.label = text(fields[label])
        if off and off.field in fields:
            context.off = off.holds(fields[off.field], self.decimal)
        return context

    def values(self, fields: Mapping[str, Any], sensors: tuple[str, ...]) -> list[float]:
        decimal = self.decimal
        return [value if type(value := fields[name]) is float else number(value, decimal) for name in sensors]

    def _read_time(self, value: object) -> int:
        try:
            return self.calendar.read(value)
        except OrderUnknown as unknown:
            if unknown.evident is None:
                raise
            self.learned_order = unknown.evident
            self.calendar = replace(self.calendar, order=unknown.evident)
            return self.calendar.read(value)


def with_date(date: Any, time: Any) -> Any:
    """A date and a time of day as one value. A time that has its own date needs no other."""
    clock = CLOCK.fullmatch(time.strip()) if isinstance(time, str) and len(time) < LONGEST_NAME else None
    return f"{text(date) or '?'} {clock[0]}" if clock and not clock["date"] else time
