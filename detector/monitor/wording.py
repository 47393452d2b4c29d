"""A report in words, shared by the page and the terminal."""

from collections.abc import Sequence
from typing import NamedTuple

from detector.model.results import Event
from detector.monitor.report import Key, Report
from detector.text import counted, listed, printable

MAX_CELL = 200
"""Characters. The JSON form has the whole text."""


class Table(NamedTuple):
    title: str
    columns: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


NUMERIC = frozenset({"Records", "Score", "Sensors", "Partition", "Unread"})
"""Columns that align to the right."""


def condition(report: Report) -> str:
    if report.healthy is None:
        return "Saved state"
    if not report.healthy:
        return "Stalled"
    if not report.ready:
        return "Disconnected" if report.counts.incidents.get("outage") else "Starting"
    return "Blind" if report.blind else "Running"


def facts(report: Report) -> list[str]:
    counts = report.counts
    said = [counted(sum(counts.incidents.values()), "open incident"), counted(counts.keys, "key")]
    said += [f"{count:,} {state}" for count, state in ((counts.warming, "warming"), (counts.held, "held")) if count]
    if report.lag:
        said.append(f"lag {counted(sum(lag.records for lag in report.lag), 'record')}")
    if report.checkpoint:
        said.append(f"saved {report.checkpoint}")
    if report.blind:
        said.append(_cell(report.blind))
    return said


def incidents(report: Report) -> Table:
    rows = [
        (_owner(event), event.kind, event.status, _moment(event.time), _cell(event.summary))
        for event in report.incidents
    ]
    return Table("Open incidents", ("Key", "Kind", "Status", "Since", "Summary"), rows)


def keys(report: Report) -> Table:
    rows = [
        (_name(key.key), _state(key), f"{key.records:,}", str(key.sensors), _score(key.score), _moment(key.time))
        for key in report.keys
    ]
    return Table("Keys", ("Key", "State", "Records", "Sensors", "Score", "Last record"), rows)


def lag(report: Report) -> Table:
    """Only the partitions that are behind."""
    rows = [(lag.topic, str(lag.partition), f"{lag.records:,}") for lag in report.lag if lag.records]
    return Table("Lag", ("Topic", "Partition", "Unread"), rows)


def _state(key: Key) -> str:
    if key.state == "held":
        return f"held until {_moment(key.held_until)}" if key.held_until else "held"
    state = f"warming {key.learned:,}/{key.warmup:,}" if key.state == "warming" else key.state
    return f"{state}, {_cell(listed(key.held_sensors, limit=2))} held" if key.held_sensors else state


def _owner(event: Event) -> str:
    if event.key is not None:
        return _name(event.key)
    return "(all)" if event.partition is None else f"(all of partition {event.partition})"


def _name(key: str) -> str:
    return _cell(key) or '""'


def _cell(text: str) -> str:
    return printable(text if len(text) <= MAX_CELL else text[: MAX_CELL - 1] + "…")


def _score(score: float | None) -> str:
    return "" if score is None else f"{score:,.1f}"


def _moment(time: str | None) -> str:
    """To the second."""
    return time.removesuffix("Z").partition(".")[0] + "Z" if time else ""
