"""A result in words and tables, shared by the terminal and the report."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from detector.backtest.budget import LEAST_ALLOWANCE, Budget, Trial, Tuning
from detector.backtest.figures import Figures
from detector.backtest.result import FaultLine, IncidentLine, Result
from detector.text import counted, printable

LONGEST = 160
"""Characters of users' text in one cell. The JSON form has all of it."""
METHODS = {"textbook": "textbook", "limits": "per-sensor limits", "trees": "HalfSpaceTrees"}
UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: int | None = None
    """The row to look at."""


def clip(text: str) -> str:
    return printable(text if len(text) <= LONGEST else text[: LONGEST - 1] + "…")


def amount(value: float | None) -> str:
    """
    >>> amount(0.04567), amount(12.34), amount(1234.5), amount(None)
    ('0.046', '12', '1,234', '–')
    """
    return "–" if value is None else f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def duration(seconds: float | None, records: float | None = None) -> str:
    """In time where there is any, or else in records.

    >>> duration(90), duration(7200), duration(None, 12)
    ('90 s', '2 h', '12 records')
    """
    if seconds is None:
        return "–" if records is None else counted(round(records), "record")
    unit, length = next(((unit, length) for unit, length in UNITS if seconds >= 2 * length), ("s", 1))
    return f"{amount(seconds / length)} {unit}"


def moment(when: str | int) -> str:
    """A time to the second, or a record's number."""
    return when[:19].replace("T", " ") if isinstance(when, str) else f"#{when}"


def scope(result: Result) -> str:
    said = f"{counted(result.records, 'record')} of {counted(result.keys, 'key')}"
    if result.start and result.end:
        said += f", {moment(result.start)} to {moment(result.end)} UTC"
    said += f"; {result.judged:,} judged" + (f" over {duration(result.days * 86_400)}" if result.days else "")
    return said + (f", {result.rejects:,} rejected" if result.rejects else "")


def headline(result: Result) -> str:
    figures = result.figures
    if figures.faults:
        false = counted(figures.false_pages, "false page") if figures.false_pages else "no false page"
        return f"Caught {figures.caught:,} of {counted(figures.faults, 'fault')}, with {false}"
    if not figures.pages:
        return "No incident: nobody would have been paged"
    return f"{counted(figures.pages, 'page')}, or {_pace(figures.pages_per_day, figures.pages_per_10k_records)}"


def tiles(result: Result) -> list[tuple[str, str, str]]:
    """The main figures, each as a name, a value and a remark."""
    figures = result.figures
    pages = ("Pages", f"{figures.pages:,}", _pace(figures.pages_per_day, figures.pages_per_10k_records))
    false = (
        "False pages",
        f"{figures.false_pages or 0:,}",
        _pace(figures.false_pages_per_day, figures.false_pages_per_10k_records),
    )
    if not figures.faults:
        named = Counter(incident.sensors[0].name for incident in result.incidents if incident.sensors)
        paged = len({incident.key for incident in result.incidents})
        return [
            pages,
            ("Alarms", f"{figures.alarms:,}", f"{amount(100 * figures.alarms / result.judged)}% of judged records"),
            *([("Keys that paged", f"{paged:,}", f"of {result.keys:,}")] if result.keys > 1 else []),
            *(("Most blamed", clip(name), f"in {counted(count, 'incident')}") for name, count in named.most_common(1)),
        ]
    blame = "" if figures.blamed_rightly is None else f"{figures.blamed_rightly:,} named a known cause first"
    return [
        ("Faults caught", _caught(figures), blame or f"{amount(figures.caught_percent)}%"),
        ("Median delay", _delay(figures), "from fault to page"),
        false,
        pages,
        ("F1", _fixed(figures.f1, 2), f"average precision {_fixed(figures.average_precision, 2)}"),
    ]


def methods(result: Result) -> Table:
    """The detector beside the baselines."""
    named = {f"detector ({result.profile})": result.figures}
    named |= {METHODS[name]: figures for name, figures in result.baselines.items()}
    columns: dict[str, Callable[[Figures], str]] = {"Pages": lambda f: f"{f.pages:,}"}
    if result.days:
        columns["Pages a day"] = lambda f: amount(f.pages_per_day)
    if result.faults is not None:
        columns |= {
            "Caught": _caught,
            "Median delay": _delay,
            "False pages": lambda f: f"{f.false_pages:,}",
            "False alarms": lambda f: _fixed(f.false_alarm_percent, 1, "%"),
            "F1": lambda f: _fixed(f.f1, 3),
            "Average precision": lambda f: _fixed(f.average_precision, 3),
        }
    rows = [(name, *(cell(figures) for cell in columns.values())) for name, figures in named.items()]
    return Table(("Method", *columns), rows, marked=0)


def when(incident: IncidentLine) -> str:
    return moment(incident.time or incident.offset)


def lasted(incident: IncidentLine) -> str:
    ending = {"resolved": "", "adopted": ", adopted"}.get(incident.status, ", still open")
    return duration(incident.seconds, incident.records) + ending


def fault_name(fault: FaultLine) -> str:
    causes = ", ".join(fault.sensors)
    return clip(f"{fault.note} ({causes})" if fault.note and causes else fault.note or causes)


def fault_key(fault: FaultLine) -> str:
    return "any" if fault.key is None else clip(fault.key)


def outcome(fault: FaultLine) -> str:
    if fault.incident is None:
        return "missed"
    if fault.delay_records is None:
        return "in the outage"
    delay = fault.delay_records if fault.delay_seconds is None else fault.delay_seconds
    return f"after {duration(fault.delay_seconds, fault.delay_records)}" if delay else "at once"


def trials(tuning: Tuning) -> Table:
    labelled = tuning.trials[0].figures.faults is not None
    columns = ["Settings", "False pages" if labelled else "Pages", "Rate", "At most (95%)", "In budget"]
    rows = []
    for trial in tuning.trials:
        rates = [_rate(tuning, rate) for rate in (trial.rate, trial.rate_at_most)]
        cost = [_caught(trial.figures), _delay(trial.figures)] if labelled else []
        fit = "chosen" if trial is tuning.chosen else "yes" if trial.fits else "no"
        rows.append([_changes(trial), f"{trial.counted:,}", *rates, fit, *cost])
    marked = tuning.trials.index(tuning.chosen) if tuning.chosen else None
    return Table([*columns, *(["Caught", "Median delay"] if labelled else [])], rows, marked)


def advice(tuning: Tuning) -> str:
    """What the search for a budget comes to."""
    if tuning.status == "too_short":
        said = f"The history is too short to tell whether any settings keep to {tuning.budget}."
        budget = Budget.parse(tuning.budget)
        have, need = (_length(budget, periods) for periods in (tuning.periods, LEAST_ALLOWANCE / budget.pages))
        least = f" It can test {_rate(tuning, tuning.least_testable)} or more." if tuning.least_testable else ""
        return f"{said} That takes {need} of normal running after the warm-up, and there are {have}.{least}"
    given, chosen = tuning.trials[0], tuning.chosen
    if chosen is None:
        best = min(tuning.trials, key=lambda trial: trial.counted)
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in best.kinds.items())
        return (
            f"No settings that were tried keep to {tuning.budget}. The fewest pages are {_rate(tuning, best.rate)} "
            f"({kinds}). Ignore the sensors that raise them, or give those sensors rules."
        )
    pages = "pages" if chosen.figures.faults is None else "false pages"
    rate = f"{pages} come to {_rate(tuning, chosen.rate)}"
    if chosen is given:
        return f"The settings as given keep to {tuning.budget}: {rate}."
    said = f"With {_changes(chosen)}, {rate} instead of {_rate(tuning, given.rate)}, within {tuning.budget}."
    return f"{said} {_cost(given.figures, chosen.figures)}"


def _cost(before: Figures, after: Figures) -> str:
    if before.caught is None or after.caught is None:
        fewer = counted(before.pages - after.pages, "page")
        return f"Whether the {fewer} fewer include real faults cannot be told without --label or --faults."
    change = after.caught - before.caught
    cost = f"{'gains' if change > 0 else 'costs'} {counted(abs(change), 'fault')}" if change else "costs no fault"
    delay = (
        f" The median delay goes from {_delay(before)} to {_delay(after)}." if before.caught and after.caught else ""
    )
    return f"That {cost}: {_caught(after)} are caught.{delay}"


def _pace(per_day: float | None, per_10k_records: float | None) -> str:
    return f"{amount(per_10k_records)} per 10,000 records" if per_day is None else f"{amount(per_day)} a day"


def _length(budget: Budget, periods: float) -> str:
    length = periods * budget.period
    return duration(None, length) if budget.in_records else duration(length * 86_400)


def _rate(tuning: Tuning, pages: float) -> str:
    return f"{amount(pages)}/{tuning.budget.partition('/')[2]}"


def _changes(trial: Trial) -> str:
    return ", ".join(f"{name}: {value:g}" for name, value in trial.changes.items()) or "as given"


def _caught(figures: Figures) -> str:
    return f"{figures.caught:,} of {figures.faults:,}"


def _delay(figures: Figures) -> str:
    return duration(figures.median_delay_seconds, figures.median_delay_records)


def _fixed(value: float | None, places: int, unit: str = "") -> str:
    return "–" if value is None else f"{value:.{places}f}{unit}"
