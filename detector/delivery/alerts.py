"""What one Alertmanager has been told and must still be told. No I/O and no clock: times are arguments."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from detector.model.results import Event
from detector.monitor.labels import incident_labels

ALERT_NAME = "DetectorIncident"
SEVERITY = {"anomaly": "critical", "no_data": "critical"}
"""Any other kind is a warning, since it can wait for working hours. The shipped alert rules agree."""
LEASE_SECONDS = 900.0
"""Alertmanager resolves an alert that is not renewed within this time. It outlasts a restart or a rebalance."""
SHORTEST_SECONDS = 40.0
"""Alertmanager notifies nobody of an alert that ends within its `group_wait`, by default 30 seconds."""
MAX_BACKLOG = 10_000
"""Resolved incidents that are kept through an outage. Open ones are always kept."""

Alert = dict[str, Any]


@dataclass(slots=True)
class Entry:
    event: Event
    labels: dict[str, str]
    starts_at: float
    told_at: float | None = None
    """When Alertmanager first took it as firing."""
    due: bool = True
    missed: bool = False
    """The last renewal did not find it open."""

    @property
    def resolved(self) -> bool:
        return self.event.status == "resolved"

    def over(self, now: float) -> bool:
        """Whether Alertmanager may be told that it has ended."""
        return self.resolved and self.told_at is not None and now >= self.told_at + SHORTEST_SECONDS


class Ledger:
    def __init__(self, group: str | None) -> None:
        self._labels = {"alertname": ALERT_NAME, "group": group or ""}
        self.entries: dict[str, Entry] = {}
        self.dropped = 0
        """Resolved incidents that Alertmanager will never hear of."""

    def note(self, events: Iterable[Event], now: float) -> None:
        """Take the loop's events."""
        for event in events:
            if event.id not in self.entries:
                self._add(event, now)
                if event.status == "resolved":  # it fired before this process began
                    self.entries[event.id].told_at = now - SHORTEST_SECONDS
            entry = self.entries[event.id]
            if event.status == "resolved":  # the page still says what was wrong
                event = replace(entry.event, status=event.status, reason=event.reason)
            entry.event, entry.due = event, True
        self._trim()

    def renew(self, opened: Mapping[str, Event], now: float) -> None:
        """Take the incidents that the models hold open, restored ones among them.

        One that has gone without a `resolved` event moved to another instance, which renews it under the same labels.
        It is forgotten only at the second miss, since that event may be waiting for its commit.
        """
        for event in opened.values():
            if event.id not in self.entries:
                self._add(event, now)
        for entry in list(self.entries.values()):
            if entry.resolved or entry.event.id in opened:
                entry.due, entry.missed = True, False
            elif entry.missed:
                del self.entries[entry.event.id]
            else:
                entry.missed = True

    def due(self, now: float) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.due or entry.over(now)]

    def told(self, entries: Iterable[Entry], now: float) -> None:
        """Alertmanager took the alerts that were built at `now`."""
        for entry in entries:
            if entry.over(now):
                del self.entries[entry.event.id]
            entry.due = False
            if entry.told_at is None:
                entry.told_at = now

    def _add(self, event: Event, now: float) -> None:
        labels = self._labels | incident_labels(event) | {"severity": SEVERITY.get(event.kind, "warning")}
        self.entries[event.id] = Entry(event, {name: value for name, value in labels.items() if value}, now)

    def _trim(self) -> None:
        if len(self.entries) > MAX_BACKLOG:
            resolved = [name for name, entry in self.entries.items() if entry.resolved]
            for name in resolved[:-MAX_BACKLOG]:
                self.dropped += self.entries.pop(name).told_at is None


def alert(entry: Entry, ends_at: float) -> Alert:
    """The entry in the form of Alertmanager's API, version 2. Its times are the wall clock's, never the record's."""
    event = entry.event
    notes = {
        "summary": f"{event.key}: {event.summary}" if event.key else event.summary,
        "sensors": ", ".join(blame.name for blame in event.sensors),
        "status": event.status,
        "reason": event.reason,
        "time": event.time,
        "source": event.source,
        "partition": event.partition,
        "offset": event.offset,
    }
    return {
        "labels": entry.labels,
        "annotations": {name: str(value) for name, value in notes.items() if value not in (None, "")},
        "startsAt": datetime.fromtimestamp(min(entry.starts_at, ends_at), UTC),
        "endsAt": datetime.fromtimestamp(ends_at, UTC),
    }
