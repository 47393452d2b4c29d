"""Tables of text, and how a terminal shows them."""

import sys
from collections.abc import Collection, Sequence
from typing import NamedTuple

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

LISTED = 50
"""Rows of a list. `--json` has them all."""
PIPE_WIDTH = 10_000
"""A pipe has no width, so no line is folded."""


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: int | None = None
    """The row to look at."""


def open_console() -> Console:
    width = None if sys.stdout.isatty() else PIPE_WIDTH
    return Console(file=sys.stdout, width=width, markup=False, highlight=False, emoji=False)


def print_table(console: Console, title: str, table: Table, prose: Collection[str] = (), numbers: bool = False) -> None:
    """Columns that are empty in every row are left out. Only `prose` and the headings of `numbers` are folded."""
    rows = table.rows[:LISTED]
    filled = [place for place in range(len(table.columns)) if any(row[place] for row in rows)]
    drawn = rich.table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim"
    )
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
