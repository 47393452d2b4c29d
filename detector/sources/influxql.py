"""The answer to a query in InfluxQL, as a table for each series."""

from collections import Counter
from contextlib import suppress
from datetime import datetime
from itertools import count
from typing import Any

import msgspec

from detector.decode.record import series_key

Row = dict[str, Any]


class _Series(msgspec.Struct):
    columns: list[str]
    values: list[list[Any]] = []
    name: str = ""
    tags: dict[str, str] = {}


class _Statement(msgspec.Struct):
    series: list[_Series] = []


class _Answer(msgspec.Struct):
    results: list[_Statement]


def tables_of(document: dict[str, Any]) -> dict[str, list[Row]]:
    """By measurement and tags. There are none if the document is no such answer."""
    try:
        statements = msgspec.convert(document, _Answer).results
    except msgspec.ValidationError:
        return {}
    parts: dict[str, list[list[Row]]] = {}
    for statement in statements:
        for series in statement.series:
            if rows := [dict(zip(series.columns, row, strict=False)) for row in series.values]:
                parts.setdefault(series_key(series.name, series.tags), []).append(rows)
    return {name: _merged(tables) if len(tables) > 1 else tables[0] for name, tables in parts.items()}


def _merged(tables: list[list[Row]]) -> list[Row]:
    """What several statements say of one series. Rows are one if their times and their shared tags are the same."""
    shared = [name for name in tables[0][0] if all(name in table[0] for table in tables)]
    tags = [name for name in shared if name == "time" or any(type(row.get(name)) is str for row in tables[0])]
    merged: dict[tuple[str, int], Row] = {}
    for table in tables:
        repeats: Counter[str] = Counter()
        pairs = []
        for row in table:
            repeats[place := repr([row.get(name) for name in tags])] += 1
            pairs.append((row, merged.setdefault((place, repeats[place]), {})))
        for name in table[0]:
            _add_column(name, pairs)
    rows = list(merged.values())
    with suppress(KeyError, TypeError, ValueError):  # the decoder rejects a row with no readable time
        rows = sorted(rows, key=lambda row: datetime.fromisoformat(time) if type(time := row["time"]) is str else time)
    return rows


def _add_column(name: str, pairs: list[tuple[Row, Row]]) -> None:
    """Copy it from each first row to the second. Sooner than replace a value, rename it as InfluxQL does: `mean_1`."""
    cells = [(row[name], into) for row, into in pairs if row.get(name) is not None]
    names = (f"{name}_{number}" if number else name for number in count())
    free = next(each for each in names if all(into.get(each, cell) == cell for cell, into in cells))
    for cell, into in cells:
        into[free] = cell
