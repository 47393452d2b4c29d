"""The envelopes of Kafka Connect and Debezium."""

import base64
import re
from decimal import Decimal
from typing import Any

from detector.decode.record import BadRecord

DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
DATES = ("org.apache.kafka.connect.data.Date", "io.debezium.time.Date")
CONVERTED = (DECIMAL, VARIABLE_DECIMAL, *DATES)
RAW = "0x:"
"""Starts the raw bytes of Avro and Parquet, in hexadecimal. No number or base64 starts so."""
BYTES = re.compile(rf"{RAW}[0-9a-f]+|(?:[A-Za-z0-9+/]{{4}})*[A-Za-z0-9+/]{{2}}[A-Za-z0-9+/=]{{2}}")
WIDEST_DECIMAL = 128
"""Bytes. No wider number fits in a float."""


def may_convert(message: bytes) -> bool:
    """Whether `unwrap` might change a value of the message."""
    if b'"scale"' in message and b'"value"' in message:
        return True
    return b"schema" in message and (b"\\u" in message or any(kind.encode() in message for kind in CONVERTED))


def unwrap(value: Any) -> Any:
    """The row inside any envelopes, or None if the message tells of a deletion."""
    schema = None
    if has_schema(value):
        schema, value = value["schema"], value["payload"]
    try:
        if is_change := type(value) is dict and _is_change(value):
            value = value["after"]
            schema = schema and next((field for field in schema["fields"] if field["field"] == "after"), None)
        if type(value) is dict and type(schema) is dict:
            _convert(value, schema)
        if type(value) is dict:
            _convert_scaled(value, is_change)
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


def _convert_scaled(row: dict[str, Any], is_change: bool) -> None:
    """Debezium's `{"scale", "value"}` needs no schema. Outside its envelope, digits are just digits."""
    for name, field in row.items():
        if type(field) is dict and len(field) == 2 and type(field.get("scale")) is int:
            digits = field.get("value")
            if type(digits) is str and BYTES.fullmatch(digits) and (is_change or not digits.isdecimal()):
                row[name] = _decimal(digits, field["scale"])


def _decimal(encoded: str, scale: Any) -> float:
    digits = bytes.fromhex(encoded[len(RAW) :]) if encoded.startswith(RAW) else base64.b64decode(encoded, validate=True)
    if len(digits) > WIDEST_DECIMAL:
        raise ValueError
    return float(Decimal(int.from_bytes(digits, signed=True)).scaleb(-int(scale)))
