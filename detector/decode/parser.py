"""Hands each message to the parser of its format."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from detector.decode.formats import avro, csv, csv_table, influx, json, json_table, kepware, prometheus, telegraf
from detector.decode.formats.csv_header import find_header, no_header
from detector.decode.formats.parquet import ParquetRows
from detector.decode.record import BadRecord, Framing, Record, Table, each
from detector.decode.registry import Registry
from detector.decode.roles import Roles, fields_in
from detector.decode.values import text
from detector.errors import UsageError
from detector.records import Messages

FEWEST_FOR_TABLE = 32
"""A smaller batch is quicker record by record."""
PARSERS = {"json": json.parse, "parquet": json.parse, "telegraf": telegraf.parse, "kepware": kepware.parse}
PARSERS["influx"] = influx.parse


class Parser:
    """Bytes to flat records or tables. It keeps nothing that changes a result."""

    def __init__(self, roles: Roles) -> None:
        self._roles, self._inputs = roles, roles.inputs
        inputs = roles.inputs
        self._limits = json.Limits(inputs.max_depth, roles.max_sensors)
        self._csv_tables = csv_table.CsvTables()
        self._is_utf8 = codecs.lookup(inputs.encoding).name in ("utf-8", "utf-8-sig")
        self._of_messages = Framing(
            inputs.format or "json", "", inputs.columns or None, inputs.delimiter or ",", inputs.decimal
        )

    def framing(self, messages: Messages) -> Framing:
        """What the file's reader found, or for Kafka what the settings say."""
        if messages.framing is None and self._inputs.format == "parquet":
            raise UsageError("parquet is a format of files, not of Kafka messages")
        return messages.framing or self._of_messages

    def ready(self, messages: Messages) -> bool:
        """Whether the schemas that the batch needs are at hand, or known not to exist."""
        if messages.framing is not None or not self._reads_avro:
            return True
        keys = () if self._inputs.key else messages.keys or ()
        return self._registry.ready({avro.schema_id(payload) or 0 for payload in (*messages.payloads, *keys)} - {0})

    def records(self, payload: bytes, framing: Framing) -> list[Record | BadRecord]:
        """The records of one message; none if it tells of a deletion. Raises BadRecord."""
        if len(payload) > (limit := self._inputs.max_record_bytes):
            reason = f"the record is longer than {limit:,} bytes: raise --max-record-bytes to allow it"
            raise BadRecord("too_large", reason)
        if framing is self._of_messages:
            if self._reads_avro and (framing.format == "avro" or avro.schema_id(payload) is not None):
                return avro.parse(payload, self._limits, self._registry)
            payload = self._transcoded(payload)
            if framing.format == "csv":
                return self._csv_message(payload)
        if framing.format == "csv":
            return [csv.record(payload, framing.columns or (), framing.delimiter)]
        if framing.format == "prometheus":
            return prometheus.parse(payload, self._limits, fields_in(self._inputs.key))
        return PARSERS[framing.format](payload, self._limits)

    def tables(self, payloads: Sequence[Any], framing: Framing) -> Iterator[Table]:
        """Those of the messages that a fast parser is sure of. `records` would give the same values."""
        if len(payloads) < FEWEST_FOR_TABLE or (framing is self._of_messages and not self._is_utf8):
            return
        if isinstance(payloads, ParquetRows):
            with suppress(BadRecord):
                yield from [payloads.table(self._numeric(payloads.names))] if payloads.names else []
            return
        limit, places = self._inputs.max_record_bytes, None
        if framing is self._of_messages and None in payloads or max(map(len, payloads)) > limit:  # noqa: RUF021
            places = np.flatnonzero([payload is not None and len(payload) <= limit for payload in payloads])
            payloads = [payloads[place] for place in places.tolist()]
        for table in self._tables(payloads, framing) if payloads else ():
            yield table if places is None else Table(table.names, table.columns, places[table.places])

    def message_key(self, key: bytes | None) -> str:
        """A Kafka message key as text."""
        if key and self._reads_avro and avro.schema_id(key):
            with suppress(BadRecord):
                value = avro.load(key, self._limits, self._registry)
                return msgspec.json.encode(value).decode() if isinstance(value, dict | list) else text(value)
        return key.decode(errors="backslashreplace") if key else ""

    def _tables(self, payloads: Sequence[bytes], framing: Framing) -> Iterator[Table]:
        if framing.format == "json":
            yield from json_table.tables(payloads, self._limits)
        elif framing.format == "csv" and framing.columns:
            if framing.whole and len(payloads) * len(framing.columns) < csv_table.FEWEST_CELLS:
                return
            with suppress(BadRecord):
                numeric = self._numeric(tuple(filter(None, framing.columns)))
                yield from self._csv_tables.tables(payloads, framing, numeric)

    def _numeric(self, names: tuple[str, ...]) -> set[str]:
        return set(self._roles.plan(names).sensors).difference(self._roles.context)

    def _csv_message(self, payload: bytes) -> list[Record | BadRecord]:
        lines = [line for line in payload.splitlines() if line.strip()]
        columns, delimiter = self._of_messages.columns, self._of_messages.delimiter
        if lines and columns is None:
            if (header := find_header(lines, self._inputs)) is None:
                raise no_header(lines)
            columns, delimiter, lines = header.columns, header.delimiter, lines[header.first_data :]
        return each(lines, lambda line: csv.record(line, columns or (), delimiter))

    def _transcoded(self, payload: bytes) -> bytes:
        try:
            return payload if self._is_utf8 else payload.decode(self._inputs.encoding).encode()
        except UnicodeError:
            raise BadRecord("encoding", f"the message is not {self._inputs.encoding} text") from None

    @cached_property
    def _reads_avro(self) -> bool:
        return self._inputs.format == "avro" or (self._inputs.format is None and self._inputs.registry is not None)

    @cached_property
    def _registry(self) -> Registry:
        return Registry(self._inputs)
