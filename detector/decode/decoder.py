"""Messages to rows. The same messages give the same rows and rejects in any batches, and across a restore."""

from collections.abc import Mapping

import msgspec

from detector.decode.batch import Block, Row, assemble
from detector.decode.counters import Counts, to_rates
from detector.decode.expected import Expected
from detector.decode.keyed import Keyed
from detector.decode.notices import Notices
from detector.decode.parser import Parser
from detector.decode.pivot import Joining, Pivot
from detector.decode.reading import Reading
from detector.decode.reading_batch import Batch
from detector.decode.record import Record
from detector.decode.roles import Patterns, Plan, Roles
from detector.decode.settings import InputSettings
from detector.model.settings import ModelSettings
from detector.records import Decoded, Messages
from detector.state.format import seal, unseal

ENTRY = "decoder"
_MODEL = ModelSettings()


class _Saved(msgspec.Struct):
    date_order: str | None = None


class Decoder:
    """Decodes one stream."""

    def __init__(
        self,
        inputs: InputSettings,
        max_sensors: int = _MODEL.max_sensors,
        max_keys: int = _MODEL.max_keys,
        evict_after: float | None = None,
        by_column: bool = True,
    ) -> None:
        """Without `by_column` nothing is compiled, which is quicker for a small sample."""
        self._by_column = by_column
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

    def tolerate_absent_fields(self) -> None:
        """A field that the settings name is from now on only reported if absent, since other records may have it."""
        self._expected.resumed = True

    def ready(self, messages: Messages) -> bool:
        """False while the Schema Registry is down and the batch needs it. `decode` would wait."""
        return self._parser.ready(messages)

    def decode(self, messages: Messages) -> Decoded:
        """The batch's rows and rejects. Raises UsageError if a setting names a field that does not exist."""
        batch = Batch(messages, self._parser, self._reading, self._pivot)
        batch.read(self._by_column)
        self._check_fields(messages, batch)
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

    def _check_fields(self, messages: Messages, batch: Batch) -> None:
        self._one_file = messages.framing is not None and messages.source is None
        self._expected.see(batch.names, batch.parsed)
        has_header = batch.framing.columns is not None and self._pivot is None
        self._expected.check(certain=self._one_file and (has_header or batch.framing.whole), ended=False)

    def _finish_rows(self, blocks: list[Block], rows: list[Row], examples: Mapping[Plan, Record]) -> Decoded:
        decoded = assemble(blocks, rows, self._inputs)
        self._notices.see(decoded.rows, examples)
        if self._inputs.counters:
            to_rates(decoded.rows, self._counters, self._counts, self._roles.max_sensors)
        return decoded
