"""One ordered stream of records, with all that it has learned: a run of files, or one Kafka partition."""

import logging
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from detector.blindness import Blindness
from detector.decode.decoder import Decoder
from detector.decode.reading_batch import KEPT_OF_OVERSIZE
from detector.decode.settings import InputSettings
from detector.model.actions import Absence, Action, Silence
from detector.model.engine import Engine
from detector.model.results import Event, Refusal
from detector.model.rows import Rows
from detector.model.settings import ModelSettings
from detector.records import Decoded, Messages, Output, Reject
from detector.shelf import Shelf
from detector.state import models
from detector.state.format import deserialise
from detector.state.outbox import Outbox

log = logging.getLogger(__name__)

OUTAGE = "outage"
"""The saved entry that holds `Stream.outage`."""


@dataclass(frozen=True)
class End:
    """No record will follow, so half-built rows are scored as they are."""

    source: str | None = None


Step = Messages | Action | End


class Stream:
    """A deterministic machine: from the same saved entries, the same steps give the same output in any batches."""

    def __init__(
        self,
        inputs: InputSettings,
        model: ModelSettings,
        group: str = "",
        source: str | None = None,
        partition: int | None = None,
    ) -> None:
        self.source, self.partition = source, partition
        self._latest_source = source
        self.decoder = Decoder(inputs, model.max_sensors, model.max_keys, model.evict_after, model=model)
        place = "" if partition is None else f"{source or ''}/{partition}"
        self.engine = Engine(model, group, place, inputs.lateness + (inputs.grid or 0) if inputs.narrow else 0.0)
        self.blindness = Blindness(f"{group}/{source}/{partition}")
        self.outage: Event | None = None
        """The open incident of a source that is out of reach. The source's own stream raises and saves it."""
        self._shelf = Shelf(self.engine, lambda name: self.decoder.wants(name))
        self.lock = threading.Lock()
        """Held while the engine changes. Another thread holds it to look."""
        self.outbox = Outbox()
        """Its events that wait for receivers. `snapshot` leaves it out, and the feed saves both in one step."""

    def incidents(self) -> list[Event]:
        """The latest event of each open incident. Only the loop, or a holder of the lock, may ask."""
        return self.placed(self.engine.incidents() + self.blindness.incidents + ([self.outage] if self.outage else []))

    def placed(self, events: Iterable[Event]) -> list[Event]:
        """Copies of open incidents' events, with the stream's source and partition."""
        return [replace(event, source=self.source or event.source, partition=self.partition) for event in events]

    def step(self, step: Step) -> Output:
        """Score and learn a batch, or apply an action."""
        if isinstance(step, Messages):
            self._latest_source = step.source
            return self._score(self.decoder.decode(step), step, step.source)
        if isinstance(step, End):
            return self._score(self.decoder.finish(), None, step.source)
        with self.lock:
            events = self._apply(step)
        return Output(self._place(events, self.source), source=self.source, partition=self.partition)

    def cut_short(self) -> list[End]:
        """Make ready to end before the input does, and give the steps that are left to take."""
        self.decoder.tolerate_absent_fields()  # they may be in the part that was not read
        return [End(self._latest_source)]

    def snapshot(self, changed_only: bool = False) -> dict[str, bytes | None]:
        """The stream's saved form as named entries: all, or those changed since the last snapshot or restore.

        None deletes an entry.
        """
        with self.lock:
            entries = models.snapshot(self.engine, changed_only) | self.decoder.snapshot(changed_only)
            return entries | self.blindness.snapshot(changed_only) | self._shelf.snapshot(changed_only)

    def restore(self, entries: Mapping[str, bytes]) -> None:
        """Load a snapshot into a new stream. Entries that belong to others are passed over."""
        with self.lock:
            models.restore(self.engine, entries)
            for part in (self.decoder, self.blindness, self._shelf):
                part.restore(entries)

    def restore_outage(self, entries: Mapping[str, bytes]) -> None:
        """Only for a stream that can end it, or that is just looked at."""
        self.outage = deserialise(entries[OUTAGE], Event | None, OUTAGE) if OUTAGE in entries else None

    def _apply(self, action: Action) -> list[Event]:
        events = self.engine.apply(action)
        if isinstance(action, Silence):
            return self.blindness.explain(events, self.engine, action.seconds)
        if isinstance(action, Absence):
            return events
        if action.verb == "resume":
            self._shelf.hold(action.key)
        if action.verb in ("accept", "reset") and (action.key, action.sensor) == ("*", None):
            events += self.blindness.resolve({"accept": "accepted", "reset": "reset"}[action.verb])
        if action.verdict == "false" and action.incident in [event.id for event in self.blindness.incidents]:
            events += self.blindness.resolve("false")
        for event in events:
            event.note = action.note
        return events

    def _score(self, decoded: Decoded, messages: Messages | None, source: str | None) -> Output:
        with self.lock:
            verdicts = self.engine.process(decoded.rows)
        for notice in verdicts.notices:
            log.warning(notice)
        rejects = decoded.rejects + [_reject(refusal, decoded.rows, messages) for refusal in verdicts.refusals]
        rejects.sort(key=lambda reject: (reject.offset, reject.index or 0))
        output = Output(
            verdicts.events,
            decoded.rows,
            verdicts,
            rejects,
            decoded.tombstones,
            messages,
            source,
            self.partition,
            decoded.labels,
        )
        self.blindness.see(output)
        self._place(output.events, source)
        return output

    def _place(self, events: list[Event], source: str | None) -> list[Event]:
        for event in events:
            event.source, event.partition = source, self.partition
        return events


def _reject(refusal: Refusal, rows: Rows, messages: Messages | None) -> Reject:
    offset = int(rows.offset[refusal.row])
    index = rows.index_of(refusal.row)
    record = None
    if messages is not None:
        place = int(np.searchsorted(messages.offsets, offset))
        if place < len(messages.offsets) and messages.offsets[place] == offset:
            record = messages.payloads[place]
    shown = (record or b"")[: KEPT_OF_OVERSIZE if index else None]  # a message is shown whole only for its first row
    return Reject(offset, refusal.cause, refusal.reason, shown, index)
