"""Refuses the Avro schemas under which a few bytes could take all of the stack or the memory."""

from typing import Any


def bounded(schema: Any, named: dict[str, Any]) -> Any:
    """The schema as fastavro parses it. `named` has the types that it may refer to. Raises ValueError."""
    from fastavro import parse_schema

    parsed = parse_schema(schema, named)
    _takes_bytes(parsed, named, {})
    return parsed


def _takes_bytes(schema: Any, named: dict[str, Any], known: dict[str, bool | None]) -> bool:
    """Whether a value takes any bytes. `known` has None for the records that enclose it."""
    if isinstance(schema, str):
        return _takes_bytes(named[schema], named, known) if schema in named else schema != "null"
    if isinstance(schema, list) or schema["type"] == "map":
        for inner in schema if isinstance(schema, list) else [schema["values"]]:
            _takes_bytes(inner, named, known)
        return True
    if schema["type"] == "array" and not _takes_bytes(schema["items"], named, known):
        raise ValueError("it has an array of items that take no bytes")
    if schema["type"] not in ("record", "error"):
        return schema["type"] != "null" and schema.get("size") != 0
    if (name := schema["name"]) not in known:
        known[name] = None
        known[name] = sum(_takes_bytes(field["type"], named, known) for field in schema["fields"]) > 0
    if (takes := known[name]) is None:
        raise ValueError(f"the record {name} contains itself, so its nesting has no limit")
    return takes
