"""A batch of Parquet rows: a table for the fast path, and each row as JSON for whatever needs the record."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from detector.decode.formats.avro import as_json
from detector.decode.formats.csv_table import from_arrow
from detector.decode.record import Table
from detector.decode.roles import time_rank

UNNAMED_INDEX = "__index_level_"
"""How the name that pandas gives an unnamed index starts."""


class ParquetRows(Sequence[bytes]):
    """Nested names are joined with dots, and times are ISO text."""

    def __init__(self, batch: Any) -> None:
        self._count = batch.num_rows
        self._columns: dict[str, Any] = {}
        timed = any(time_rank(name) is not None for name in batch.schema.names)
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if not name.startswith(UNNAMED_INDEX):
                self._add(name, column)
            elif str(column.type).startswith("timestamp") and not timed:
                self._add("time", column)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, place: Any) -> Any:
        return self._lines[place]

    @property
    def names(self) -> tuple[str, ...] | None:
        """The fields of every row, or None if lists make them differ from row to row."""
        return None if any(column.type.num_fields for column in self._columns.values()) else tuple(self._columns)

    def table(self, numeric: Collection[str]) -> Table:
        """All the rows. The `numeric` columns that hold numbers are arrays."""
        columns = [
            from_arrow(column.cast("float64", safe=False))
            if name in numeric and str(column.type).startswith(("double", "int", "uint"))
            else column.to_pylist()
            for name, column in self._columns.items()
        ]
        return Table(tuple(self._columns), columns, np.arange(self._count))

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
        return [as_json({name: column[row] for name, column in columns.items()}) for row in range(self._count)]
