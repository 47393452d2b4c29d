"""Tells formats apart by how their records look."""

import re
from collections.abc import Collection

INFLUX_LINE = re.compile(rb"(?:[^\s\\]|\\.)++ (?:[^\s,=\\]|\\.)++=\S")
JSON_START = re.compile(rb'\s*(?:\{\s*(?:"|\}|$)|\[\s*(?:[-\d{\[]|$))')


def format_of_lines(lines: Collection[bytes]) -> str:
    """The format of a file that starts with these lines, where neither a setting nor its name tells."""
    if any(map(JSON_START.match, lines)):
        return "json"
    lines = [line for line in lines if not line.startswith(b"#")]
    return "influx" if 2 * sum(bool(INFLUX_LINE.match(line)) for line in lines) > len(lines) else "csv"


def format_of_fields(names: Collection[str]) -> str | None:
    """The JSON format whose records, read as plain JSON, have these fields."""
    tops = {name.partition(".")[0] for name in names}
    if set(names) == {"metrics"} or {"name", "fields"} <= tops <= {"name", "fields", "tags", "timestamp"}:
        return "telegraf"
    if set(names) == {"timestamp", "values"}:
        return "kepware"
    return "prometheus" if tops == {"name", "labels", "timestamp", "value"} else None
