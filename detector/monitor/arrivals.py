"""When records last arrived by the wall clock, and why the rejected ones were."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from detector.blindness import PATIENCE
from detector.model.rows import NO_TIME
from detector.monitor.report import Rejects, clock_time, looking_at
from detector.records import Output

if TYPE_CHECKING:
    from detector.stream import Stream

SPARE_KEYS = 10_000
"""Keys that are gone may be remembered up to this many, and as many again as there are keys."""


class Arrivals:
    """A sink. The model finds a silent key by event time, so only keys whose records have none are followed here."""

    def __init__(self, no_data_after: float | None = None) -> None:
        self._patience = PATIENCE if no_data_after is None else no_data_after or float("inf")
        self._began, self._room = time.time(), SPARE_KEYS
        self.latest: float | None = None
        """Of any usable record."""
        self.heard: dict[str, float] = {}
        self._rejects: dict[str, Rejects] = {}

    def write(self, output: Output) -> None:
        now, rows = time.time(), output.rows
        if rows:
            self.latest = now
            if rows.time is None or rows.time.min() == NO_TIME:
                self.heard.update(dict.fromkeys(rows.keys or [""], now))
        if output.rejects:
            reasons = {reject.cause: reject.reason for reject in output.rejects}
            for cause, records in Counter(reject.cause for reject in output.rejects).items():
                before = self._rejects[cause].records if cause in self._rejects else 0
                latest = Rejects(cause, before + records, reasons[cause], clock_time(now))
                self._rejects = self._rejects | {cause: latest}  # a new one, since other threads read it

    def rejects(self) -> list[Rejects]:
        """The most recent cause first."""
        return sorted(self._rejects.values(), key=lambda each: (each.time, each.records), reverse=True)

    def is_overdue(self, key: str) -> bool:
        """For a key whose records have no time."""
        return time.time() - self.heard.get(key, self._began) > self._patience

    def tidy(self, streams: Sequence["Stream"]) -> None:
        """Forget the keys that were evicted or refused."""
        if len(self.heard) > self._room:
            alive: list[str] = []
            for stream in streams:
                with looking_at(stream) as engine:
                    alive += engine.keys("*")
            self.heard = {key: self.heard[key] for key in alive if key in self.heard}
            self._room = 2 * len(self.heard) + SPARE_KEYS
