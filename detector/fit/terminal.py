"""A fit for a person at a terminal."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from statistics import median

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from detector.fit.findings import MONTH, Fit, SensorFit
from detector.text import counted, listed, printable

LISTED = 30
"""Rows of a table. `--json` has them all."""
PIPE_WIDTH = 1000
"""A pipe has no width, so no line is folded."""


def show(fit: Fit, inputs: Sequence[str]) -> None:
    width = None if sys.stdout.isatty() else PIPE_WIDTH
    console = Console(file=sys.stdout, width=width, markup=False, highlight=False, emoji=False)
    several = len(fit.keys) > 1
    if several and fit.judged:
        _table(console, "Keys, most pages first", ("Key", "Records", "Excluded", "Judged", "Pages"), _keys(fit))
    shown = fit if fit.judged else fit.newcomers or fit
    if sensors := _sensors(shown, inputs):
        title = "Sensors, on " + ("records not yet learned" if shown is fit else "keys left out of the fleet's model")
        title += ": the median of the keys" * (len(shown.keys) > 1)
        _table(console, title, ("Sensor", "Spread", "Error", "Explained"), sensors)
    for line in _sentences(fit):
        console.print(printable(line), soft_wrap=True)


def _keys(fit: Fit) -> list[tuple[str, ...]]:
    counts = [(name, key.records, key.excluded, key.judged, sum(key.pages.values())) for name, key in fit.keys.items()]
    return [(row[0] or '""', *(f"{n:,}" for n in row[1:])) for row in sorted(counts, key=lambda row: -row[-1])]


def _sensors(fit: Fit, inputs: Sequence[str]) -> list[tuple[str, ...]]:
    by_name: defaultdict[str, list[SensorFit]] = defaultdict(list)
    for key in fit.keys.values():
        for name, sensor in key.sensors.items():
            by_name[name].append(sensor)
    judged, drivers = [], []
    for name, sensors in sorted(by_name.items()):
        spread, error = _median([each.spread for each in sensors]), _median([each.error for each in sensors])
        if name in inputs or any(fnmatchcase(name, glob) for glob in inputs):
            drivers.append((name, _figure(spread), "", "an input"))
        else:
            explained = _share(1 - (error / spread) ** 2) if spread and error is not None else ""
            judged.append((name, _figure(spread), _figure(error), explained))
    return [*judged, *drivers]


def _sentences(fit: Fit) -> Iterator[str]:
    starts, ends = (sorted(filter(None, (getattr(key, at) for key in fit.keys.values()))) for at in ("start", "end"))
    period = f", from {starts[0][:10]} to {ends[-1][:10]}" if starts else ""
    left_out = f", and left out {fit.excluded:,}" if fit.excluded else ""
    learned = counted(fit.records - fit.excluded, "record")
    yield f"Fitted {learned} of {counted(len(fit.keys), 'key')}{period}{left_out}."
    if fit.fleet:
        yield "A new key will start from the model of this fleet."
    if cold := [name for name, key in fit.keys.items() if not key.warm]:
        which = f": {listed(cold)}" if cold != [""] else ""
        yield f"{counted(len(cold), 'key')} had too little history, and will go on warming up{which}."
    if fit.judged:
        yield f"The {counted(fit.judged, 'record')} after the warm-up would have raised {_pages(fit)}."
    if new := fit.newcomers:
        trial = f"{counted(len(new.keys), 'key')} started from a model of the others"
        yield f"As a trial, {trial}, and {counted(new.judged, 'record')} raised {_pages(new)}."
    elif not fit.judged:
        yield "No record was judged, so the pages to expect are not known."


def _pages(fit: Fit) -> str:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in fit.pages.items())
    pages = counted(sum(fit.pages.values()), "page") + (f" ({kinds})" if kinds else "")
    rate = f": expect about {_figure(fit.pages_in_30_days, 2)} in {MONTH} days" if fit.pages_in_30_days else ""
    return pages + rate


def _share(explained: float) -> str:
    """Only a perfect fit is 100%."""
    return f"{max(0, explained if explained == 1 else min(explained, 0.999)):.1%}"


def _median(figures: list[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return median(known) if known else None


def _figure(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{float(f'{value:.{digits}g}'):,.12g}"


def _table(console: Console, title: str, columns: Sequence[str], rows: list[tuple[str, ...]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim")
    for place, name in enumerate(columns):
        table.add_column(name, justify="right" if place else "left", no_wrap=place > 0, overflow="fold")
    for row in rows[:LISTED]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(title, style="bold")
    console.print(table)
    if len(rows) > LISTED:
        console.print(f"and {len(rows) - LISTED:,} more, which --json lists", style="dim")
    console.print()
