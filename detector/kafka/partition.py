"""The stream of one input partition, which knows how far it has read."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from detector.config import Config
from detector.kafka.manifest import Note, Setup
from detector.kafka.port import Batch, Place
from detector.model.actions import Command, Silence
from detector.model.engine import METHOD
from detector.model.rows import NO_TIME
from detector.records import Messages, Output
from detector.state import models
from detector.stream import Step, Stream

LATEST_MS = (2**63 - 1) // 10**6
"""The last message timestamp that fits in nanoseconds."""
REGISTRY_PAUSE_SECONDS = 0.1


@dataclass
class Span:
    """What a stream has been through since some moment: all that a replay has to repeat."""

    journal: list[Note] = field(default_factory=list)
    records: int = 0
    size: int = 0


class Partition(Stream):
    def __init__(self, place: Place, setup: Setup, group: str, next: int, commands: int = 0) -> None:
        super().__init__(setup.inputs, setup.model, group, setup.source, place.partition)
        self.place, self.setup = place, setup
        self.next, self.commands = next, commands
        """The offsets to read next, of the input and of the commands topic."""
        self.span = Span()
        """Since the latest snapshot was taken."""

    def seed(self, entries: Mapping[str, bytes], belongs: Callable[[str], bool]) -> None:
        """Start with some keys of another stream. As in a restore, a sensor that the settings leave out is shelved."""
        models.seed(self.engine, entries, belongs)
        self._shelf.restore(entries)

    def can_take(self, messages: Messages) -> bool:
        """False, after a pause, while the Schema Registry is down. A step would wait for it, and stall the loop."""
        if not (ready := self.decoder.ready(messages)):
            time.sleep(REGISTRY_PAUSE_SECONDS)
        return ready

    def step(self, step: Step) -> Output:
        output = super().step(step)
        if isinstance(step, Messages):
            self.next = int(step.offsets[-1]) + 1
            self.span.records += len(step.offsets)
            self.span.size += sum(map(len, filter(None, step.payloads)))
        elif isinstance(step, Command) or (isinstance(step, Silence) and output.events):
            self.span.journal.append(Note(self.next, step))
        return output


def setup_for(config: Config, topic: str, several: bool) -> Setup:
    return Setup(config.inputs, config.model, topic if several else None, METHOD)


def as_messages(batch: Batch, source: str | None) -> Messages:
    stamps = np.array(batch.times, np.int64)
    times = np.where((stamps < 0) | (stamps > LATEST_MS), NO_TIME, stamps * 10**6)
    return Messages(batch.values, np.array(batch.offsets, np.int64), source, batch.keys, times, headers=batch.headers)
