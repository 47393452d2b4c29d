"""Noticing a key whose records are spread over several partitions, and so over several models."""

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Mapping

from detector.errors import DetectorError
from detector.kafka.partition import Partition
from detector.kafka.port import Place

log = logging.getLogger(__name__)

REST = 50
"""Times as long as a look took, before the next. With many keys arriving, looking costs 2% of the time."""
REMEDY = "key the topic's messages by machine"


class SpreadWatch:
    """It can see only the partitions that this process owns."""

    def __init__(self, narrow: bool) -> None:
        self._narrow = narrow
        self._counts: list[int] = []
        self._next_look = 0.0
        self._warned = False

    def look(self, partitions: Collection[Partition], force: bool = False) -> None:
        """Warn once. Narrow records are refused, since each partition would join rows from part of the sensors."""
        started = time.monotonic()
        if self._warned or len(partitions) < 2 or (started < self._next_look and not force):
            return
        counts = [partition.engine.census().keys for partition in partitions]
        if counts != self._counts and (found := first_spread({at.place: at.engine.keys() for at in partitions})):
            if self._narrow:
                raise DetectorError(f"narrow records of {found}, so its rows cannot be joined: {REMEDY}")
            log.warning("records of %s, and each partition has its own model of it: %s", found, REMEDY)
            self._warned = True
        self._counts, self._next_look = counts, started + (REST + 1) * (time.monotonic() - started)


def first_spread(keys: Mapping[Place, Collection[str]]) -> str | None:
    """Words that name a key that is in two partitions of one topic, if any is."""
    homes: dict[str, dict[str, int]] = defaultdict(dict)
    for (topic, number), names in sorted(keys.items()):
        if (key := min(homes[topic].keys() & names, default=None)) is not None:
            return f"the key {key!r} are in partitions {homes[topic][key]} and {number} of {topic}"
        homes[topic] |= dict.fromkeys(names, number)
    return None
