"""Reading given ranges of partitions to their ends."""

import time
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from detector.config.kafka import KafkaSettings
from detector.kafka.port import Batch, Client, Interrupted, Place, Reader

BATCH_RECORDS = 10_000
"""Enough that the cost of a batch is lost in the cost of its records."""
POLL_SECONDS = 0.02
ABORT_CHECK_SECONDS = 10
"""How often a broker looks for timed-out transactions, by default."""


@dataclass
class Scanner:
    """It borrows the reader, whose assignment it replaces."""

    client: Client
    reader: Reader
    settings: KafkaSettings
    pulse: Callable[[], None] = lambda: None
    """Called between polls. It may raise, to give up."""
    clock: Callable[[], float] = time.monotonic

    def extents(self, places: Collection[Place]) -> dict[Place, range]:
        """Up to the true high watermark. The last stable offset would hide a transaction that may yet commit."""
        firsts, ends = self.client.offsets(places, "first"), self.client.offsets(places, "end")
        return {place: range(firsts[place], ends[place]) for place in places}

    def read(self, ranges: Mapping[Place, range]) -> Iterator[Batch]:
        """The committed records in the ranges. It waits for any open transaction that has records in them.

        Between two batches, the caller may empty a range to stop its reading.
        """
        patience = 2 * self.settings.timeout + ABORT_CHECK_SECONDS
        positions = {place: offsets.start for place, offsets in ranges.items() if offsets}
        while positions:
            self.reader.assign(positions)
            reading, moved_at = len(positions), self.clock()
            while len(positions) == reading:
                self.pulse()
                for batch in self.reader.poll(POLL_SECONDS, BATCH_RECORDS):
                    positions[batch.place], stop = batch.next, ranges[batch.place].stop
                    yield split(batch, stop)[0] if batch.next > stop else batch
                    if batch.next >= ranges[batch.place].stop:
                        del positions[batch.place]
                    moved_at = self.clock()
                if self.clock() - moved_at > patience:
                    raise Interrupted(
                        f"cannot read {min(positions)}: no answer, or a transaction there stays open "
                        "(kafka-transactions.sh find-hanging shows one that must be aborted)"
                    )


def split(batch: Batch, offset: int) -> tuple[Batch, Batch]:
    """The records before the offset, and the rest."""
    count = bisect_left(batch.offsets, offset)
    columns = batch.offsets, batch.keys, batch.values, batch.times, batch.headers
    head, tail = [column[:count] for column in columns], [column[count:] for column in columns]
    return Batch(batch.place, offset, *head), Batch(batch.place, batch.next, *tail)  # type: ignore[arg-type]
