"""A result in words and tables, shared by the terminal and the report."""

from collections import Counter
from collections.abc import Callable

from detector.backtest.figures import Figures
from detector.backtest.machines import Machine
from detector.backtest.result import LONGEST_NAME, FaultLine, IncidentLine, Result
from detector.backtest.tables import Table
from detector.model.engine.wording import in_unit
from detector.text import counted, printable, shortened

LONGEST_SENTENCE = 800
METHODS = {"textbook": "textbook", "limits": "per-sensor limits", "trees": "HalfSpaceTrees"}


def clip(text: str) -> str:
    """A name, as it is shown."""
    return printable(shortened(text, LONGEST_NAME))


def sentence(text: str) -> str:
    return printable(shortened(text, LONGEST_SENTENCE))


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
    count, unit = in_unit(seconds)
    return f"{amount(count)} {unit}"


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
    said = f"{counted(figures.pages, 'page')}, or {_pace(figures.pages_per_day, figures.pages_per_10k_records)}"
    if figures.pages_per_day and figures.pages_per_day <= 0.5:
        return f"{said}: one in {amount(1 / figures.pages_per_day)} days"
    return said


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
    explained = sum(bool(fault.incident and fault.sensors) for fault in result.faults or ())
    blame = "" if figures.blamed_rightly is None else f"right sensor in {figures.blamed_rightly:,} of {explained:,}"
    return [
        ("Faults caught", caught(figures), blame or f"{amount(figures.caught_percent)}%"),
        ("Median delay", delay(figures), "from fault to page"),
        false,
        pages,
        ("F1", _fixed(figures.f1, 2), f"average precision {_fixed(figures.average_precision, 2)}"),
    ]


def methods(result: Result) -> Table:
    """The detector beside the baselines."""
    named = {f"detector ({result.profile})": result.figures}
    named |= {METHODS[name]: figures for name, figures in result.baselines.items()}
    columns: dict[str, Callable[[Figures], str]] = {}
    if labelled := result.faults is not None:
        columns |= {"Caught": caught, "False pages": lambda f: f"{f.false_pages:,}", "Median delay": delay}
    columns["Pages"] = lambda f: f"{f.pages:,}"
    if result.days:
        columns["Pages a day"] = lambda f: amount(f.pages_per_day)
    if labelled:
        columns |= {
            "False alarms": lambda f: _fixed(f.false_alarm_percent, 1, "%"),
            "F1": lambda f: _fixed(f.f1, 3),
            "Average precision": lambda f: _fixed(f.average_precision, 3),
        }
    rows = [(name, *(cell(figures) for cell in columns.values())) for name, figures in named.items()]
    return Table(("Method", *columns), rows, marked=0)


def machines(result: Result, count: int) -> Table:
    """The worst ones."""
    columns: dict[str, Callable[[Machine], str]] = {
        "Machine": lambda m: key(result, m.key),
        "Records in an incident": lambda m: f"{m.incident_records:,} of {m.records:,}",
        "Pages": lambda m: f"{m.pages:,}",
    }
    if result.faults is not None:
        columns |= {"False pages": lambda m: f"{m.false_pages:,}", "Faults missed": lambda m: f"{m.missed:,}"}
    columns |= {
        "Alarms": lambda m: f"{m.alarms:,}",
        "Peak score": lambda m: score(m.peak_score),
        "Most blamed": lambda m: clip(m.most_blamed or "–"),
    }
    return Table(list(columns), [[cell(each) for cell in columns.values()] for each in result.machines[:count]])


def score(value: float | None) -> str:
    return "–" if value is None else f"{value:,.{int(value < 100)}f}"


def why_missed(result: Result, fault: FaultLine) -> str:
    """A sentence, without its stop."""
    peak = f"score peaked at {score(fault.peak_score)}"
    match fault.reason:
        case "incident_open":
            return f"An incident was already open, so nobody was paged again. The {peak}"
        case "muted":
            return f"It would have paged, but a rule mutes it. The {peak}"
        case "warmup" if fault.peak_score is None:
            return "It fell in the warm-up, and was learned as normal"
        case "warmup":
            return f"It began in the warm-up, and was learned as normal. After that the {peak}"
        case "low_score" if fault.alarms:
            return f"The {peak}, with {counted(fault.alarms, 'alarm')}: too low or too brief for a page"
        case "low_score":
            return f"The {peak}: too low, as an alarm takes {score(result.threshold)}"
        case "off":
            return "The machine was off or held, so nothing was judged"
        case "no_records":
            return "No record came during it, and the silence raised no page"
    return "It lies outside the history"


def when(incident: IncidentLine) -> str:
    return moment(incident.time or incident.offset)


def lasted(incident: IncidentLine) -> str:
    ending = {"resolved": "", "adopted": ", adopted"}.get(incident.status, ", still open")
    return duration(incident.seconds, incident.records) + ", escalated" * bool(incident.escalations) + ending


def fault_name(fault: FaultLine) -> str:
    causes = ", ".join(fault.sensors)
    return sentence(f"{fault.note} ({causes})" if fault.note and causes else fault.note or causes)


def key(result: Result, name: str | None) -> str:
    """A key or a source. None, which a fault has, is every key."""
    return "any" if name is None else result.shown_keys.get(name) or clip(result.short_names.get(name, name))


def outcome(fault: FaultLine) -> str:
    if fault.incident is None:
        return "missed"
    if fault.delay_records is None:
        return "in the outage"
    delay = fault.delay_records if fault.delay_seconds is None else fault.delay_seconds
    return f"after {duration(fault.delay_seconds, fault.delay_records)}" if delay else "at once"


def _pace(per_day: float | None, per_10k_records: float | None) -> str:
    return f"{amount(per_10k_records)} per 10,000 records" if per_day is None else f"{amount(per_day)} a day"


def caught(figures: Figures) -> str:
    return f"{figures.caught:,} of {figures.faults:,}"


def delay(figures: Figures) -> str:
    return duration(figures.median_delay_seconds, figures.median_delay_records)


def _fixed(value: float | None, places: int, unit: str = "") -> str:
    return "–" if value is None else f"{value:.{places}f}{unit}"
