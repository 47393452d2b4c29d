"""A report as tables for a terminal."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from detector.monitor import wording
from detector.monitor.report import Report

PIPE_WIDTH = 1000
"""Wide enough that no row wraps, so that each can be found with grep."""
LEAST_WIDTH = 80
"""In less, the columns that wrap would be squeezed out altogether."""
WRAPPING = ("Key", "State", "Summary", "Topic")


def show(report: Report) -> None:
    console = Console(highlight=False)
    console.width = max(console.width, LEAST_WIDTH) if console.is_terminal else PIPE_WIDTH
    console.print(Text.assemble((wording.condition(report), "bold"), ": ", ", ".join(wording.facts(report))))
    for table in (wording.incidents(report), wording.keys(report), wording.lag(report)):
        if table.rows:
            console.print(f"\n[bold]{table.title}", _table(table))
    if report.truncated:
        console.print(f"\nOnly the first {len(report.keys):,} keys are listed. Name a glob, or raise --limit.")


def _table(table: wording.Table) -> Table:
    """Cells are `Text`, so brackets in a key are not read as markup."""
    drawn = Table(*map(_column, table.columns), box=None, pad_edge=False, header_style="dim")
    for row in table.rows:
        drawn.add_row(*map(Text, row))
    return drawn


def _column(name: str) -> Column:
    if name in wording.NUMERIC:
        return Column(name, justify="right", no_wrap=True)
    return Column(name, no_wrap=name not in WRAPPING, overflow="fold")
