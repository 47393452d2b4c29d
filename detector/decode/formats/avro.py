"""Avro in a Schema Registry's framing: a zero byte, the schema's id, then the body."""

import io
from typing import Any

import msgspec

from detector.decode.formats import connect, json
from detector.decode.record import BadRecord, Record
from detector.decode.registry import Registry

_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def schema_id(payload: bytes | None) -> int | None:
    """The id in the frame, if the payload has one."""
    framed = payload is not None and len(payload) >= json.FRAME and payload[0] == 0
    return int.from_bytes(payload[1 : json.FRAME]) if payload and framed else None


def parse(payload: bytes, limits: json.Limits, registry: Registry) -> list[Record | BadRecord]:
    """The records of one message, read with the schema that it was written with."""
    return json.records(load(payload, limits, registry), limits)


def load(payload: bytes, limits: json.Limits, registry: Registry) -> Any:
    """The message's value, in the types that JSON has."""
    from fastavro import schemaless_reader

    if (number := schema_id(payload)) is None:
        raise BadRecord("syntax", "the message does not start with a zero byte and a schema's id, as Avro does")
    schema = registry.schema(number)
    if schema.kind == "JSON":
        return json.load(payload[json.FRAME :], limits)
    body = io.BytesIO(payload[json.FRAME :])
    try:
        value = json.load(as_json(schemaless_reader(body, schema.avro)), limits)
    except RecursionError:
        raise json.too_deep(limits) from None
    except (EOFError, ValueError, LookupError, ArithmeticError, MemoryError, OSError):
        raise BadRecord("syntax", f"the message is cut short, or was not written with schema {number}") from None
    if body.read(1):
        raise BadRecord("syntax", f"the message is longer than schema {number} allows: was it written with another?")
    return value


def as_json(value: Any) -> bytes:
    """A value of Avro or Parquet as JSON. Times become text that the shared rules read."""
    return _encode(_without_bytes(value))


def _without_bytes(value: Any) -> Any:
    """In base64, raw bytes could pass for a number."""
    if type(value) is dict:
        return {name: _without_bytes(item) for name, item in value.items()}
    if type(value) is list:
        return [_without_bytes(item) for item in value]
    return connect.RAW + value.hex() if type(value) is bytes else value
