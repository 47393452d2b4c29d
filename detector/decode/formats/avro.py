"""Avro in a Schema Registry's framing: a byte for the kind of id, the schema's id, then the body."""

import io
from collections.abc import Sequence
from typing import Any

import msgspec

from detector.decode.formats import connect, json
from detector.decode.record import BadRecord, Record
from detector.decode.registry import GLOBAL_ID, GUID, NUMBER, WHOLE, Registry, SchemaId

ID_BYTES = {NUMBER: 4, GUID: 16, GLOBAL_ID: 8}
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def schema_id(payload: bytes | None) -> SchemaId | None:
    """The id in the frame, if the payload has one."""
    if not payload or payload[0] not in ID_BYTES or len(payload) <= ID_BYTES[payload[0]]:
        return None
    return SchemaId(payload[0], int.from_bytes(payload[1 : 1 + ID_BYTES[payload[0]]]))


def framed(payloads: Sequence[bytes | None], headers: Sequence[Any], part: str) -> list[bytes | None]:
    """The keys or the values, as `part` says, with each id that came in a header put in a frame."""
    return [
        _frame(dict(own), part) + payload if own and payload is not None else payload
        for payload, own in zip(payloads, headers, strict=True)
    ]


def _frame(headers: dict[str, bytes | None], part: str) -> bytes:
    if confluent := headers.get(f"__{part}_schema_id"):
        return confluent
    if content := headers.get(f"apicurio.{part}.contentId"):
        return bytes([NUMBER]) + content[-ID_BYTES[NUMBER] :]
    return bytes([GLOBAL_ID]) + number if (number := headers.get(f"apicurio.{part}.globalId")) else b""


def parse(payload: bytes, limits: json.Limits, registry: Registry) -> list[Record | BadRecord]:
    """The records of one message, read with the schema that it was written with."""
    return json.records(load(payload, limits, registry), limits)


def load(payload: bytes, limits: json.Limits, registry: Registry) -> Any:
    """The message's value, in the types that JSON has."""
    from fastavro import schemaless_reader

    if (number := schema_id(payload)) is None:
        raise BadRecord("syntax", "the message has no schema's id, at its start or in a header, as Avro needs")
    schema, body = registry.schema(number), io.BytesIO(payload[1 + ID_BYTES[number.kind] :])
    if schema.kind == "JSON":
        return json.load(body.read(), limits)
    try:
        whole: Any = schemaless_reader(body, schema.avro)
        value = json.load(as_json(whole[WHOLE]), limits)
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
