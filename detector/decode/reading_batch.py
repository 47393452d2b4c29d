"""One batch of messages as rows and rejects: by the column where records are alike, and otherwise one by one."""

import math
from contextlib import suppress

import numpy as np

from detector.decode.batch import NO_CONTEXT, Block, Row
from detector.decode.parser import Parser
from detector.decode.pivot import Pivot, Sample
from detector.decode.reading import Reading
from detector.decode.reading_columns import Columns
from detector.decode.record import BadRecord, Record, Table
from detector.decode.roles import Plan
from detector.decode.values import number, text
from detector.model.rows import NO_TIME
from detector.records import Messages, Reject

KEPT_OF_OVERSIZE = 1000
"""The bytes of a record past the size limit that its reject shows."""


class BatchReader:
    """Call `read`, then take the results from the attributes."""

    def __init__(self, messages: Messages, parser: Parser, reading: Reading, pivot: Pivot | None) -> None:
        self._messages, self._parser, self._reading, self._pivot = messages, parser, reading, pivot
        self._roles = reading.roles
        self._plans: dict[tuple[str, ...], Plan] = {}
        self._samples: dict[int, Sample] = {}
        """Narrow records that came by the column, by place. They wait for their turn."""
        self.framing = parser.framing(messages)
        self.blocks: list[Block] = []
        self.rows: list[Row] = []
        self.rejects: list[Reject] = []
        self.tombstones: list[int] = []
        self.parsed = 0
        self.examples: dict[Plan, Record] = {}
        self.names: dict[str, None] = {}
        self.tags: dict[str, None] = {}
        """The names of the fields seen, and of narrow records' sensors."""

    def read(self, by_column: bool) -> None:
        self._reading.begin(self.framing)
        left = np.ones(len(self._messages.payloads), np.bool_)
        for table in self._parser.tables(self._messages.payloads, self.framing) if by_column else ():
            with suppress(BadRecord):
                self._take_table(table, left)
        for place in np.flatnonzero(left).tolist():
            if self._pivot is None or (sample := self._samples.get(place)) is None:
                self._take_message(place)
                continue
            self.parsed += 1
            try:
                self._pivot.add(sample, self.rows)
            except BadRecord as error:
                self._reject(place, [(-1, error)])

    def _take_table(self, table: Table, left: np.ndarray) -> None:
        [example] = self._parser.records(self._messages.payloads[table.places[0]] or b"", self.framing)
        if isinstance(example, BadRecord) or (self._pivot and self._plan(example).has_context):
            return
        columns = Columns(table, example, self._plan(example), self._reading)
        block, places = columns.block(self._messages, self._parser.message_keys)
        if self._pivot is None:
            self.blocks.append(block)
            self.parsed += len(places)
            left[places] = False
            return
        names = dict.fromkeys(block.names)
        self.tags |= names
        sensors = {name for name in names if self._roles.is_sensor(name) and name not in self._roles.context}
        parts = block.keys, block.time.tolist(), block.names, block.values[:, 0].tolist(), block.offset.tolist()
        for place, key, time, name, value, offset in zip(places.tolist(), *parts, strict=True):
            if name in sensors:
                self._samples[place] = Sample(key, time, name, value, NO_CONTEXT, offset, -1)
            elif name not in self._roles.context:
                self.parsed, left[place] = self.parsed + 1, False

    def _take_message(self, place: int) -> None:
        messages = self._messages
        payload, offset = messages.payloads[place], int(messages.offsets[place])
        try:
            records = [] if payload is None else self._parser.records(payload, self.framing)
        except BadRecord as error:
            records = [error.bare()]
        if not records:
            self.tombstones.append(offset)
        keys = messages.keys if self._roles.inputs.key is None else None
        key = self._parser.message_keys([keys[place]])[0] if keys else ""
        time = NO_TIME if messages.times is None else int(messages.times[place])
        samples, failed = [], []
        for index, record in enumerate(records, 0 if len(records) > 1 else -1):
            try:
                if isinstance(record, BadRecord):
                    failed.append((index, record))
                elif self._pivot is None:
                    self.rows.append(self._row(record, key, time, offset, index))
                elif sample := self._sample(record, key, time, offset, index):
                    samples.append(sample)
            except BadRecord as error:
                failed.append((index, error.bare()))
        if self._pivot is not None:
            failed += self._pivot.add_message(samples, self.rows)
        if failed:
            self._reject(place, failed)

    def _row(self, record: Record, key: str, time: int, offset: int, index: int) -> Row:
        self.parsed += 1
        plan, reading = self._plan(record), self._reading
        key, values = reading.key(record, plan, key), reading.values(record.fields, plan.sensors)
        time = reading.time(record, plan, time, key)
        return Row(plan.sensors, values, key, time, offset, index, reading.context(record.fields, plan))

    def _sample(self, record: Record, key: str, time: int, offset: int, index: int) -> Sample | None:
        """None if the settings leave the record's sensor out."""
        self.parsed += 1
        plan, reading = self._plan(record), self._reading
        name, value = text(record.fields[plan.pivot[0]]), record.fields[plan.pivot[1]]
        if not name:
            raise BadRecord("no_field", "the field that names the sensor is empty")
        is_sensor = self._roles.is_sensor(name)
        self.tags[name] = None
        if not is_sensor and name not in self._roles.context:
            return None
        key = reading.key(record, plan, key)
        time, context = reading.time(record, plan, time, key, name), reading.context(record.fields, plan)
        if name in self._roles.context:
            context = context.merged(reading.context_of_tag(name, value))
        amount = number(value, reading.decimal) if is_sensor else math.nan
        return Sample(key, time, name if is_sensor else None, amount, context, offset, index)

    def _plan(self, record: Record) -> Plan:
        names = tuple(record.fields)
        if (plan := self._plans.get(names)) is None:
            self.names.update(dict.fromkeys(names))
            plan = self._plans[names] = self._roles.plan(names, self.framing)
            self.examples.setdefault(plan, record)
        return plan

    def _reject(self, place: int, failed: list[tuple[int, BadRecord]]) -> None:
        """A long message is shown whole only once, however many of its records are bad."""
        payload, offset = self._messages.payloads[place] or b"", int(self._messages.offsets[place])
        short = payload[:KEPT_OF_OVERSIZE]
        first = payload if len(payload) <= self._roles.inputs.max_record_bytes else short
        self.rejects += [
            Reject(offset, error.cause, error.reason, short if count else first, None if index < 0 else index)
            for count, (index, error) in enumerate(sorted(failed, key=lambda pair: pair[0]))
        ]
