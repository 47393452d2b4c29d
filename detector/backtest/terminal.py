"""A result for a person at a terminal."""

from rich.console import Console

from detector.backtest import wording
from detector.backtest.advice import advice, trials
from detector.backtest.result import FaultLine, IncidentLine, Result
from detector.backtest.tables import Table, open_console, print_table

WORST = 10
"""Machines that are listed."""
ROOM_FOR_ALL = 110
"""A narrower terminal does without how long each incident lasted."""


def show(result: Result) -> None:
    """The lists come first, so that the figures are what stays on the screen."""
    console = open_console()
    if result.incidents:
        _incidents(console, "Incidents", result, result.incidents)
    if rows := [_miss(result, fault) for fault in result.known_faults if fault.incident is None]:
        table = Table(("When", "Key", "Fault", "Why"), rows)
        print_table(console, "Faults missed", table, prose={"When", "Key", "Fault", "Why"})
    if result.keys > 1 and result.incidents:
        machines = wording.machines(result, WORST)
        print_table(console, "Machines, the worst first", machines, prose={"Machine", "Most blamed"}, numbers=True)
    _figures(console, result)
    if tuning := result.budget:
        console.print()
        if len(tuning.trials) > 1:
            print_table(console, f"Budget of {tuning.budget}", trials(tuning), numbers=True)
        console.print(advice(tuning), soft_wrap=True)


def show_beside_faults(result: Result) -> None:
    """Each known fault with the page that caught it, then any other page."""
    console, pages = open_console(), {incident.id: incident for incident in result.incidents}
    rows = []
    for fault in result.faults or ():
        page = pages.pop(fault.incident or "", None)
        said = f"{page.kind}: {wording.sentence(page.summary)}" if page else ""
        rows.append((wording.key(result, fault.key), wording.fault_name(fault), wording.outcome(fault), said))
    table = Table(("Machine", "Injected", "Paged", "The page said"), rows)
    print_table(console, "Faults", table, prose={"Injected", "The page said"})
    if pages:
        _incidents(console, "Other pages", result, list(pages.values()))
    _figures(console, result)


def _miss(result: Result, fault: FaultLine) -> tuple[str, ...]:
    span = f"{wording.moment(fault.start)} to {wording.moment(fault.end)}"
    return span, wording.key(result, fault.key), wording.fault_name(fault), wording.why_missed(result, fault)


def _figures(console: Console, result: Result) -> None:
    if result.baselines or result.faults is not None:
        methods = wording.methods(result)
        names, *figures = zip(methods.columns, *methods.rows, strict=True)
        print_table(console, "Figures", Table(("", *names[1:]), figures), numbers=True)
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
    print_table(console, title, Table(("Fired", "Key", "Kind", "Lasted", "Summary"), rows), prose={"Key", "Summary"})
