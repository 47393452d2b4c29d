"""Guesses the format and the fields' roles from the records as they are written."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from detector.decode.formats.avro import schema_id
from detector.decode.notices import looks_like_time
from detector.decode.parser import Parser
from detector.decode.record import BadRecord, Record
from detector.decode.roles import Roles, looks_like_label
from detector.decode.settings import NARROW_FORMATS, InputSettings
from detector.decode.shapes import format_of_fields, format_of_lines
from detector.decode.values import number, text
from detector.records import Messages

MACHINE_NAME = re.compile(
    r"(.*[._ ])?(key|id|machine|device|asset|equipment|host|hostname|server|node|instance|station|site|unit|pump|"
    r"motor|engine|turbine|vehicle|meter|sensor)([._ ]?(id|name|no|number|key))?|.*[a-z](?-i:Id)",
    re.IGNORECASE,
)
TAG_NAME = re.compile(
    r"_?(tag|metric|signal|variable|point|parameter|channel|field|sensor|measure(ment)?|name)[_ ]?(name|id|path)?",
    re.IGNORECASE,
)
VALUE_NAME = re.compile(r"_?(value|val|v|reading)", re.IGNORECASE)
FEW_CLASSES = 25
"""A label has no more values than this; a field with more is a measurement, whatever its name."""
MOSTLY = 0.9
FEWEST_PER_KEY = 3
"""A field with fewer records to each value names records, not machines."""

Column = list[str]


@dataclass
class Proposal:
    """The user's settings and the guesses so far, with the reason for each guess."""

    inputs: InputSettings
    reasons: dict[str, str] = field(default_factory=dict)

    def set(self, key: str, value: Any, reason: str) -> None:
        self.inputs = msgspec.structs.replace(self.inputs, **{key: value})
        self.reasons[key] = f"{self.reasons[key]} {reason}" if key in self.reasons else reason


def guess_format(proposal: Proposal, sample: list[Messages]) -> list[Messages]:
    """Set the format if the default would be wrong, and return the sample as it would then be read."""
    if proposal.inputs.format or proposal.inputs.registry:
        return sample
    first = [payload for payload in sample[0].payloads[:5] if payload]
    if sample[0].framing is None and first and schema_id(first[0]) is None:
        lines = [line for payload in first for line in payload.splitlines()[:5]]
        if (likely := format_of_lines(lines)) != "json":
            proposal.set("format", likely, "The messages are not JSON, and look like this.")
            return sample
    start = replace(sample[0], payloads=first)
    if sample[0].framing is None or sample[0].framing.format == "json":
        found = Counter(format_of_fields(record.fields) for record in _records(Roles(proposal.inputs, 10**6), [start]))
        if found and (shape := found.most_common(1)[0][0]) and not proposal.inputs.pivot:
            proposal.set("format", shape, "The records have this format's fields.")
            return [replace(each, framing=each.framing and replace(each.framing, format=shape)) for each in sample]
    return sample


def guess_roles(proposal: Proposal, sample: list[Messages], max_sensors: int) -> dict[str, Column]:
    """Set the time, pivot, key and label where the user has not. Returns each field's values as text."""
    roles = Roles(proposal.inputs, max_sensors)
    records = _records(roles, sample)
    names = Counter(name for record in records for name in record.fields)
    common = [name for name, count in names.items() if count >= MOSTLY * len(records)]
    columns = {name: [text(record.fields.get(name)) for record in records] for name in common}
    times = _guess_time(proposal, roles, records, columns)
    if not proposal.inputs.narrow and times:
        _guess_pivot(proposal, columns)
    if proposal.inputs.key is None and not any(record.key for record in records):
        keys = [key for messages in sample for key in messages.keys or () if key]
        if (not keys or _are_tags(keys, proposal, columns)) and proposal.inputs.format not in NARROW_FORMATS:
            _guess_key(proposal, columns, times)
            if keys and proposal.inputs.key is None:
                proposal.set("key", "", "The message keys name sensors, not machines, so there is one model.")
    _guess_labels(proposal, columns)
    return columns


def keep_conventions(proposal: Proposal, sample: list[Messages]) -> None:
    """Write down what these files prove, since the next file may not."""
    framings = [messages.framing for messages in sample if messages.framing]
    orders, marks = ({getattr(each, name) for each in framings} - {None} for name in ("date_order", "decimal"))
    if len(orders) == 1 and not proposal.inputs.date_order:
        proposal.set("date_order", orders.pop(), "A date after the 12th shows it. Another file may have none.")
    if marks == {","} and not proposal.inputs.decimal:
        proposal.set("decimal", ",", "The numbers have decimal commas.")


def _records(roles: Roles, sample: list[Messages]) -> list[Record]:
    parser, found = Parser(roles), []
    for messages in sample:
        for payload in filter(None, messages.payloads):
            with suppress(BadRecord):
                found += parser.records(payload, parser.framing(messages))
    return [record for record in found if isinstance(record, Record)]


def _guess_time(proposal: Proposal, roles: Roles, records: list[Record], columns: dict[str, Column]) -> Column:
    """Returns the times as text, or nothing if there are none."""
    if records and records[0].time is not None:
        return [text(record.time) for record in records]
    with suppress(BadRecord):
        if named := roles.plan(tuple(columns)).time:
            return list(map(" ".join, zip(*(columns[name] for name in named), strict=True)))
    for name, column in columns.items() if proposal.inputs.time is None else ():
        if all(map(looks_like_time, filter(None, column[:20]))) and len(set(column)) > 1 and column[0]:
            proposal.set("time", name, "Its values look like times.")
            return column
    return []


def _guess_pivot(proposal: Proposal, columns: dict[str, Column]) -> None:
    values = [name for name in columns if VALUE_NAME.fullmatch(name)]
    tags = [name for name in columns if TAG_NAME.fullmatch(name) and name != proposal.inputs.key]
    tags = [name for name in tags if 1 < len(set(columns[name])) <= len(columns[name]) / FEWEST_PER_KEY]
    if values and tags:
        tag = min(tags, key=lambda name: bool(MACHINE_NAME.fullmatch(name)))
        proposal.set("pivot", (tag, values[0]), "Each record holds one sensor: its name, and its value.")


def _are_tags(keys: list[bytes], proposal: Proposal, columns: dict[str, Column]) -> bool:
    pivot = proposal.inputs.pivot
    return bool(pivot) and set(keys) == {tag.encode() for tag in columns.get(pivot[0], ())}


def _guess_key(proposal: Proposal, columns: dict[str, Column], times: Column) -> None:
    inputs = proposal.inputs
    moments = list(zip(times, columns.get(inputs.pivot[0], times), strict=True) if inputs.pivot else times)
    repeats = len(moments) - len(set(moments))
    ranked = defaultdict(list)
    for name, column in columns.items():
        distinct = set(column)
        if name in (*inputs.pivot, inputs.time, inputs.mode, inputs.label, *inputs.sensors) or "" in distinct:
            continue
        is_text = all((amount := number(value, ".")) != amount and not looks_like_time(value) for value in column[:20])
        is_named = bool(MACHINE_NAME.fullmatch(name)) and not (inputs.pivot and name.lower() == "unit")
        is_code = is_text or (is_named and all(map(str.isdecimal, distinct)))
        if is_code and len(distinct) <= len(column) / FEWEST_PER_KEY:
            left = len(moments) - len(set(zip(moments, column, strict=False)))
            if repeats > len(moments) / 10 and left <= (1 - MOSTLY) * repeats:
                ranked[0, not is_named, "It tells apart records that have the same time."].append(name)
            elif is_named and (is_text or name.lower().endswith(("id", "unit"))):
                ranked[1, False, "It is named like a machine. Each of its values gets a model."].append(name)
    if ranked:
        best = min(ranked)
        proposal.set("key", max(ranked[best], key=lambda name: len(set(columns[name]))), best[2])


def _guess_labels(proposal: Proposal, columns: dict[str, Column]) -> None:
    roles = Roles(proposal.inputs, len(columns))
    labels = [name for name in columns if looks_like_label(name) and len(set(columns[name])) <= FEW_CLASSES]
    labels = [name for name in labels if roles.is_sensor(name) and name not in roles.wanted.names]
    if labels and proposal.inputs.label is None:
        proposal.set("label", labels.pop(0), "It is named like a label: `backtest` reads it, and it is no sensor.")
    if labels:
        proposal.set("ignore", (*proposal.inputs.ignore, *labels), "Further labels would give the answer away.")
