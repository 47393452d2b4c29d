"""Running totals of the loop's output, at the cost of a few array operations a batch."""

import threading
import time
from collections import Counter, deque
from collections.abc import Sequence

import numpy as np

from detector.model.results import KINDS, Event, RowState, Verdicts
from detector.model.rows import Floats, Ints
from detector.records import Output

SCORE_BOUNDS = (0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 12.0, 25.0, 100.0)
"""A healthy score is standard normal, and the default `alpha` alarms above 3.09."""
LATENCY_BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0, 3600.0)
"""Seconds, from a tenth of a commit interval to a long backlog."""
RESOLVED_SECONDS = 300.0
"""How long a resolved incident is remembered, so that one shorter than the scrape interval is still seen."""
MAX_RESOLVED = 400
"""The same time and number hold for escalations."""


class Histogram:
    """Cumulative buckets, as Prometheus has them. Values below zero count as zero, so the sum never falls."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds = np.array([*bounds, np.inf])
        self.counts = np.zeros(len(self.bounds), np.int64)
        self.sum = 0.0

    def observe(self, values: Floats) -> None:
        """NaN sorts above every bound, so it is not counted."""
        ordered = np.maximum(values, 0.0)
        ordered.sort()
        counts = ordered.searchsorted(self.bounds, "right")
        self.counts += counts
        self.sum += float(ordered[: counts[-1]].sum())


class Tally:
    """A sink. Hold `lock` to read totals that agree with each other."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.states = np.zeros(len(RowState), np.int64)
        self.alarms = 0
        self.tombstones = 0
        self.rejects: Counter[str] = Counter()
        self.incidents = Counter(dict.fromkeys(KINDS, 0))
        self.scores = Histogram(SCORE_BOUNDS)
        self.latency = Histogram(LATENCY_BOUNDS)
        self.unseen = 0
        """Incidents that came and went between two scrapes, and that there was no room to remember."""
        self._unscraped: set[str] = set()
        self._recent: dict[str, deque[tuple[float, Event]]] = {
            status: deque(maxlen=MAX_RESOLVED) for status in ("resolved", "escalated")
        }

    def write(self, output: Output) -> None:
        with self.lock:
            if output.verdicts is not None:
                self._count_verdicts(output.verdicts)
            if output.messages is not None and output.messages.times is not None:
                self._count_latency(output.messages.times)
            if output.rejects:
                self.rejects.update(reject.cause for reject in output.rejects)
            self.tombstones += len(output.tombstones)
            for event in output.events:
                self._count_event(event, event.id in output.history)

    def verdicts(self) -> dict[str, int]:
        """Score lines by state."""
        return {state.name.lower(): int(self.states[state]) for state in RowState if state != RowState.REJECTED}

    def take_recent(self) -> tuple[list[Event], list[Event]]:
        """For a scrape: the events that lately resolved an incident, and those that escalated one."""
        since = time.monotonic() - RESOLVED_SECONDS
        with self.lock:
            self._unscraped.clear()
            resolved, escalated = ([event for at, event in kept if at > since] for kept in self._recent.values())
        return resolved, escalated

    def _count_verdicts(self, verdicts: Verdicts) -> None:
        if verdicts.state.any():
            self.states += np.bincount(verdicts.state, minlength=len(RowState))
        else:
            self.states[RowState.SCORED] += len(verdicts.state)
        self.alarms += int(np.count_nonzero(verdicts.alarm))
        self.scores.observe(verdicts.score)

    def _count_latency(self, times: Ints) -> None:
        """A message without a timestamp has a negative one."""
        self.latency.observe(time.time() - times[times >= 0] / 1e9)

    def _count_event(self, event: Event, is_history: bool) -> None:
        if event.status == "firing":
            self.incidents[event.kind] += 1
            self._unscraped.add(event.id)
        if is_history:
            self._unscraped.discard(event.id)
        elif (recent := self._recent.get(event.status)) is not None:
            if event.status == "resolved" and len(recent) == recent.maxlen and recent[0][1].id in self._unscraped:
                self._unscraped.remove(recent[0][1].id)
                self.unseen += 1
            recent.append((time.monotonic(), event))
