"""A result for a person at a terminal."""

import sys
from collections.abc import Collection

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from detector.backtest import wording
from detector.backtest.advice import advice, trials
from detector.backtest.result import FaultLine, IncidentLine, Result

LISTED = 50
"""Rows of a list. `--json` has them all."""
WORST = 10
"""Machines that are listed."""
ROOM_FOR_ALL = 110
"""A narrower terminal does without how long each incident lasted."""
PIPE_WIDTH = 10_000
"""A pipe has no width, so no line is folded."""


def show(result: Result) -> None:
    """The lists come first, so that the figures are what stays on the screen."""
    console = _console()
    if result.incidents:
        _incidents(console, "Incidents", result, result.incidents)
    if rows := [_miss(result, fault) for fault in result.known_faults if fault.incident is None]:
        table = wording.Table(("When", "Key", "Fault", "Why"), rows)
        _table(console, "Faults missed", table, prose={"When", "Key", "Fault", "Why"})
    if result.keys > 1 and result.incidents:
        machines = wording.machines(result, WORST)
        _table(console, "Machines, the worst first", machines, prose={"Machine", "Most blamed"}, numbers=True)
    _figures(console, result)
    if tuning := result.budget:
        console.print()
        if len(tuning.trials) > 1:
            _table(console, f"Budget of {tuning.budget}", trials(tuning), numbers=True)
        console.print(advice(tuning), soft_wrap=True)


def show_beside_faults(result: Result) -> None:
    """Each known fault with the page that caught it, then any other page."""
    console, pages = _console(), {incident.id: incident for incident in result.incidents}
    rows = []
    for fault in result.faults or ():
        page = pages.pop(fault.incident or "", None)
        said = f"{page.kind}: {wording.sentence(page.summary)}" if page else ""
        rows.append((wording.key(result, fault.key), wording.fault_name(fault), wording.outcome(fault), said))
    table = wording.Table(("Machine", "Injected", "Paged", "The page said"), rows)
    _table(console, "Faults", table, prose={"Injected", "The page said"})
    if pages:
        _incidents(console, "Other pages", result, list(pages.values()))
    _figures(console, result)


def _miss(result: Result, fault: FaultLine) -> tuple[str, ...]:
    span = f"{wording.moment(fault.start)} to {wording.moment(fault.end)}"
    return span, wording.key(result, fault.key), wording.fault_name(fault), wording.why_missed(result, fault)


def _console() -> Console:
    width = None if sys.stdout.isatty() else PIPE_WIDTH
    return Console(file=sys.stdout, width=width, markup=False, highlight=False, emoji=False)


def _figures(console: Console, result: Result) -> None:
    if result.baselines or result.faults is not None:
        methods = wording.methods(result)
        names, *figures = zip(methods.columns, *methods.rows, strict=True)
        _table(console, "Figures", wording.Table(("", *names[1:]), figures), numbers=True)
    for line in (wording.scope(result) + ".", *result.notes):
        console.print(line, soft_wrap=True)
    console.print(wording.headline(result) + ".", style="bold", soft_wrap=True)


def _incidents(console: Console, title: str, result: Result, incidents: list[IncidentLine]) -> None:
    rows = [
        (
            wording.when(incident),
            wording.key(result, incident.key),
            incident.kind + " (false)" * bool(incident.false_page),
            wording.lasted(incident) if console.width >= ROOM_FOR_ALL else "",
            wording.sentence(incident.summary),
        )
        for incident in incidents
    ]
    _table(console, title, wording.Table(("Fired", "Key", "Kind", "Lasted", "Summary"), rows), prose={"Key", "Summary"})


def _table(
    console: Console, title: str, table: wording.Table, prose: Collection[str] = (), numbers: bool = False
) -> None:
    """Columns that are empty in every row are left out. Only `prose` and the headings of `numbers` are folded."""
    rows = table.rows[:LISTED]
    filled = [place for place in range(len(table.columns)) if any(row[place] for row in rows)]
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim")
    for place in filled:
        name = table.columns[place]
        widest = max(len(word) for word in (*name.split(), *(row[place] for row in rows)))
        drawn.add_column(
            name,
            justify="right" if numbers and place and name not in prose else "left",
            no_wrap=not numbers and name not in prose,
            overflow="fold",
            width=widest if numbers and name not in prose and console.is_terminal else None,
        )
    for number, row in enumerate(rows):
        drawn.add_row(*(Text(row[place]) for place in filled), style="bold" if number == table.marked else None)
    console.print(title, style="bold")
    with console.capture() as capture:
        console.print(drawn)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))
    if len(table.rows) > LISTED:
        console.print(f"and {len(table.rows) - LISTED:,} more, which --json lists", style="dim")
    console.print()
