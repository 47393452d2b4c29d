"""Messages to rows. The same messages give the same rows and rejects in any batches, and across a restore."""

from collections.abc import Mapping

import msgspec

from detector.decode.batch import Block, Row, as_rows, assemble
from detector.decode.counters import Counts, to_rates
from detector.decode.expected import Expected
from detector.decode.held import Holder, Holding
from detector.decode.keyed import Keyed
from detector.decode.mixing import Mixing
from detector.decode.names import Patterns
from detector.decode.notices import Notices
from detector.decode.parser import Parser
from detector.decode.parts import Gatherer, Gathering, Outline, first_further_part, outline
from detector.decode.pivot import Joining, Pivot
from detector.decode.reading import Reading
from detector.decode.reading_batch import BatchReader
from detector.decode.record import LONGEST_NAME, Framing, Record
from detector.decode.roles import Plan, Roles
from detector.decode.settings import InputSettings
from detector.decode.wall_clock import Passage, WallClock
from detector.model.settings import ModelSettings
from detector.records import Decoded, Messages
from detector.state.format import deserialise, serialise

ENTRY = "decoder"
SENT_IN_PARTS = ("telegraf", "influx")
"""Formats whose writers are known to split a row. On Kafka only these are watched for it, since that costs time."""
_MODEL = ModelSettings()


class _Learned(msgspec.Struct, omit_defaults=True):
    """What the stream's records have shown so far, about the stream as a whole."""

    date_order: str | None = None
    small_is_seconds: bool = False
    numbering: tuple[str, ...] = ()
    """Settled by the stream's first file, so that a short one later cannot make a sensor of a record number."""
    in_parts: bool = False
    last_row: Outline | None = None
    """While the stream is watched for parts."""


class Decoder:
    """Decodes one stream."""

    def __init__(
        self,
        inputs: InputSettings,
        max_sensors: int = _MODEL.max_sensors,
        max_keys: int = _MODEL.max_keys,
        evict_after: float | None = None,
        by_column: bool = True,
        model: ModelSettings = _MODEL,
    ) -> None:
        """Without `by_column` nothing is compiled, which is quicker for a small sample. The sensors that `model` names
        should exist.
        """
        self._by_column, self._inputs = by_column, inputs
        self._roles = roles = Roles(inputs, max_sensors)
        passages = Keyed(f"{ENTRY}/wall_clock/", Passage, max_keys, evict_after)
        joinings = Keyed(f"{ENTRY}/pivot/", Joining, max_keys, evict_after)
        gatherings = Keyed(f"{ENTRY}/parts/", Gathering, max_keys, evict_after)
        holdings = Keyed(f"{ENTRY}/held/", Holding, max_keys, evict_after)
        self._counts = Keyed(f"{ENTRY}/counters/", Counts, max_keys, evict_after)
        self._stores = passages, joinings, gatherings, holdings, self._counts
        self._parser = Parser(roles)
        self._reading = Reading(roles, WallClock(passages, inputs.lateness, max_sensors))
        self._pivot = Pivot(inputs, max_sensors, joinings) if inputs.narrow else None
        self._gatherer = Gatherer(gatherings, max_sensors)
        self._holder = Holder(roles, holdings) if inputs.on_change or inputs.off_when else None
        self._counters = Patterns(inputs.counters)
        self._expected, self._notices = Expected(roles, model), Notices(roles)
        self._mixing = Mixing(roles, self._parser)
        self._learned, self._saved = _Learned(), _Learned()
        self._has_begun = self._one_file = False

    @property
    def missing(self) -> dict[str, int]:
        """Missing values by sensor, since this process started."""
        return self._notices.missing

    def wants(self, name: str) -> bool:
        """Whether a numeric field of this name would be a sensor."""
        return self._roles.may_be_sensor(name)

    def tolerate_absent_fields(self) -> None:
        """A field that the settings name is from now on only reported if absent, since other records may have it."""
        self._expected.resumed = True

    def ready(self, messages: Messages) -> bool:
        """False while the Schema Registry is down and the batch needs it. `decode` would wait."""
        return self._parser.ready(self._parser.with_frames(messages))

    def decode(self, messages: Messages) -> Decoded:
        """The batch's rows and rejects. Raises UsageError if a setting names a field that does not exist."""
        messages = self._parser.with_frames(messages)
        batch = BatchReader(messages, self._parser, self._reading, self._pivot)
        if not self._has_begun and len(messages.offsets):
            self._has_begun, self._roles.numbering = True, batch.framing.numbering
        batch.read(self._by_column)
        self._check_fields(messages, batch)
        self._mixing.see(messages)
        blocks, rows = self._whole(batch.blocks, batch.rows, batch.framing)
        decoded = self._finish_rows(blocks, rows, batch.examples)
        decoded.rejects, decoded.tombstones = batch.rejects, batch.tombstones
        return decoded

    def finish(self) -> Decoded:
        """The half-built rows, now that no record will follow."""
        self._expected.check(certain=self._one_file and not self._expected.resumed, ended=True)
        self._mixing.judge()
        return self._finish_rows([], (self._pivot or self._gatherer).finish(), {})

    def snapshot(self, changed_only: bool = False) -> dict[str, bytes | None]:
        """The saved form as named entries: all, or those changed since the last snapshot. None deletes one."""
        entries = {name: blob for store in self._stores for name, blob in store.snapshot(changed_only).items()}
        learned = msgspec.structs.replace(
            self._learned,
            date_order=self._reading.learned_order,
            small_is_seconds=self._reading.small_is_seconds,
            numbering=tuple(sorted(self._roles.numbering)),
        )
        if learned != (self._saved if changed_only else _Learned()):
            entries[ENTRY], self._saved = serialise(learned), learned
        return entries

    def restore(self, entries: Mapping[str, bytes]) -> None:
        """Load a snapshot. Entries that belong to others are passed over."""
        if ENTRY in entries:
            self._saved = saved = deserialise(entries[ENTRY], _Learned, ENTRY)
            self._learned, self._roles.numbering = msgspec.structs.replace(saved), frozenset(saved.numbering)
            self._reading.learned_order, self._reading.small_is_seconds = saved.date_order, saved.small_is_seconds
        for store in self._stores:
            store.restore(entries)
        self._has_begun = self._expected.resumed = bool(entries)

    def _check_fields(self, messages: Messages, batch: BatchReader) -> None:
        self._one_file = messages.framing is not None and messages.source is None
        sensors = {name for plan in batch.examples for name in plan.sensors}
        sensors.update(name for name in batch.tags if len(name) <= LONGEST_NAME and self._roles.is_sensor(name))
        self._expected.see(batch.names, batch.tags, sensors, batch.parsed)
        has_header = batch.framing.columns is not None and self._pivot is None
        self._expected.check(certain=self._one_file and (has_header or batch.framing.whole), ended=False)

    def _whole(self, blocks: list[Block], rows: list[Row], framing: Framing) -> tuple[list[Block], list[Row]]:
        """The rows, with those that are parts of one joined, from the first sign that the stream has such."""
        if self._pivot or self._inputs.join is False or not (blocks or rows):
            return blocks, rows
        learned = self._learned
        first = 0 if learned.in_parts or self._inputs.join or framing.join else None
        if first is None and framing.format in SENT_IN_PARTS:
            assembled = assemble(blocks, rows, self._inputs).rows
            if len(assembled):
                first = first_further_part(assembled, learned.last_row)
                learned.last_row = outline(assembled, len(assembled) - 1)
        if first is None:
            return blocks, rows
        learned.in_parts, learned.last_row, rows = True, None, as_rows(blocks, rows)
        return [], rows[:first] + self._gatherer.gather(rows[first:])

    def _finish_rows(self, blocks: list[Block], rows: list[Row], examples: Mapping[Plan, Record]) -> Decoded:
        if self._holder:
            blocks, rows = [], as_rows(blocks, rows)
            self._holder.apply(rows)
        decoded = assemble(blocks, rows, self._inputs)
        self._notices.see(decoded.rows, examples, self._reading.framing)
        if self._inputs.counters:
            to_rates(decoded.rows, self._counters, self._counts, self._roles.max_sensors)
        return decoded
