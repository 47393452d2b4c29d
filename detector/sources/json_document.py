"""A JSON file that is one answer of a web API, or one data frame, with its records somewhere inside it."""

import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import msgspec

from detector.decode.lines import Lines
from detector.decode.names import is_identifier
from detector.decode.record import BadRecord, some
from detector.decode.times import Calendar, looks_like_time
from detector.decode.values import loose_number
from detector.sources import influxql

log = logging.getLogger(__name__)

SERIES = "series"
"""The field that gets the name of a record's list, if there are several. Lists inside objects are `outer.inner`."""
OWN_FORMATS = ({"metrics"}, {"timestamp", "values"})
"""Telegraf's and Kepware's messages, which have parsers of their own."""
DEEPEST = 4
"""Objects around a table."""

Tables = dict[str, list[Any]]


class _Series(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]]


class _Matrix(msgspec.Struct):
    result: list[_Series]


class _RangeAnswer(msgspec.Struct):
    data: _Matrix


class _SplitFrame(msgspec.Struct):
    columns: list[str | int]
    data: list[list[Any]] = []
    values: list[list[Any]] = []
    index: list[Any] = []


def unwrapped(batches: Iterator[Lines]) -> Iterator[Lines]:
    """The same batches, unless they hold just one such document. Not for a pipe: it waits for a second record."""
    start: list[bytes] = []
    for batch in batches:
        if len(start) + len(batch) > 1:
            yield from filter(None, chain([Lines.of(start), batch], batches))
            return
        start += batch
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        records = _records(document := msgspec.json.decode(start[0])) if start else []
        # Otherwise it is one record, with a list in it.
        if records and (not _has_time(document) or (_has_time(records[0]) and _has_readings(records))):
            start = list(map(msgspec.json.encode, records))
    yield Lines.of(start)


def _records(document: Any, depth: int = 0) -> list[Any]:
    """As in `{"channel": {}, "feeds": [{}, {}]}`, `{"flow": [{}, {}], "heat": [{}, {}]}` and `[[{}, {}], [{}, {}]]`."""
    if type(document) is list:
        if _is_table(document) and len(document) == 1:
            return _records(document[0], depth)
        return list(chain.from_iterable(document)) if all(map(_is_table, document)) else []
    if type(document) is not dict or set(document) in OWN_FORMATS or depth > DEEPEST:
        return []
    if tables := influxql.tables_of(document):
        return _joined(tables, _with_readings(tables))
    if not any(_is_table(value) and len(value) > 1 and _has_readings(value) for value in document.values()) and (
        found := _of_prometheus(document) or _of_split_frame(document) or _in_rows(document) or _in_columns(document)
    ):
        return found
    inner = {name: _records(value, depth + 1) or value for name, value in document.items()}
    tables = {name: table for name, table in inner.items() if _is_table(table)}
    return _joined(tables, kept) if (kept := _chosen(tables)) else []


def _with_readings(tables: Tables) -> Tables:
    """Those that hold numbers, or all if none does."""
    return {name: table for name, table in tables.items() if _has_readings(table)} or tables


def _chosen(tables: Tables) -> Tables:
    """Every table of readings with times, or else the longest, and those with the same fields.

    One with under a tenth of the longest's rows is taken for notes, unless it has such fields.
    """
    candidates = _with_readings({name: table for name, table in tables.items() if len(table) > 1}).values()
    if not candidates:
        return {}
    longest = max(candidates, key=len)
    timed = [table for table in candidates if 10 * len(table) >= len(longest) and _has_time(table[0])]
    fields = [table[0].keys() for table in timed or [longest]]
    return {name: table for name, table in tables.items() if table[0].keys() in fields}


def _joined(tables: Tables, kept: Tables) -> list[Any]:
    """The records of those that are kept."""
    if passed := [name for name in tables if name not in kept]:
        log.info("Not read, being no table of readings: the lists %s.", some(passed))
    if len(kept) == 1:
        return next(iter(kept.values()))
    return [
        {SERIES: name} | row | ({SERIES: f"{name}.{row[SERIES]}"} if SERIES in row else {})
        for name, table in kept.items()
        for row in table
    ]


def _in_rows(document: dict[str, Any]) -> list[Any]:
    """As in `{ROW: {"flow": 1.5}}`, where the rows are called by their times, or are numbered and have times."""
    if len(document) < 2 or not _is_table(rows := list(document.values())):
        return []
    if all(map(looks_like_time, islice(document, 2))):
        return [{"time": time} | row for time, row in document.items()]
    return rows if all(map(str.isdecimal, document)) and _has_time(rows[0]) else []


def _of_prometheus(document: dict[str, Any]) -> list[Any]:
    """The answer to a range query. A series' labels are text, even where they spell numbers."""
    try:
        result = msgspec.convert(document, _RangeAnswer).data.result
    except msgspec.ValidationError:
        return []
    names = (
        ",".join(f"{label}={value}" for label, value in each.metric.items() if label != "__name__") for each in result
    )
    return [
        {"time": time, "name": each.metric.get("__name__", "value"), "labels": labels, "value": value}
        for each, labels in zip(result, names, strict=True)
        for time, value in each.values
    ]


def _of_split_frame(document: dict[str, Any]) -> list[Any]:
    """As in `{"columns": ["time", "flow"], "data": [[0, 1.5], [1, 1.6]]}`, perhaps with an `index` of times."""
    try:
        frame = msgspec.convert(document, _SplitFrame)
        records = [dict(zip(map(str, frame.columns), row, strict=True)) for row in frame.data or frame.values]
        if frame.index and looks_like_time(frame.index[0]):
            return [{"time": time} | record for time, record in zip(frame.index, records, strict=True)]
    except (msgspec.ValidationError, ValueError):
        return []
    return records


def _in_columns(document: dict[str, Any]) -> list[Any]:
    """As in `{"time": [], "flow": []}` and `{"flow": {ROW: 1.5}}`.

    Only times tell such a table from one record that holds vectors.
    """
    columns: dict[str, dict[Any, Any]] = {
        name: dict(enumerate(cells)) if type(cells) is list else cells
        for name, cells in document.items()
        if type(cells) in (list, dict) and cells
    }
    for own, cells in columns.items():
        is_timed = all(map(looks_like_time, islice(cells.values(), 2)))
        if len(cells) > 1 and (is_timed or all(map(looks_like_time, islice(cells, 2)))):
            alike = {
                name: other
                for name, other in columns.items()
                if other.keys() == cells.keys()
                or (type(document[name]) is dict and _has_rows_of(other, cells, is_timed))
            }
            if len(alike) <= is_timed or any(type(cell) in (list, dict) for cell in cells.values()):
                break
            if passed := [name for name in columns if name not in alike]:
                log.info("Not read, having other rows than the times: %s.", some(passed))
            fullest = max(alike.values(), key=len)
            rows = list(dict.fromkeys(chain(fullest, *alike.values())))
            return [
                ({own: None} if is_timed else {"time": row})
                | {name: each[row] for name, each in alike.items() if row in each}
                for row in (rows if is_timed or len(rows) == len(fullest) else _oldest_first(rows))
            ]
    return []


def _has_rows_of(column: dict[Any, Any], first: dict[Any, Any], is_timed: bool) -> bool:
    """Whether most of the column's rows are among those of `first`, or the rows of both are named by their times."""
    if any(type(cell) in (list, dict) for cell in column.values()):
        return False
    if is_timed:
        return 2 * len(column.keys() & first.keys()) > len(column)
    return all(map(looks_like_time, islice(column, 2)))


def _oldest_first(times: list[str]) -> list[str]:
    """Sorted as text, if some cannot be read with the day first and some not with the month first."""
    for order in "dmy", "mdy":
        with suppress(BadRecord):
            return sorted(times, key=Calendar(order).read)
    return sorted(times)


def _has_time(record: Any) -> bool:
    return type(record) is dict and any(
        type(cell) not in (list, dict) and looks_like_time(cell) for cell in record.values()
    )


def _has_readings(value: Any) -> bool:
    """Whether there is a number anywhere in it that is neither a time nor an id."""
    if type(value) is dict:
        return any(_has_readings(cell) and not is_identifier(name) for name, cell in value.items())
    if type(value) is list:
        return any(map(_has_readings, value))
    is_number = not math.isnan(loose_number(value)) if type(value) is str else value is not None
    return is_number and not looks_like_time(value)


def _is_table(value: Any) -> bool:
    return type(value) is list and bool(value) and all(type(item) is dict for item in value)
