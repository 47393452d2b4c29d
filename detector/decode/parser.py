"""Hands each message to the parser of its format."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import msgspec

from detector.decode.formats import avro, csv, influx, json, kepware, prometheus, telegraf
from detector.decode.formats.csv_header import DELIMITERS, find_header, no_header
from detector.decode.formats.parquet import ParquetRows
from detector.decode.lines import Lines
from detector.decode.names import fields_in
from detector.decode.record import BadRecord, Framing, Record, Table, Tag, each
from detector.decode.registry import Registry
from detector.decode.roles import Roles, too_many_fields
from detector.decode.scan import samples
from detector.decode.scan.template import Template
from detector.decode.values import text
from detector.errors import UsageError
from detector.records import Messages

FEWEST_BYTES = 2**11
"""A smaller batch is quicker record by record."""
SMALL_FILE = 2**17
"""Bytes. A smaller file is read record by record in less time than the scanner takes to load."""


class Parser:
    """Bytes to flat records or tables. It keeps nothing that changes a result."""

    def __init__(self, roles: Roles) -> None:
        inputs = self._inputs = roles.inputs
        self._limits = json.Limits(inputs.max_depth, roles.max_sensors)
        parsers: dict[str, Any] = {"json": json.parse, "parquet": json.parse, "telegraf": telegraf.parse}
        parsers |= {"influx": influx.parse, "kepware": kepware.parse}
        parsers["prometheus"] = partial(prometheus.parse, key_labels=fields_in(inputs.key))
        self._parsers = {format: partial(parse, limits=self._limits) for format, parse in parsers.items()}
        self._is_utf8 = codecs.lookup(inputs.encoding).name in ("utf-8", "utf-8-sig")
        self._of_messages = Framing(
            inputs.format or "json", "", inputs.columns or None, inputs.delimiter or ",", inputs.decimal
        )

    def framing(self, messages: Messages) -> Framing:
        """What the file's reader found, or for Kafka what the settings say."""
        if messages.framing is None and self._inputs.format == "parquet":
            raise UsageError("parquet is a format of files, not of Kafka messages")
        return messages.framing or self._of_messages

    def with_frames(self, messages: Messages) -> Messages:
        """The messages, with any schema's id that came in a header moved to the front, where it usually is."""
        if not (self._reads_avro and any(headers := messages.headers)):
            return messages
        keys = messages.keys and avro.framed(messages.keys, headers, "key")
        return replace(messages, payloads=avro.framed(messages.payloads, headers, "value"), keys=keys, headers=())

    def ready(self, messages: Messages) -> bool:
        """Whether the schemas that the batch needs are at hand, or known not to exist."""
        if messages.framing is not None or not self._reads_avro:
            return True
        keys = messages.keys or () if self._inputs.key is None else ()
        return self._registry.ready(set(filter(None, map(avro.schema_id, (*messages.payloads, *keys)))))

    def records(self, payload: bytes, framing: Framing) -> list[Record | BadRecord]:
        """The records of one message; none if it tells of a deletion. Raises BadRecord."""
        if len(payload) > (limit := self._inputs.max_record_bytes):
            reason = f"the record is longer than {limit:,} bytes: raise --max-record-bytes to allow it"
            raise BadRecord("too_large", reason)
        if self._is_too_wide(framing):
            raise too_many_fields(self._limits.sensors)
        if framing is self._of_messages:
            if self._reads_avro and (framing.format == "avro" or avro.schema_id(payload) is not None):
                return avro.parse(payload, self._limits, self._registry)
            payload = self._transcoded(payload)
            if framing.format == "csv":
                return self._csv_message(payload)
        records: list[Record | BadRecord]
        if framing.format == "csv":
            records = [csv.record(payload, framing.columns or (), framing.delimiter, framing.optional)]
        else:
            records = self._parsers[framing.format](payload)
        for name, value in framing.constants:
            for record in records:
                if isinstance(record, Record):
                    record.fields.setdefault(name, Tag(value))
        return records

    def tables(self, payloads: Sequence[Any], framing: Framing) -> Iterator[Table]:
        """Those of the messages that a fast parser is sure of. `records` would give the same values."""
        if self._is_too_wide(framing):
            return
        if isinstance(payloads, ParquetRows) and payloads.names:
            yield from [payloads] if len(payloads) else []
        elif self._can_scan(framing):
            lines = Lines.of(payloads)
            if lines.sizes.sum() >= (SMALL_FILE if framing.whole else FEWEST_BYTES):
                from detector.decode.scan.tables import tables  # imports numba

                decimal = self._inputs.decimal or framing.decimal
                yield from tables(lines, self._inputs.max_record_bytes, decimal, partial(self._template, framing))

    def message_keys(self, keys: Sequence[Any]) -> list[str]:
        """Kafka message keys as text."""
        if not self._reads_avro:
            with suppress(TypeError, UnicodeDecodeError):
                return list(map(bytes.decode, keys))
        texts = {key: self._message_key(key) for key in set(keys)}
        return list(map(texts.__getitem__, keys))

    def _message_key(self, key: bytes | None) -> str:
        if key and self._reads_avro and avro.schema_id(key):
            with suppress(BadRecord):
                value = avro.load(key, self._limits, self._registry)
                return msgspec.json.encode(value).decode() if isinstance(value, dict | list) else text(value)
        return key.decode(errors="backslashreplace") if key else ""

    def _is_too_wide(self, framing: Framing) -> bool:
        return len(framing.columns or ()) > self._limits.sensors + json.SPARE_FIELDS

    def _can_scan(self, framing: Framing) -> bool:
        if framing is self._of_messages and (self._reads_avro or not self._is_utf8):
            return False
        if framing.format == "csv":
            return bool(framing.columns) and framing.delimiter in DELIMITERS
        return framing.format != "kepware"

    def _template(self, framing: Framing, sample: bytes) -> Template:
        if framing.format == "csv":
            columns = framing.columns or ()
            is_short = framing.optional and sample.count(framing.delimiter.encode()) < len(columns) - 1
            return samples.of_csv(columns[: -framing.optional] if is_short else columns, framing.delimiter)
        parse = self._parsers[framing.format]
        return (
            samples.of_influx(sample, parse)
            if framing.format == "influx"
            else samples.of_json(sample, parse, self._limits)
        )

    def _csv_message(self, payload: bytes) -> list[Record | BadRecord]:
        lines = [line for line in payload.splitlines() if line.strip(b" ")]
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
