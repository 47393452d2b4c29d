"""The stream of a subscription: it knows how far it has read, reads bare values too, and tells of outages."""

import hashlib
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec.structs import replace

from detector.config import Config
from detector.decode.decoder import Decoder
from detector.model.results import Event
from detector.model.rows import iso_time
from detector.mqtt.inbox import InboxBatch
from detector.mqtt.topics import Round, Topics, Values, value_settings
from detector.records import Messages, Output
from detector.state.format import deserialise, serialise
from detector.stream import OUTAGE, End, Step, Stream

ENTRY = "mqtt"
VALUES_PREFIX = "mqtt/values/"


@dataclass(frozen=True)
class Reach:
    """A step: the broker has been out of reach since this time, or is back."""

    time: int
    failure: str | None


@dataclass(frozen=True)
class EndOfValues(End):
    """As End, for the decoder of bare values."""


class _Saved(msgspec.Struct):
    next: int
    rounds: list[tuple[str, Round]]


class TopicStream(Stream):
    def __init__(self, config: Config) -> None:
        super().__init__(config.inputs, model := config.model)
        self._topics, inputs = Topics(config), value_settings(config.inputs)
        self._values = Decoder(inputs, model.max_sensors, model.max_keys, model.evict_after) if inputs else None
        self.next = self.snapshot_next = 0
        """The offset of the next message: now, and in the snapshot last taken or restored."""

    def can_decode(self, batch: InboxBatch) -> bool:
        """False while the Schema Registry is down and the batch needs it."""
        return self.decoder.ready(Messages(batch.payloads, np.arange(batch.first, batch.next)))

    def steps(self, batch: InboxBatch) -> list[Messages]:
        """They must all be taken before the next snapshot."""
        self.next = batch.next
        return self._topics.messages(batch)

    def step(self, step: Step | Reach) -> Output:
        if isinstance(step, Reach):
            return Output([self._tell(step)])
        if self._values is None:
            return super().step(step)
        if isinstance(step, EndOfValues):
            return self._score(self._values.finish(), None, None)
        if isinstance(step, Values):
            output, other = self._score(self._values.decode(step), step, None), self.decoder
        else:
            output, other = super().step(step), self._values
        if output.rows and len(output.rejects) < len(output.rows):
            other.tolerate_absent_fields()
        return output

    def cut_short(self) -> list[End]:
        if self._values:
            self._values.tolerate_absent_fields()
        return [*super().cut_short(), EndOfValues()]

    def snapshot(self, changed_only: bool = False) -> dict[str, bytes | None]:
        values = self._values.snapshot(changed_only) if self._values else {}
        own = {ENTRY: serialise(_Saved(self.next, list(self._topics.rounds.items()))), OUTAGE: serialise(self.outage)}
        self.snapshot_next = self.next
        return super().snapshot(changed_only) | {VALUES_PREFIX + name: blob for name, blob in values.items()} | own

    def restore(self, entries: Mapping[str, bytes]) -> None:
        super().restore(entries)
        self.restore_outage(entries)
        if ENTRY in entries:
            saved = deserialise(entries[ENTRY], _Saved, ENTRY)
            self.next, self._topics.rounds = saved.next, OrderedDict(saved.rounds)
            self.snapshot_next = self.next
        if self._values:
            own = [name for name in entries if name.startswith(VALUES_PREFIX)]
            self._values.restore({name.removeprefix(VALUES_PREFIX): entries[name] for name in own})

    def _tell(self, step: Reach) -> Event:
        time, offset = iso_time(step.time), max(0, self.next - 1)
        if self.outage is None:
            name = hashlib.sha256(f"{step.time}/{step.failure}".encode()).hexdigest()[:16]
            summary = f"No machine is being watched: {step.failure}"
            self.outage = Event(
                id=name, status="firing", kind="outage", key=None, offset=offset, time=time, since=time,
                summary=summary, sensors=[],
            )  # fmt: skip
            return replace(self.outage)
        event, self.outage = self.outage, None
        summary = "The MQTT broker answers again"
        return replace(event, status="resolved", reason="recovered", offset=offset, time=time, summary=summary)
