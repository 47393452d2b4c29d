"""A batch of Parquet rows: a table for the fast path, and each row as JSON for whatever needs the record."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from detector.decode.formats.avro import as_json
from detector.decode.names import time_rank
from detector.decode.record import Field, Own
from detector.decode.time_columns import spelled
from detector.decode.times import SECOND, UNITS
from detector.decode.values import text
from detector.model.rows import Floats

UNNAMED_INDEX = "__index_level_"
"""How the name that pandas gives an unnamed index starts."""
SPELLED_AT_ONCE = 256


class ParquetRows(Sequence[bytes]):
    """Nested names are joined with dots, and times are ISO text. If `names` is set, it is a `record.Table` too."""

    def __init__(self, batch: Any) -> None:
        self._batch, self.places = batch, np.arange(batch.num_rows)
        self._lines: dict[int, bytes] = {}
        self.has: set[Own] = set()
        self._columns: dict[Any, Any] = {}
        timed = any(time_rank(name) is not None for name in batch.schema.names)
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if not name.startswith(UNNAMED_INDEX):
                self._add(name, column)
            elif str(column.type).startswith("timestamp") and not timed:
                self._add("time", column)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return ParquetRows(self._batch[place])
        if place not in self._lines:  # one example must not cost the rest
            first, count = range(len(self))[place], SPELLED_AT_ONCE if place - 1 in self._lines else 1
            columns = {name: _as_python(column.slice(first, count)) for name, column in self._columns.items()}
            rows = range(min(count, len(self) - first))
            self._lines = {place + at: as_json({name: each[at] for name, each in columns.items()}) for at in rows}
        return self._lines[place]

    @property
    def names(self) -> tuple[str, ...] | None:
        """The fields of every row, or None if lists or maps make them differ from row to row."""
        return None if any(column.type.num_fields for column in self._columns.values()) else tuple(self._columns)

    def numbers(self, fields: Sequence[Field]) -> Floats:
        numbers = np.full((len(self), len(fields)), np.nan)
        for at, column in enumerate(map(self._columns.__getitem__, fields)):
            if str(column.type).startswith(("double", "int", "uint")):
                numbers[:, at] = _floats(column.cast("float64", safe=False))
        return numbers

    def fingerprints(self) -> Floats:
        """A number for each cell: its own if a double holds that exactly, NaN for a null, or else its text's CRC."""
        numbers = self.numbers(tuple(self._columns))
        for at, column in enumerate(self._columns.values()):
            if column.null_count < len(column) and str(column.type) != "double":
                places = np.flatnonzero(~(np.abs(numbers[:, at]) < 2**53) & _present(column))
                texts = _texts(column) if len(places) else []
                numbers[places, at] = [zlib.crc32(texts[place]) for place in places.tolist()]
        return numbers

    def values(self, field: Field, rows: Any = slice(None)) -> list[Any]:
        values = _cells(self._columns[field])
        if str(self._columns[field].type) == "double":  # as JSON has them
            values = [value if value is not None and abs(value) < np.inf else None for value in values]
        return values[rows] if isinstance(rows, slice) else list(map(values.__getitem__, rows.tolist()))

    def spelled(self, field: Field) -> bytes:
        return spelled(self.values(field))

    def _add(self, name: str, column: Any) -> None:
        from pyarrow import types

        if types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if types.is_struct(column.type):
            for field, inner in zip(column.type, column.flatten(), strict=True):
                self._add(f"{name}.{field.name}", inner)
        elif types.is_duration(column.type) and time_rank(name) is not None:  # as text, it would lose its unit
            from pyarrow import compute

            counts = column.cast("int64").cast("float64", safe=False)
            self._columns[name] = compute.divide(counts, SECOND / UNITS[column.type.unit])
        elif types.is_temporal(column.type):
            self._columns[name] = column.cast("string")
        elif types.is_decimal(column.type):  # by way of text, which rounds as the same number in CSV would
            self._columns[name] = column.cast("string").cast("float64")
        elif types.is_floating(column.type):
            self._columns[name] = column.cast("float64")
        elif column.type.num_fields or "binary" not in str(column.type):
            self._columns[name] = column


def _cells(column: Any) -> list[Any]:
    """None for a cell that Python cannot hold: text that is not UTF-8, or a date beyond the year 9999."""
    try:
        return column.to_pylist()
    except (UnicodeDecodeError, OverflowError):
        return [None] if len(column) == 1 else [_cells(column.slice(at, 1))[0] for at in range(len(column))]


def _as_python(column: Any) -> list[Any]:
    values = _cells(column)
    return [_with_maps(value, column.type) for value in values] if "map<" in str(column.type) else values


def _with_maps(value: Any, kind: Any) -> Any:
    """Arrow gives a map as a list of pairs, whose order means nothing."""
    from pyarrow import types

    if value is None or not kind.num_fields:
        return value
    if types.is_map(kind):
        return {text(key): _with_maps(item, kind.item_type) for key, item in value}
    if types.is_struct(kind):
        return {field.name: _with_maps(value[field.name], field.type) for field in kind}
    return [_with_maps(item, kind.value_type) for item in value]


def _texts(array: Any) -> list[bytes]:
    if str(array.type) in ("string", "large_string"):
        return array.cast("large_binary").to_pylist()
    return [str(value).encode() for value in _cells(array)]


def _floats(array: Any) -> Floats:
    """From the buffers, because Arrow's own conversion imports pandas where it is installed."""
    values = np.frombuffer(array.buffers()[1], np.float64, len(array), 8 * array.offset)
    return np.where(_present(array), values, np.nan) if array.null_count else values


def _present(array: Any) -> Any:
    if not array.null_count:
        return np.ones(len(array), bool)
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset :][: len(array)].astype(bool)
