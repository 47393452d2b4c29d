"""InfluxDB's annotated CSV. Its tables may each have other columns, so every row goes on as a Telegraf metric."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from detector.decode.formats.csv import cells
from detector.decode.lines import Lines
from detector.decode.record import BadRecord, as_text

ANNOTATED = re.compile(
    rb'\s*(?:sep=.\s+)?(?:"?#(?:group|datatype|default)(?: [\w:]+)?"?([,;\t])|[,;\t]?result([,;\t])table\2.*\b_field\b)'
)
"""How such a file starts, up to its delimiter. The HTTP API leaves the annotations out by default."""
ANNOTATIONS = ("#datatype", "#group", "#default")
BOOKKEEPING = ("", "result", "table", "_start", "_stop", "_time", "_measurement", "_field", "_value")


class _Table:
    """What the annotations and the header say of the rows below them."""

    def __init__(self, names: list[str], notes: dict[str, list[str]]) -> None:
        self.names = names
        types, groups, self._defaults = (dict(zip(names, notes.get(kind, ()), strict=False)) for kind in ANNOTATIONS)
        timed = [name for name in names if types.get(name, "").startswith("dateTime") and name not in BOOKKEEPING]
        self._time = next((name for name in ("_time", *timed, "_stop") if name in names), "_time")
        self._measurement = next((name for name in names if types.get(name) == "measurement"), "_measurement")
        passed = {*BOOKKEEPING, *timed, self._measurement}
        free = [name for name in names if name not in passed and types.get(name) not in ("ignore", "ignored")]
        is_narrow = "_field" in names
        self._tags = [
            name
            for name in free
            if types.get(name) == "tag"
            or groups.get(name) == "true"
            or (is_narrow and types.get(name, "string") == "string")
        ]
        self._fields = [name for name in free if name not in self._tags]

    def row(self, values: list[str]) -> dict[str, str]:
        return {name: value or self._defaults.get(name, "") for name, value in zip(self.names, values, strict=True)}

    def metric(self, row: dict[str, str], first_result: str) -> bytes:
        """A query with several results, such as a mean and a maximum, has a sensor for each."""
        fields = {name: row[name] for name in self._fields}
        if "_value" in row:
            fields[row.get("_field") or "_value"] = row["_value"]
        if (result := row.get("result", "")) != first_result:
            fields = {f"{name} ({result})": value for name, value in fields.items()}
        name, tags = row.get(self._measurement, ""), {name: row[name] for name in self._tags}
        return msgspec.json.encode({"name": name, "tags": tags, "fields": fields, "timestamp": row.get(self._time)})


class AnnotatedCsv:
    """Iterate it for batches of metrics. A row that fits no table goes on as it is, to be rejected."""

    def __init__(self, batches: Iterable[Lines], delimiter: str) -> None:
        self._batches, self._delimiter = batches, delimiter
        self._notes: dict[str, list[str]] = {}
        self._table: _Table | None = None
        self._first_result: str | None = None

    def __iter__(self) -> Iterator[Lines]:
        for batch in self._batches:
            yield Lines.of([metric for line in batch if (metric := self._metric(line))])

    def _metric(self, line: bytes) -> bytes | None:
        with suppress(BadRecord):
            values = cells(as_text(line), self._delimiter)
            if values[0].startswith(("#", "sep=")):
                kind, _, first = values[0].partition(" ")
                if kind in ANNOTATIONS:
                    self._notes[kind] = [first, *values[1:]]
                return None
            if self._notes or self._table is None or ["result", "table"] in (values[:2], values[1:3]):
                self._table, self._notes = _Table(values, self._notes), {}
                return None
            if not any(values):
                return None
            if len(values) == len(self._table.names):
                row = self._table.row(values)
                if self._first_result is None:
                    self._first_result = row.get("result", "")
                return self._table.metric(row, self._first_result)
        return line
