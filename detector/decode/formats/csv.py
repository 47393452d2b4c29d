"""One line of CSV as cells, and as a record under a header."""

import csv
from collections.abc import Sequence

from detector.decode.record import BadRecord, Record, as_text
from detector.text import counted


def cells(line: str, delimiter: str) -> list[str]:
    """The cells of one row, without the spaces around them."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    try:
        # A quote that is never closed takes in the second line.
        rows = list(csv.reader([line, "end"], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise BadRecord("syntax", f"the row is not valid CSV: {error}") from None
    if len(rows) != 2:
        raise BadRecord("syntax", "the row opens a quote that it does not close")
    return [cell.strip() for cell in rows[0]]


def record(line: bytes, columns: Sequence[str], delimiter: str, optional: int = 0) -> Record:
    """The row's cells by name. Columns with no name are left out, and the last `optional` may be absent."""
    row = cells(as_text(line), delimiter)
    if len(row) != len(columns) and (any(row[len(columns) :]) or any(columns[len(row) : len(columns) - optional])):
        raise BadRecord("shape", f"the row has {counted(len(row), 'cell')}, and the header has {len(columns)}")
    fields = dict(zip(columns, row, strict=False))
    fields.pop("", None)
    return Record(fields)
