"""A fit for a person at a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from detector.backtest.tables import Table, open_console, print_table
from detector.decode.names import Patterns
from detector.fit.findings import MONTH, Fit, SensorFit
from detector.text import counted, listed, printable


def show(fit: Fit, inputs: Sequence[str]) -> None:
    console = open_console()
    several = len(fit.keys) > 1
    if several and fit.judged:
        keys = Table(("Key", "Records", "Excluded", "Judged", "Pages"), _keys(fit))
        print_table(console, "Keys, most pages first", keys, prose={"Key"}, numbers=True)
    shown = fit if fit.judged else fit.newcomers or fit
    if sensors := _sensors(shown, Patterns(inputs)):
        title = "Sensors, on " + ("records not yet learned" if shown is fit else "keys left out of the fleet's model")
        title += ": the median of the keys" * (len(shown.keys) > 1)
        table = Table(("Sensor", "Spread", "Error", "Explained"), sensors)
        print_table(console, title, table, prose={"Sensor"}, numbers=True)
    for line in _sentences(fit):
        console.print(printable(line), soft_wrap=True)


def _keys(fit: Fit) -> list[tuple[str, ...]]:
    counts = [(name, key.records, key.excluded, key.judged, sum(key.pages.values())) for name, key in fit.keys.items()]
    counts.sort(key=lambda row: -row[-1])
    return [(printable(name) or '""', *(f"{n:,}" for n in row)) for name, *row in counts]


def _sensors(fit: Fit, inputs: Patterns) -> list[tuple[str, ...]]:
    by_name: defaultdict[str, list[SensorFit]] = defaultdict(list)
    for key in fit.keys.values():
        for name, sensor in key.sensors.items():
            by_name[name].append(sensor)
    judged, drivers = [], []
    for name, sensors in sorted(by_name.items()):
        spread, error = _median([each.spread for each in sensors]), _median([each.error for each in sensors])
        if name in inputs:
            drivers.append((printable(name), _figure(spread), "", "an input"))
        else:
            explained = _share(1 - (error / spread) ** 2) if spread and error is not None else ""
            judged.append((printable(name), _figure(spread), _figure(error), explained))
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
