"""A batch of Parquet rows: a table for the fast path, and each row as JSON for whatever needs the record."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from detector.decode.formats.avro import as_json
from detector.decode.record import Field, Own
from detector.decode.roles import time_rank
from detector.decode.time_columns import spelled
from detector.model.rows import Floats

UNNAMED_INDEX = "__index_level_"
"""How the name that pandas gives an unnamed index starts."""


class ParquetRows(Sequence[bytes]):
    """Nested names are joined with dots, and times are ISO text. If `names` is set, it is a `record.Table` too."""

    def __init__(self, batch: Any) -> None:
        self.places = np.arange(batch.num_rows)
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
        if place == 0:  # the example of a table must not cost the rest
            return as_json({name: column[0].as_py() for name, column in self._columns.items()})
        return self._lines[place]

    @property
    def names(self) -> tuple[str, ...] | None:
        """The fields of every row, or None if lists make them differ from row to row."""
        return None if any(column.type.num_fields for column in self._columns.values()) else tuple(self._columns)

    def numbers(self, fields: Sequence[Field]) -> Floats:
        numbers = np.full((len(self), len(fields)), np.nan)
        for at, column in enumerate(map(self._columns.__getitem__, fields)):
            if str(column.type).startswith(("double", "int", "uint")):
                numbers[:, at] = _floats(column.cast("float64", safe=False))
        return numbers

    def values(self, field: Field, rows: Any = slice(None)) -> list[Any]:
        values = self._columns[field].to_pylist()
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
        elif types.is_temporal(column.type) or types.is_decimal(column.type):
            self._columns[name] = column.cast("string")
        elif types.is_floating(column.type):
            self._columns[name] = column.cast("float64")
        elif "binary" not in str(column.type):
            self._columns[name] = column

    @cached_property
    def _lines(self) -> list[bytes]:
        columns = {name: column.to_pylist() for name, column in self._columns.items()}
        return [as_json({name: column[row] for name, column in columns.items()}) for row in range(len(self))]


def _floats(array: Any) -> Floats:
    """From the buffers, because Arrow's own conversion imports pandas where it is installed."""
    valid, data = array.buffers()
    values = np.frombuffer(data, np.float64, len(array), 8 * array.offset)
    if not array.null_count:
        return values
    present = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")
    return np.where(present[array.offset :][: len(array)], values, np.nan)
