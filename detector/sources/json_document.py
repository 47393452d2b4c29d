"""A JSON file that is one answer of a web API, with its records in lists inside it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec

from detector.decode.lines import Lines

SERIES = "series"
"""The field that gets the name of a record's list, if there are several."""
OWN_FORMATS = ({"metrics"}, {"timestamp", "values"})
"""Telegraf's and Kepware's messages, which have parsers of their own."""


def unwrapped(batches: Iterator[Lines]) -> Iterator[Lines]:
    """The same batches, unless they hold just one such document. Not for a pipe: it waits for a second record."""
    start: list[bytes] = []
    for batch in batches:
        if len(start) + len(batch) > 1:
            yield from filter(None, chain([Lines.of(start), batch], batches))
            return
        start += batch
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        if start and (records := _records(msgspec.json.decode(start[0]))):
            start = list(map(msgspec.json.encode, records))
    yield Lines.of(start)


def _records(document: Any) -> list[Any]:
    """As in `{"channel": {}, "feeds": [{}, {}]}`, `{"flow": [{}, {}], "heat": [{}, {}]}` and `[[{}, {}], [{}, {}]]`."""
    if type(document) is list:
        return list(chain.from_iterable(document)) if all(map(_is_table, document)) else []
    if type(document) is not dict or set(document) in OWN_FORMATS:
        return []
    tables = {name: value for name, value in document.items() if _is_table(value)}
    longest: list[Any] = max(tables.values(), key=len, default=[])
    alike = {name: table for name, table in tables.items() if table[0].keys() == longest[0].keys()}
    if len(longest) < 2 or len(alike) == 1:
        return longest if len(longest) > 1 else []
    return [{SERIES: name} | record for name, table in alike.items() for record in table]


def _is_table(value: Any) -> bool:
    return type(value) is list and bool(value) and all(type(item) is dict for item in value)
