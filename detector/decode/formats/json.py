"""JSON: an object is a record, and nested names are joined with dots. The other JSON formats build on this."""

import json
from dataclasses import dataclass
from typing import Any

import msgspec

from detector.decode.formats import connect
from detector.decode.record import LONGEST_NAME, BadRecord, Record, Tag, as_text, each, shown
from detector.decode.roles import name_too_long, too_many_fields

FRAME = 5
"""The bytes that a Schema Registry's serialiser puts first: a zero, then the schema's id."""
SPARE_FIELDS = 64
"""Fields allowed beyond `max_sensors`, for keys, times and remarks."""

_decode = msgspec.json.Decoder().decode


@dataclass(frozen=True)
class Limits:
    depth: int
    sensors: int


def parse(payload: bytes, limits: Limits) -> list[Record | BadRecord]:
    """The records of one message: an object, an array of objects, or an array of numbers."""
    return records(load(payload, limits), limits)


def records(value: Any, limits: Limits) -> list[Record | BadRecord]:
    """The records in a decoded message; none if it only says that a row was deleted."""
    if type(value) is dict and (value := connect.unwrap(value)) is None:
        return []
    if type(value) is not list or not any(isinstance(item, dict | list) for item in value):
        return [Record(flatten(value, limits))]
    return each(value, lambda item: Record(flatten(connect.unwrap(item) if type(item) is dict else item, limits)))


def load(payload: bytes, limits: Limits) -> Any:
    """The JSON value, with the NaN and Infinity that Python and others write though JSON has none."""
    if payload[:1] == b"\0":
        if payload[FRAME : FRAME + 1] not in (b"{", b"["):
            raise BadRecord("syntax", "the record starts with a zero byte, as Avro does: set --registry to read that")
        payload = payload[FRAME:]
    try:
        try:
            return _decode(payload)
        except (msgspec.DecodeError, UnicodeDecodeError):
            value = json.loads(as_text(payload))
            msgspec.json.encode(value)  # refuses half a surrogate pair, which no output could hold
            return value
    except RecursionError:
        raise too_deep(limits) from None
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
        raise BadRecord("syntax", f"the record is not valid JSON: {problem}") from None
    except ValueError:
        raise BadRecord("syntax", "the record holds a broken Unicode escape or an endless number") from None


def flatten(value: Any, limits: Limits) -> dict[str, Any]:
    """The leaves of an object or array by dotted name.

    >>> flatten({"motor": {"amps": 2}, "axes": [3, 4]}, Limits(depth=2, sensors=9))
    {'motor.amps': 2, 'axes.0': 3, 'axes.1': 4}
    """
    if type(value) is not dict and type(value) is not list:
        raise BadRecord("shape", f"the record is {shown(value)}, not an object with named fields")
    fields: dict[str, Any] = {}
    _add_leaves(fields, "", value, limits.depth, limits)
    return fields


def tags_of(value: Any) -> dict[str, Tag]:
    """An object of tags or labels, as text."""
    if value is not None and (type(value) is not dict or any(isinstance(tag, dict | list) for tag in value.values())):
        raise BadRecord("shape", "the tags or labels are not an object of plain values")
    return {name: Tag(tag) for name, tag in (value or {}).items() if tag not in (None, "")}


def too_deep(limits: Limits) -> BadRecord:
    return BadRecord("too_deep", f"the record is nested more than {limits.depth} deep: raise --max-depth to allow it")


def _add_leaves(fields: dict[str, Any], prefix: str, value: Any, depth: int, limits: Limits) -> None:
    if depth == 0:
        raise too_deep(limits)
    if len(prefix) > LONGEST_NAME:
        raise name_too_long(prefix)
    if len(fields) + len(value) > limits.sensors + SPARE_FIELDS:
        raise too_many_fields(limits.sensors)
    if type(value) is list and any(type(item) is dict for item in value):
        fields[prefix[:-1]] = "a list of objects"  # only their position would tell them apart
        return
    for name, item in value.items() if type(value) is dict else enumerate(value):
        name = f"{prefix}{name}"
        if type(item) is dict or type(item) is list:
            _add_leaves(fields, name + ".", item, depth - 1, limits)
        elif name in fields:
            raise BadRecord("duplicate", f"two fields of the record are both called {shown(name)}")
        else:
            fields[name] = item
