"""Scores, events and rejects as lines for a person."""

import sys
from collections.abc import Iterator

import click

from detector.model.results import Event, RowState
from detector.model.rows import iso_time
from detector.records import Output
from detector.sinks.encode import score_rows
from detector.text import printable

COLOURS = {
    **dict.fromkeys(("firing", "escalated", "alarm"), "red"),
    **dict.fromkeys(("adopted", "rejected"), "yellow"),
    "resolved": "green",
}
RECORD_SHOWN = 80
"""Bytes of a rejected record: enough to recognise it."""


class TerminalSink:
    """One of the three outputs, on standard output."""

    def __init__(self, name: str) -> None:
        self.lines = {"scores": _scores, "events": _events, "rejects": _rejects}[name]

    def write(self, output: Output) -> None:
        if text := "\n".join(self.lines(output)):
            click.echo(text, sys.stdout)

    def flush(self) -> None:
        """Every line is shown as it is written."""


def event_line(event: Event) -> str:
    """When, what, where and why."""
    kind = f"{event.kind} ({event.reason})" if event.reason else event.kind
    note = event.note and f"Note: {event.note}"
    return _line(event.time or f"#{event.offset}", event.status, event.key, kind, event.summary, note)


def _events(output: Output) -> Iterator[str]:
    return map(event_line, output.events)


def _scores(output: Output) -> Iterator[str]:
    rows, verdicts = output.rows, output.verdicts
    if rows is None or verdicts is None:
        return
    for row in score_rows(output):
        when = (rows.time is not None and iso_time(int(rows.time[row]))) or f"#{rows.offset[row]}"
        key = rows.keys[row] if rows.keys else None
        if verdicts.state[row] == RowState.SCORED:
            figures = f"score {verdicts.score[row]:6.2f}  distance {verdicts.distance[row]:6.2f}"
            yield _line(when, "alarm" if verdicts.alarm[row] else "normal", key, figures)
        else:
            yield _line(when, RowState(verdicts.state[row]).name.lower(), key)


def _rejects(output: Output) -> Iterator[str]:
    for reject in output.rejects:
        record = reject.record[:RECORD_SHOWN].decode(errors="replace") + "…" * (len(reject.record) > RECORD_SHOWN)
        yield _line(f"#{reject.offset}", "rejected", output.source, reject.reason, record)


def _line(when: str, status: str, *rest: str | None) -> str:
    word = click.style(f"{status:9}", fg=COLOURS[status]) if status in COLOURS else f"{status:9}"
    return "  ".join([when, word, *(printable(text) for text in rest if text)]).rstrip()
