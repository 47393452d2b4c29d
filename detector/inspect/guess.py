"""Guesses the format and the fields' roles from the records as they are written."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from detector.decode import preview
from detector.decode.formats.avro import schema_id
from detector.decode.names import looks_like_label
from detector.decode.parser import Parser
from detector.decode.preview import Preview
from detector.decode.record import Framing, Record
from detector.decode.roles import Roles
from detector.decode.series import find_key, find_pivot
from detector.decode.settings import NARROW_FORMATS, InputSettings
from detector.decode.shapes import format_of_fields, format_of_lines
from detector.inspect.source import Source
from detector.records import Messages

FEW_CLASSES = 25
"""A label has no more values than this; a field with more is a measurement, whatever its name."""
SPREAD_RECORDS, SPREAD_BYTES = 4000, 2**22
"""Kept from all through the source, at most, beside its first records."""
CONVENTIONS = {
    "decimal": "The numbers have decimal commas.",
    "date_order": "A date after the 12th shows it. Another file may have none.",
    "time": "Its values look like times.",
    "time_unit": "The time's name or its steps show it.",
    "time_format": "The times are written so.",
    "join": "Records of one key and time have different sensors, so they are parts of one row.",
}


@dataclass
class Proposal:
    """The user's settings and the guesses so far, with the reason for each guess."""

    inputs: InputSettings
    reasons: dict[str, str] = field(default_factory=dict)
    paths: list[str] | None = None
    """The files in the order of their times, if that is not the order given."""

    def set(self, key: str, value: Any, reason: str) -> None:
        self.inputs = msgspec.structs.replace(self.inputs, **{key: value})
        earlier = self.reasons.get(key, reason)
        self.reasons[key] = reason if earlier == reason else f"{earlier} {reason}"

    def but(self, **changes: Any) -> InputSettings:
        return msgspec.structs.replace(self.inputs, **changes)


def guess_format(proposal: Proposal, messages: Messages) -> None:
    """Set the format if the default would be wrong for these first messages."""
    if proposal.inputs.format or proposal.inputs.registry:
        return
    first = [payload for payload in messages.payloads[:5] if payload]
    if messages.framing is None and first and schema_id(first[0]) is None:
        lines = [line for payload in first for line in payload.splitlines()[:5]]
        if (likely := format_of_lines(lines)) != "json":
            proposal.set("format", likely, "The messages are not JSON, and look like this.")
            return
    if messages.framing is None or messages.framing.format == "json":
        parser = Parser(Roles(proposal.inputs, 10**6))
        records = preview.parsed(parser, first, parser.framing(messages))
        found = Counter(format_of_fields(record.fields) for record in records)
        if found and (shape := found.most_common(1)[0][0]) and not proposal.inputs.pivot:
            proposal.set("format", shape, "The records have this format's fields.")


def keep_conventions(proposal: Proposal, framings: list[Framing]) -> None:
    """Write down what the reader has found, since the next file may not show it and a topic is not searched."""
    for name, reason in CONVENTIONS.items():
        found = {getattr(framing, name) for framing in framings}
        found -= {None} if name in ("decimal", "date_order") else set()
        is_declared = name == "join" and any(framing.reordered for framing in framings)
        if len(found) == 1 and found - {None, "."} and getattr(proposal.inputs, name) is None and not is_declared:
            proposal.set(name, found.pop(), reason)
    if numbering := sorted(frozenset().union(*(framing.numbering for framing in framings))):
        proposal.set("ignore", (*proposal.inputs.ignore, *numbering), "What numbers the records measures nothing.")


def guess_roles(proposal: Proposal, source: Source) -> Preview:
    """Set the pivot, key and label where the user has not. Returns the records that were looked at."""
    max_sensors = source.config.model.max_sensors
    records, keys, framing = _spread(source.skim(proposal.inputs), Parser(Roles(proposal.inputs, max_sensors)))

    def seen() -> Preview:
        return Preview(records, Roles(proposal.inputs, max_sensors), framing, keys)

    unkeyed = Preview(records, Roles(proposal.inputs, max_sensors), framing)
    if not (proposal.inputs.narrow or source.config.inputs.join) and (pivot := find_pivot(unkeyed)):
        _propose_pivot(proposal, seen(), pivot)
    if proposal.inputs.key is None and not any(record.key for record in records):
        pivot_tags = set(seen().texts(proposal.inputs.pivot[0])) if proposal.inputs.pivot else None
        if any(keys) and set(keys) == pivot_tags:
            keys = []
            proposal.set("key", "", "The message keys name sensors, not machines, so they are set aside.")
        if proposal.inputs.format not in NARROW_FORMATS and not any(keys) and (key := find_key(seen(), True)):
            proposal.set("key", ",".join(key.fields), key.reason)
    _guess_labels(proposal, seen())
    return seen()


def _propose_pivot(proposal: Proposal, seen: Preview, pivot: tuple[str, str]) -> None:
    """Series whose readings share a time cannot be joined on it."""
    joined = Preview(seen.records, Roles(proposal.but(pivot=pivot, join=None), seen.roles.max_sensors), seen.framing)
    apart = key.fields if (key := find_key(joined)) else ()
    moments = list(zip(seen.keys, seen.times.tolist(), *map(seen.texts, (pivot[0], *apart)), strict=True))
    readings = set(zip(moments, seen.texts(pivot[1]), strict=True))
    if len(set(moments)) >= preview.MOSTLY * len(readings):
        proposal.inputs = proposal.but(join=None)
        proposal.set("pivot", pivot, "Each record holds one sensor: its name, and its value.")
    elif proposal.inputs.key is None:
        reason = "It tells series apart. They have several readings at one time, so each gets a model of its own."
        proposal.set("key", ",".join((*apart, pivot[0])), reason)


def _spread(batches: Iterable[Messages], parser: Parser) -> tuple[list[Record], list[str], Framing]:
    """The first records and some from all the rest, with their message keys. Also how the first are to be read."""
    kept: list[tuple[Record, str]] = []
    spread: list[list[tuple[Record, str]]] = []
    framings: list[Framing] = []
    spacing, seen, most = 1, 0, SPREAD_RECORDS
    for messages in batches:
        framing = parser.framing(messages)
        first = 0 if framings else len(list(preview.first_few(messages.payloads)))
        if not framings:
            most = min(most, max(preview.LOOKED_AT, SPREAD_BYTES // (1 + len(messages.payloads[0] or b""))))
            framings.append(framing)
        kept += [pair for place in range(first) for pair in preview.keyed(parser, messages, place)]
        while len(spread) + len(messages.offsets) // spacing > most:
            spread, spacing = spread[::2], 2 * spacing + 1  # odd, so that series which take turns all show
        places = range(first + (-seen - first) % spacing, len(messages.offsets), spacing)
        spread += [preview.keyed(parser, messages, place) for place in places]
        seen += len(messages.offsets)
    kept += [pair for pairs in spread for pair in pairs][: 2 * SPREAD_RECORDS]
    return [record for record, _ in kept], [key for _, key in kept], framings[0]


def _guess_labels(proposal: Proposal, seen: Preview) -> None:
    """A file of healthy history may have no label, so any record's field will do."""
    names, placed = (
        {name: None for record in seen.records for name in record.fields},
        seen.plan.placed if seen.plan else (),
    )
    labels = [name for name in names if looks_like_label(name) and name not in placed and not seen.roles.pivot]
    wanted, ignored = seen.roles.wanted.among(names), seen.roles.ignored.among(names)
    labels = [name for name in labels if seen.roles.is_sensor(name) and not (name in wanted.names or name in ignored)]
    labels = [name for name in labels if len(set(seen.texts(name))) <= FEW_CLASSES]
    if labels and proposal.inputs.label is None:
        proposal.set("label", labels.pop(0), "It is named like a label: `backtest` reads it, and it is no sensor.")
    if labels:
        proposal.set("ignore", (*proposal.inputs.ignore, *labels), "Further labels would give the answer away.")
