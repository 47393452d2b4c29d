"""InfluxDB's line protocol: `measurement,tag=a field=1.5,other=900i 1700000000000000000`."""

import re
from typing import Any

from detector.decode.formats.json import SPARE_FIELDS, Limits
from detector.decode.record import LONGEST_NAME, BadRecord, Record, Tag, as_text, each, series_key, shown
from detector.decode.roles import too_many_fields

NAME = r"(?:[^\\,= ]|\\.)++"
VALUE = r'"(?:[^\\"]|\\.)*+"|[^", ]++'
LINE = re.compile(
    rf"(?P<measurement>(?:[^\\, ]|\\.)++)(?P<tags>(?:,{NAME}={NAME})*+) +"
    rf"(?P<fields>{NAME}=(?:{VALUE})(?:,{NAME}=(?:{VALUE}))*+)(?: +(?P<time>-?[0-9]{{1,{LONGEST_NAME}}}))?"
)
WHOLE_LINE = re.compile(r'#.*+|(?:="(?:[^\\"]|\\[\s\S])*+"(?![^, \r\n])|.)++')
"""A string may hold line breaks."""
TAG = re.compile(rf",({NAME})=({NAME})")
FIELD = re.compile(rf"({NAME})=({VALUE}),?")
NUMBER = re.compile(r"([-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)|(-?[0-9]{1,20})i|([0-9]{1,20})u")
NAME_ESCAPE, STRING_ESCAPE = re.compile(r"\\([,= \\])"), re.compile(r'\\(["\\])')
WORDS = dict.fromkeys(("t", "T", "true", "True", "TRUE"), True)
WORDS |= dict.fromkeys(("f", "F", "false", "False", "FALSE"), False)
NOT_FINITE = ("nan", "inf", "+inf", "-inf")
"""The protocol has no such values, but hand-made writers send them."""


def parse(payload: bytes, limits: Limits) -> list[Record | BadRecord]:
    """A record for each line but comments. Its key is the measurement and tags, as in `pump,id=a`."""
    message = as_text(payload)
    lines = [line.strip() for line in (WHOLE_LINE.findall(message) if '"' in message else message.split("\n"))]
    return each([line for line in lines if line and line[0] != "#"], lambda line: _record(line, limits))


def _record(line: str, limits: Limits) -> Record:
    parts = LINE.fullmatch(line)
    if parts is None:
        raise BadRecord("syntax", "the line is not `measurement,tag=a field=1.5 timestamp`, as Influx writes it")
    tagged, valued = TAG.findall(parts["tags"]), FIELD.findall(parts["fields"])
    if len(tagged) + len(valued) > limits.sensors + SPARE_FIELDS:
        raise too_many_fields(limits.sensors)
    measurement = _name(parts["measurement"])
    tags = {_name(name): Tag(_name(tag)) for name, tag in tagged}
    fields = {"name": Tag(measurement), **tags, **{_name(name): field_value(value) for name, value in valued}}
    time = int(parts["time"]) if parts["time"] else None
    if time is not None:
        fields.setdefault("timestamp", time)
    return Record(fields, series_key(measurement, tags), time)


def _name(escaped: str) -> str:
    return NAME_ESCAPE.sub(r"\1", escaped) if "\\" in escaped else escaped


def field_value(spelled: str) -> Any:
    """The number, text or boolean that a field's value spells."""
    if match := NUMBER.fullmatch(spelled):
        return float(match[1]) if match[1] else int(match[2] or match[3])
    if spelled[0] == '"':
        return STRING_ESCAPE.sub(r"\1", spelled[1:-1])
    if spelled in WORDS or spelled.lower() in NOT_FINITE:
        return WORDS.get(spelled)
    raise BadRecord("syntax", f"the field value {shown(spelled)} is no number, boolean or quoted string")
