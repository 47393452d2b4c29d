"""Users' dicts, vectors, arrays and frames as names and floats. Nothing here writes to what it is given."""

import math
import reprlib
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from detector.errors import UsageError
from detector.model.rows import Floats

Names = tuple[str, ...]
ONE_RECORD = "a record is a dict or a vector"
MANY_RECORDS = "rows are a 2-D array, a data frame or a list of dicts"
_FLOATS = {float, np.float64, np.float32}
_NUMBERS = (int, Real, Decimal, np.bool_)
"""`int` comes first because the test for `Real` is slow."""


def names_of(labels: tuple[Any, ...]) -> Names:
    """Labels as text, since that is what a saved model holds."""
    return _if_text(labels) or _distinct(tuple(map(str, labels)))


@lru_cache(maxsize=16)
def _if_text(labels: tuple[Any, ...]) -> Names | None:
    """Only text is cached: the labels 1, 1.0 and True are equal, and their names are not."""
    return _distinct(tuple(map(str, labels))) if all(isinstance(label, str) for label in labels) else None


def _distinct(names: Names) -> Names:
    if len(set(names)) < len(names):
        raise UsageError(f"two sensors have the name {Counter(names).most_common(1)[0][0]!r}")
    return names


@lru_cache(maxsize=16)
def positions(width: int) -> Names:
    """The names of a vector's items, which are also those of a JSON array's."""
    return tuple(map(str, range(width)))


def is_named(record: Any) -> bool:
    """Whether it is a dict, or something like one, such as a row of a pandas frame."""
    return hasattr(record, "items") and not hasattr(type(record), "columns")


def number(value: Any, place: str) -> float:
    """None, pandas' NA and a masked value are missing. Text is refused even where it spells a number."""
    if value is None or value is np.ma.masked or type(value).__name__ == "NAType":
        return math.nan
    if isinstance(value, _NUMBERS) and not isinstance(value, np.timedelta64):
        with suppress(OverflowError, ValueError):
            return float(value)
    raise UsageError(f"{place} is {reprlib.repr(value)}, which is not a real number")


def numbers(given: Any, place: str) -> Floats:
    """An array of any shape, with NaN for whatever is missing."""
    has_masks = isinstance(given, list | tuple) and np.ma.MaskedArray in map(type, given)
    try:
        values = np.ma.asanyarray(given) if has_masks else np.asanyarray(given)
    except ValueError:
        raise UsageError(f"the items of {place} differ in length") from None
    if values.dtype.kind in "fiub":
        return np.asarray(np.ma.filled(values.astype(float, copy=False), math.nan))
    if values.dtype.kind in "mM":
        raise UsageError(f"{place} holds times, not numbers: pass those as time=")
    items = np.where(np.ma.getmask(values), np.array(None), np.asarray(given, object))
    found = [number(item, place + "".join(f"[{i}]" for i in at)) for at, item in np.ndenumerate(items)]
    return np.reshape(found, items.shape)


def read_record(record: Any) -> tuple[Names | None, Sequence[float] | Floats]:
    """One record's names, if it has any, and its values."""
    if type(record) is not dict:
        if not is_named(record):
            vector = numbers(record, "the record")
            if vector.ndim != 1:
                raise UsageError(f"{ONE_RECORD}, not of shape {vector.shape}; for several, use update_many")
            return None, vector
        record = dict(zip(names_of(tuple(record.keys())), (value for _, value in record.items()), strict=True))
    names, values = names_of(tuple(record)), list(record.values())
    try:
        if type(values[0]) is float and type(sum(values)) is float:  # the quickest proof that all are plain numbers
            return names, values
    except (TypeError, OverflowError, IndexError):
        pass
    return names, [x if type(x) in _FLOATS else number(x, f"the sensor {name!r}") for name, x in record.items()]


def read_table(rows: Any, wanted: Callable[[Any], bool]) -> tuple[Names | None, Floats]:
    """The names of several records' columns, if they have any, and a row of values for each.

    Of a frame, only the columns whose labels are `wanted` are read.
    """
    if hasattr(type(rows), "columns") and not hasattr(rows, "to_numpy"):
        raise UsageError(f"a frame is a pandas or polars DataFrame, not a {type(rows).__name__}: convert it first")
    if hasattr(rows, "columns"):
        labels = tuple(filter(wanted, rows.columns))
        names, table = names_of(labels), np.empty((len(rows), len(labels)))
        for j, label in enumerate(labels):
            column = numbers(rows[label], f"the column {label!r}")
            if column.ndim != 1:
                raise UsageError(f"the column {label!r} holds lists, not numbers")
            table[:, j] = column
        return names, table
    if isinstance(rows, list | tuple) and not rows:
        return (), np.empty((0, 0))
    if isinstance(rows, list | tuple) and all(map(is_named, rows)):
        return _stack([read_record(record) for record in rows])
    if is_named(rows):
        raise UsageError(f"{MANY_RECORDS}, not a {type(rows).__name__}; for one record, use update")
    table = numbers(rows, "rows")
    if table.ndim != 2:
        raise UsageError(f"{MANY_RECORDS}, not of shape {table.shape}")
    return None, table


def _stack(records: list[tuple[Any, Sequence[float] | Floats]]) -> tuple[Names, Floats]:
    layouts = dict.fromkeys(names for names, _ in records)
    place = {name: j for j, name in enumerate(dict.fromkeys(name for names in layouts for name in names))}
    places = {names: np.array([place[name] for name in names], int) for names in layouts}
    table = np.full((len(records), len(place)), math.nan)
    for row, (names, values) in zip(table, records, strict=True):
        row[places[names]] = values
    return tuple(place), table
