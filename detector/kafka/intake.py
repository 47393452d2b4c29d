"""The live input of the partitions that we own, as steps: records, commands and silences."""

import logging
from collections import deque
from collections.abc import Collection, Iterator

from detector.config import Config
from detector.kafka import commands
from detector.kafka.outage import Outage
from detector.kafka.partition import Partition, as_messages
from detector.kafka.port import Batch, Interrupted, Place
from detector.kafka.ranges import BATCH_RECORDS, Scanner
from detector.kafka.topics import commands_place
from detector.model.actions import Silence
from detector.stream import Step, Stream

log = logging.getLogger(__name__)

LOOK_SECONDS = 1.0
"""Between asking the brokers where the partitions end."""


class Intake:
    """Nothing is fetched beyond the client's own small buffer until the steps before have been taken."""

    def __init__(self, scanner: Scanner, config: Config) -> None:
        self._scanner, self._client, self._clock = scanner, scanner.client, scanner.clock
        self._commands = commands_place(config.group) if config.group else None
        self._stop_at_end = config.stop_at_end
        self.partitions: dict[Place, Partition] = {}
        self.limit = BATCH_RECORDS
        self.outage = Outage(config, self._clock)
        self._waiting: deque[Batch] = deque()
        self._ends: dict[Place, int] = {}
        self._goals: dict[Place, int] = {}
        self._heard_at: dict[Place, float] = {}
        self._looked_at, self._gave_silences = 0.0, False

    def assign(self, partitions: Collection[Partition]) -> None:
        """Read these from where they stand. Commands that are already waiting come before any record."""
        owned = {partition.place: partition for partition in partitions}
        starts = {place: partition.next for place, partition in owned.items()}
        self._waiting.clear()
        if self._commands and owned:
            extent = self._scanner.extents([self._commands])[self._commands]
            if (oldest := min(partition.commands for partition in partitions)) < extent.start:
                log.warning(
                    "offsets %d to %d of %s were removed unread", oldest, extent.start - 1, self._commands.topic
                )
            self._waiting += self._scanner.read({self._commands: range(max(oldest, extent.start), extent.stop)})
            starts[self._commands] = extent.stop
        if self._stop_at_end:
            self._goals |= self._client.offsets(owned.keys() - self._goals.keys(), "stable")
        self._ends = self._client.offsets(owned, "end")
        self._scanner.reader.assign(starts)
        self._looked_at = now = self._clock()
        # Since we last read them, another member may have, or the brokers may have been down. Neither is a silence.
        self._heard_at = dict.fromkeys(owned, now)
        self.partitions = owned

    def lag(self) -> dict[tuple[str, int], int]:
        ends = self._ends
        return {place: max(0, ends.get(place, 0) - stream.next) for place, stream in self.partitions.items()}

    def at_end(self) -> bool:
        """Whether we were asked to stop, and have read all that each partition held when we first took it up."""
        reached = (partition.next >= self._goals[place] for place, partition in self.partitions.items())
        return self._stop_at_end and not self._waiting and all(reached)

    def steps(self, seconds: float) -> Iterator[tuple[Stream, Step]]:
        """All I/O is done before this returns. The steps must all be taken, in order."""
        is_due = self._clock() - self._looked_at >= LOOK_SECONDS and not self._gave_silences
        silences = self._silences() if is_due else []
        self._gave_silences = bool(silences)  # then the next turn reads, however long this one takes
        if not (self._waiting or silences):
            self._waiting += self._scanner.reader.poll(seconds, self.limit)
        return self._steps(silences)

    def _silences(self) -> list[tuple[Stream, Step]]:
        """Only the brokers' word that there is nothing to read makes a silence. An outage is not one.

        A partition that gets rejects all the time is never at its end, so it need only be where its end last was.
        """
        asked_at, last_ends = self._clock(), self._ends
        try:
            self._ends = self._client.offsets(self.partitions, "end")
        except Interrupted as error:
            self.outage.note(error)
            return []
        finally:
            self._looked_at = self._clock()
        if self.outage:  # producers need time to come back too
            self._heard_at = dict.fromkeys(self.partitions, asked_at)
            self.outage.end()
        idle = {place: asked_at - at for place, at in self._heard_at.items() if asked_at - at >= LOOK_SECONDS}
        ends = {place: (last_ends if self.partitions[place].blindness.why else self._ends)[place] for place in idle}
        caught_up = [place for place in idle if self.partitions[place].next >= ends[place]]
        return [(self.partitions[place], Silence(idle[place])) for place in caught_up if not self._stop_at_end]

    def _steps(self, silences: list[tuple[Stream, Step]]) -> Iterator[tuple[Stream, Step]]:
        yield from silences
        while self._waiting:
            batch = self._waiting[0]
            if batch.place == self._commands:
                yield from self._orders(batch)
            else:
                partition = self.partitions[batch.place]
                if batch.offsets:
                    messages = as_messages(batch, partition.source)
                    if not partition.can_take(messages):
                        return
                    heard = partition.blindness.heard
                    yield partition, messages
                    if partition.blindness.heard != heard:  # a reject is no sign of life
                        self._heard_at[batch.place] = self._clock()
                partition.next = batch.next
            self._waiting.popleft()

    def _orders(self, batch: Batch) -> Iterator[tuple[Stream, Step]]:
        for offset, command in commands.received(batch):
            yield from ((stream, command) for stream in self.partitions.values() if stream.commands <= offset)
        for partition in self.partitions.values():
            partition.commands = max(partition.commands, batch.next)
