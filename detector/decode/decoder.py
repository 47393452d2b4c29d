"""Messages to rows. The same messages give the same rows and rejects in any batches, and across a restore."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec
import numpy as np

from detector.decode.batch import Block, Row, assemble
from detector.decode.counters import Counts, to_rates
from detector.decode.expected import Expected
from detector.decode.keyed import Keyed
from detector.decode.notices import Notices
from detector.decode.parser import Parser
from detector.decode.pivot import Joining, Pivot, Sample
from detector.decode.reading import Reading
from detector.decode.reading_columns import read_table
from detector.decode.record import BadRecord, Framing, Record
from detector.decode.roles import Patterns, Plan, Roles
from detector.decode.settings import InputSettings
from detector.decode.values import number, text
from detector.model.rows import NO_TIME
from detector.model.settings import ModelSettings
from detector.records import Decoded, Messages, Reject
from detector.state.format import seal, unseal

ENTRY = "decoder"
KEPT_OF_OVERSIZE = 1000
"""The bytes of a record past the size limit that its reject shows."""
_MODEL = ModelSettings()


class _Saved(msgspec.Struct):
    date_order: str | None = None


@dataclass
class _Batch:
    """What has come of one batch so far."""

    messages: Messages
    framing: Framing
    blocks: list[Block] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    tombstones: int = 0
    parsed: int = 0
    plans: dict[tuple[str, ...], Plan] = field(default_factory=dict)
    examples: dict[Plan, Record] = field(default_factory=dict)
    names: dict[str, None] = field(default_factory=dict)


class Decoder:
    """Decodes one stream. Uniform records go by the column, and all others one by one, with the same result."""

    def __init__(
        self,
        inputs: InputSettings,
        max_sensors: int = _MODEL.max_sensors,
        max_keys: int = _MODEL.max_keys,
        evict_after: float | None = None,
    ) -> None:
        self._inputs, self._roles = inputs, Roles(inputs, max_sensors)
        self._parser, self._reading = Parser(self._roles), Reading(self._roles)
        self._expected, self._notices = Expected(self._roles), Notices(self._roles)
        self._joinings = Keyed(f"{ENTRY}/pivot/", Joining, max_keys, evict_after)
        self._counts = Keyed(f"{ENTRY}/counters/", Counts, max_keys, evict_after)
        self._pivot = Pivot(inputs, max_sensors, self._joinings) if inputs.narrow else None
        self._counters = Patterns(inputs.counters)
        self._saved_order: str | None = None
        self._one_file = False

    @property
    def missing(self) -> dict[str, int]:
        """Missing values by sensor, since this process started."""
        return self._notices.missing

    def wants(self, name: str) -> bool:
        """Whether a numeric field of this name would be a sensor."""
        return self._roles.is_sensor(name)

    def ready(self, messages: Messages) -> bool:
        """False while the Schema Registry is down and the batch needs it. `decode` would wait."""
        return self._parser.ready(messages)

    def decode(self, messages: Messages) -> Decoded:
        """The batch's rows and rejects. Raises UsageError if a setting names a field that does not exist."""
        batch = _Batch(messages, self._parser.framing(messages))
        self._reading.begin(batch.framing)
        for place in range(len(messages.payloads)) if self._pivot else self._take_tables(batch):
            self._take_message(batch, place)
        self._check_fields(batch)
        decoded = self._finish_rows(batch.blocks, batch.rows, batch.examples)
        decoded.rejects, decoded.tombstones = batch.rejects, batch.tombstones
        return decoded

    def finish(self) -> Decoded:
        """The half-built rows, now that no record will follow."""
        self._expected.check(certain=self._one_file and not self._expected.resumed, ended=True)
        return self._finish_rows([], self._pivot.finish() if self._pivot else [], {})

    def snapshot(self, changed_only: bool = False) -> dict[str, bytes | None]:
        """The saved form as named entries: all, or those changed since the last snapshot. None deletes one."""
        entries = self._joinings.snapshot(changed_only) | self._counts.snapshot(changed_only)
        order = self._reading.learned_order
        if order is not None and not (changed_only and order == self._saved_order):
            entries[ENTRY], self._saved_order = seal(_Saved(order)), order
        return entries

    def restore(self, entries: Mapping[str, bytes]) -> None:
        """Load a snapshot. Entries that belong to others are passed over."""
        if ENTRY in entries:
            self._reading.learned_order = self._saved_order = unseal(entries[ENTRY], _Saved, ENTRY).date_order
        self._joinings.restore(entries)
        self._counts.restore(entries)
        self._expected.resumed = bool(entries)

    def _take_tables(self, batch: _Batch) -> list[int]:
        """Read what can be read by the column, and return the places of the other messages."""
        left = np.ones(len(batch.messages.payloads), np.bool_)
        for table in self._parser.tables(batch.messages.payloads, batch.framing):
            firsts = [column[0] for column in table.columns]
            try:
                plan = self._plan(batch, Record(dict(zip(table.names, firsts, strict=True))))
            except BadRecord:
                continue
            block, places = read_table(table, plan, self._reading, batch.messages, self._parser.message_key)
            batch.blocks.append(block)
            batch.parsed += len(places)
            left[places] = False
        return np.flatnonzero(left).tolist()

    def _take_message(self, batch: _Batch, place: int) -> None:
        messages = batch.messages
        payload, offset = messages.payloads[place], int(messages.offsets[place])
        try:
            records = [] if payload is None else self._parser.records(payload, batch.framing)
        except BadRecord as error:
            records = [error.with_traceback(None)]
        batch.tombstones += not records
        key = self._parser.message_key(messages.keys[place]) if messages.keys and not self._inputs.key else ""
        time = NO_TIME if messages.times is None else int(messages.times[place])
        samples, failed = [], []
        for index, record in enumerate(records, 0 if len(records) > 1 else -1):
            try:
                if isinstance(record, BadRecord):
                    failed.append((index, record))
                elif self._pivot is None:
                    batch.rows.append(self._row(batch, record, key, time, offset, index))
                elif sample := self._sample(batch, record, key, time, offset, index):
                    samples.append(sample)
            except BadRecord as error:
                failed.append((index, error.with_traceback(None)))
        if self._pivot is not None:
            failed += self._pivot.add_message(samples, batch.rows)
        if failed:
            batch.rejects += self._rejects(payload or b"", offset, failed)

    def _row(self, batch: _Batch, record: Record, key: str, time: int, offset: int, index: int) -> Row:
        batch.parsed += 1
        plan, reading = self._plan(batch, record), self._reading
        key, time = reading.key(record, plan, key), reading.time(record, plan, time)
        values = reading.values(record.fields, plan.sensors)
        return Row(plan.sensors, values, key, time, offset, index, reading.context(record.fields))

    def _sample(self, batch: _Batch, record: Record, key: str, time: int, offset: int, index: int) -> Sample | None:
        """None if the settings leave the record's sensor out."""
        batch.parsed += 1
        plan, reading, (name_field, value_field) = self._plan(batch, record), self._reading, self._roles.pivot
        name, value = text(record.fields[name_field]), record.fields[value_field]
        if not name:
            raise BadRecord("no_field", "the field that names the sensor is empty")
        batch.names[name] = None
        is_sensor = self._roles.is_sensor(name)
        if not is_sensor and name not in self._roles.context:
            return None
        key, time = reading.key(record, plan, key), reading.time(record, plan, time)
        context = reading.context({**record.fields, name: value} if name in self._roles.context else record.fields)
        amount = number(value, reading.decimal) if is_sensor else math.nan
        return Sample(key, time, name if is_sensor else None, amount, context, offset, index)

    def _plan(self, batch: _Batch, record: Record) -> Plan:
        names = tuple(record.fields)
        if (plan := batch.plans.get(names)) is None:
            batch.names.update(dict.fromkeys(names))
            plan = batch.plans[names] = self._roles.plan(names)
            batch.examples.setdefault(plan, record)
        return plan

    def _rejects(self, payload: bytes, offset: int, failed: list[tuple[int, BadRecord]]) -> list[Reject]:
        """A long message is shown whole only once, however many of its records are bad."""
        short = payload[:KEPT_OF_OVERSIZE]
        first = payload if len(payload) <= self._inputs.max_record_bytes else short
        return [
            Reject(offset, error.cause, error.reason, short if count else first, None if index < 0 else index)
            for count, (index, error) in enumerate(sorted(failed, key=lambda pair: pair[0]))
        ]

    def _check_fields(self, batch: _Batch) -> None:
        self._one_file = batch.messages.framing is not None and batch.messages.source is None
        self._expected.see(batch.names, batch.parsed)
        has_header = batch.framing.columns is not None and self._pivot is None
        self._expected.check(certain=self._one_file and (has_header or batch.framing.whole), ended=False)

    def _finish_rows(self, blocks: list[Block], rows: list[Row], examples: Mapping[Plan, Record]) -> Decoded:
        decoded = assemble(blocks, rows, self._inputs)
        self._notices.see(decoded.rows, examples)
        if self._inputs.counters:
            to_rates(decoded.rows, self._counters, self._counts, self._roles.max_sensors)
        return decoded
