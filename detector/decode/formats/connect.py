"""The envelopes of Kafka Connect and Debezium."""

import base64
from decimal import Decimal
from typing import Any

from detector.decode.record import BadRecord

DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
DATES = ("org.apache.kafka.connect.data.Date", "io.debezium.time.Date")
CONVERTED = (DECIMAL, VARIABLE_DECIMAL, *DATES)
WIDEST_DECIMAL = 128
"""Bytes. No wider number fits in a float."""


def may_convert(message: bytes) -> bool:
    """Whether a schema in the message might have `unwrap` change a value."""
    return b"schema" in message and (b"\\u" in message or any(kind.encode() in message for kind in CONVERTED))


def unwrap(value: Any) -> Any:
    """The row inside any envelopes, or None if the message tells of a deletion."""
    schema = None
    if has_schema(value):
        schema, value = value["schema"], value["payload"]
    try:
        if type(value) is dict and _is_change(value):
            value = value["after"]
            schema = schema and next((field for field in schema["fields"] if field["field"] == "after"), None)
        if type(value) is dict and type(schema) is dict:
            _convert(value, schema)
    except (TypeError, KeyError, ValueError, ArithmeticError, AttributeError):
        raise BadRecord("shape", "the payload does not fit the Kafka Connect schema beside it") from None
    return value


def has_schema(value: dict[str, Any]) -> bool:
    """Whether the object is Kafka Connect's envelope. Only its names decide."""
    return len(value) == 2 and "schema" in value and "payload" in value


def _is_change(value: dict[str, Any]) -> bool:
    return "after" in value and "op" in value


def _convert(row: dict[str, Any], schema: dict[str, Any]) -> None:
    """Replace the logical types that would be misread: decimals in base64, and dates in days."""
    for field in schema.get("fields", ()):
        name, kind = field["field"], field.get("name")
        if (value := row.get(name)) is None:
            continue
        if kind == DECIMAL and type(value) is str:
            row[name] = _decimal(value, field["parameters"]["scale"])
        elif kind == VARIABLE_DECIMAL:
            row[name] = _decimal(value["value"], value["scale"])
        elif kind in DATES:
            row[name] = int(value) * 86_400
        elif type(value) is dict:
            _convert(value, field)


def _decimal(encoded: str, scale: Any) -> float:
    digits = base64.b64decode(encoded, validate=True)
    if len(digits) > WIDEST_DECIMAL:
        raise ValueError
    return float(Decimal(int.from_bytes(digits, signed=True)).scaleb(-int(scale)))
