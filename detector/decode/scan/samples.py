"""Makes the template of a sample record, for each format that has one."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from detector.decode.formats import connect, influx, json
from detector.decode.record import BadRecord, Record, Tag, as_text
from detector.decode.scan.template import CELL, DIGITS, MARKER, NAME, VALUE, Dialect, Template, marker
from detector.decode.settings import DEEPEST

Parse = Callable[[bytes], list[Record | BadRecord]]

REMEMBERED = 64
"""Templates of each format."""
JSON_TOKEN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?|[^\s,:"\[\]{}]++)(\s*+:)?', re.DOTALL)
"""A name, which has a colon, or a leaf."""
MARKER_IN_JSON = re.compile(rb"\xee\x80\x80|\\u[eE]000")


def _json_values(lines: bytes) -> list[Any]:
    return json.load(b"[%b]" % lines[:-1].replace(b"\n", b","), json.Limits(DEEPEST, 0))


def _influx_values(lines: bytes) -> list[Any]:
    return list(map(influx.field_value, lines.decode().split("\n")[:-1]))


JSON = Dialect(b",]} ", read=_json_values)
INFLUX = Dialect(b", ", b", =", _influx_values, b"i")


@lru_cache(REMEMBERED)
def of_csv(columns: tuple[str, ...], delimiter: str) -> Template:
    marked = Record({name: marker(hole) for hole, name in enumerate(columns) if name})
    literals = [b"", *[delimiter.encode()] * (len(columns) - 1), b""]
    return Template(literals, [CELL] * len(columns), marked, Dialect(delimiter.encode()))


def of_json(sample: bytes, parse: Parse, limits: json.Limits) -> Template:
    """Every leaf is a hole, except in a Kafka Connect schema. Raises BadRecord if the sample makes no template."""
    if not _record(sample, parse).fields or connect.may_convert(sample) or MARKER_IN_JSON.search(sample):
        raise _no_template()
    sample = sample.rstrip()
    tokens = JSON_TOKEN.finditer(sample, json.FRAME if sample[0] == 0 else 0)
    leaves = [token.span() for token in tokens if not token[2]]
    if b'"schema"' in sample:
        whole = json.load(_marked_json(_between(sample, leaves)), limits)
        if type(whole) is dict and connect.has_schema(whole):
            fixed = set(map(int, MARKER.findall(msgspec.json.encode(whole["schema"]).decode())))
            leaves = [leaf for hole, leaf in enumerate(leaves) if hole not in fixed]
    return _json_template(_between(sample, leaves), parse)


def of_influx(sample: bytes, parse: Parse) -> Template:
    """The measurement and all names are fixed. Raises BadRecord if the sample makes no template."""
    _record(sample, parse)
    line = as_text(sample).rstrip()
    if "\\" in line or "\n" in line or MARKER.search(line) or not (parts := influx.LINE.fullmatch(line)):
        raise _no_template()
    holes = [(match.span(2), NAME) for match in influx.TAG.finditer(line, *parts.span("tags"))]
    holes += [(match.span(2), VALUE) for match in influx.FIELD.finditer(line, *parts.span("fields"))]
    holes += [(parts.span("time"), DIGITS)] if parts["time"] else []
    spans, kinds = zip(*holes, strict=True)
    return _influx_template(_between(line, spans), kinds, parse)


@lru_cache(REMEMBERED)
def _json_template(literals: tuple[bytes, ...], parse: Parse) -> Template:
    marked = _record(_marked_json(literals), parse)
    if not all(
        isinstance(value, str) for value in (*marked.fields.values(), "" if marked.time is None else marked.time)
    ):
        raise _no_template()
    tags = [value for value in (*marked.fields.values(), Tag(marked.key or "")) if type(value) is Tag]
    names = {int(hole) for tag in tags for hole in MARKER.findall(tag)}
    quoted = [b'"' * (at - 1 in names) + literal + b'"' * (at in names) for at, literal in enumerate(literals)]
    return Template(quoted, [NAME if hole in names else VALUE for hole in range(len(literals) - 1)], marked, JSON)


@lru_cache(REMEMBERED)
def _influx_template(literals: tuple[str, ...], kinds: tuple[int, ...], parse: Parse) -> Template:
    fillers = [{NAME: marker(hole), VALUE: f'"{marker(hole)}"', DIGITS: "0"}[kind] for hole, kind in enumerate(kinds)]
    marked = _record("".join(map(str.__add__, literals, [*fillers, ""])).encode(), parse)
    if marked.time is not None:
        marked.time = marker(len(kinds) - 1)
        marked.fields = {name: marked.time if value == 0 else value for name, value in marked.fields.items()}
    return Template([literal.encode() for literal in literals], kinds, marked, INFLUX)


def _marked_json(literals: tuple[bytes, ...]) -> bytes:
    fillers = [f'"{marker(hole)}"'.encode() for hole in range(len(literals) - 1)]
    return b"".join(map(bytes.__add__, literals, [*fillers, b""]))


def _between(text: Any, spans: Any) -> tuple[Any, ...]:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return tuple(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _record(payload: bytes, parse: Parse) -> Record:
    records = parse(payload)
    if len(records) != 1 or not isinstance(records[0], Record):
        raise _no_template()
    return records[0]


def _no_template() -> BadRecord:
    return BadRecord("shape", "the message is not one plain record")
