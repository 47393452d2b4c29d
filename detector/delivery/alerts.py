"""An incident's letters as alerts of Alertmanager's API, version 2. Their times are the clock's, never a record's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from detector.delivery.receiver import PAGING, SEVERITY
from detector.model.results import Event
from detector.monitor.labels import escalation_label, incident_labels
from detector.spelling import UNIT_SECONDS
from detector.state.outbox import Letter

ALERT_NAME = "DetectorIncident"
DEFAULT_TIMERS = {"group_wait": "30s", "group_interval": "5m"}
TIMER_UNITS = UNIT_SECONDS | {"y": 365 * UNIT_SECONDS["d"]}
LONGEST_HOLD = 3600.0

Alert = dict[str, Any]


def alerts_of(letters: Sequence[Letter], group: str | None, ends_at: float) -> list[Alert]:
    """One for each event that pages, since only a new alert makes Alertmanager notify.

    All of them have the labels of the first event, and last until the incident ends.
    """
    events = [letter.event for letter in letters]
    first, last = events[0], events[-1]
    # Once it is resolved, the page still says what was wrong.
    shown = next((event for event in reversed(events) if event.status != "resolved"), last)
    notes = _annotations(shown) | _text({"status": last.status, "reason": last.reason, "note": last.note})
    labels = {"alertname": ALERT_NAME, "group": group, "severity": SEVERITY.get(first.kind, "warning")}
    return [
        {
            "labels": _text(labels | incident_labels(first) | {"escalation": escalation_label(event)}),
            "annotations": notes,
            "startsAt": datetime.fromtimestamp(min(letter.queued_at, ends_at), UTC),
            "endsAt": datetime.fromtimestamp(ends_at, UTC),
        }
        for letter, event in zip(letters, events, strict=True)
        if letter.status in PAGING
    ]


def hold_for(route: Mapping[str, Any]) -> float:
    """How long an alert must fire to be notified on any branch of a route.

    A new group is flushed after `group_wait`, and one that exists at its next `group_interval`. An alert that has ended
    by then is never notified as firing.

    >>> hold_for({}), hold_for({"group_interval": "10s", "routes": [{"group_wait": "1m40s"}]})
    (331.0, 111.0)
    """
    return min(LONGEST_HOLD, round(1.1 * max(_timers(DEFAULT_TIMERS | dict(route))) + 1, 3))


def _timers(route: Mapping[str, Any]) -> Iterator[float]:
    for name in DEFAULT_TIMERS.keys() & route.keys():
        yield sum(int(count) * TIMER_UNITS[unit] for count, unit in re.findall(r"(\d+)(ms|[smhdwy])", route[name]))
    for branch in route.get("routes", ()):
        yield from _timers(branch)


def _annotations(event: Event) -> dict[str, str]:
    summary = f"{event.key}: {event.summary}" if event.key else event.summary
    facts = {name: getattr(event, name) for name in ("time", "since", "source", "partition", "offset")}
    return _text({"summary": summary, "sensors": ", ".join(blame.name for blame in event.sensors)} | facts)


def _text(values: Mapping[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in values.items() if value not in (None, "")}
