"""A report as text for a terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from detector.model.results import Event
from detector.monitor import wording
from detector.monitor.report import Key, Report
from detector.text import counted

PIPE_WIDTH = 10_000
"""Wide enough that no row wraps, so that each can be found with grep."""
LEAST_WIDTH = 80
"""In less, the columns that wrap would be squeezed out altogether."""
WRAPPING = ("Key", "State", "Summary", "Topic", "Latest reason")
NUMERIC = ("Records", "Score", "Sensors", "Partition", "Unread")


def show(report: Report) -> None:
    console, names = Console(highlight=False), wording.names(report)
    console.width = max(console.width, LEAST_WIDTH) if console.is_terminal else PIPE_WIDTH
    console.print(Text.assemble((wording.condition(report), "bold"), ": ", ", ".join(_facts(report))))
    for trouble in wording.troubles(report):
        console.print(Text(trouble, "red"))
    between = "\n" if console.is_terminal else "; "
    incidents = [_incident(event, names, between) for event in report.incidents]
    _table(console, "Open incidents", ("Key", "Kind", "Status", "Since", "Summary"), incidents)
    keys = [_key(key, names) for key in report.keys]
    _table(console, "Keys", ("Key", "State", "Records", "Sensors", "Score", "Last record"), keys)
    _table(console, "Holds of keys that have yet to report", ("Key", "State"), wording.awaited(report))
    rejects = [(each.cause, f"{each.records:,}", wording.sentence(each.reason)) for each in report.rejects]
    _table(console, "Rejected", ("Cause", "Records", "Latest reason"), rejects)
    behind = [(lag.topic, str(lag.partition), f"{lag.records:,}") for lag in report.lag if lag.records]
    _table(console, "Lag", ("Topic", "Partition", "Unread"), behind)
    if report.truncated:
        console.print(f"\nOnly the worst {len(report.keys):,} keys are listed. Use --find or --only, or raise --limit.")


def _facts(report: Report) -> list[str]:
    counts = report.counts
    states = [
        f"{keys:,} {state}" for state, keys in counts.states.items() if keys and state not in ("incident", "normal")
    ]
    return [wording.open_incidents(report), counted(counts.keys, "key"), *states, *wording.progress(report)]


def _incident(event: Event, names: dict[str, str], between: str) -> tuple[str, ...]:
    now = [
        f"{each.sensor} is now {each.latest[0]}" + f", expected {each.latest[1]}" * (each.latest[1] != wording.ABSENT)
        for each in wording.course(event)
        if each.latest
    ]
    said = between.join([wording.sentence(event.summary), *now[:1], f"id {event.id}"])
    owner = wording.owner(event) if event.key is None else names[event.key]
    return owner, event.kind, event.status, wording.moment(wording.start(event)), said


def _key(key: Key, names: dict[str, str]) -> tuple[str, ...]:
    state = ", ".join(phrase for _, phrase in wording.states(key)) or key.state
    figures = f"{key.records:,}", str(key.sensors), wording.score(key)
    return names[key.key], state, *figures, wording.moment(key.time or key.heard)


def _table(console: Console, title: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Cells are `Text`, so brackets in a key are not read as markup."""
    if not rows:
        return
    table = Table(*map(_column, columns), box=None, pad_edge=False, header_style="dim")
    for row in rows:
        table.add_row(*map(Text, row))
    console.print(f"\n[bold]{title}", table)


def _column(name: str) -> Column:
    if name in NUMERIC:
        return Column(name, justify="right", no_wrap=True)
    return Column(name, no_wrap=name not in WRAPPING, overflow="fold")
