"""How well a run did. Only judged records count, and none is point-adjusted."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from detector.backtest.history import History, Mask, Part
from detector.backtest.precision import average_precision
from detector.backtest.replay import Run
from detector.backtest.truth import Known, Truth, during, spans_of
from detector.decode.times import SECOND
from detector.model.results import RowState
from detector.model.rows import Floats, Ints

RECORDS_PER_RATE = 10_000


class Figures(msgspec.Struct, kw_only=True):
    """A figure is None where the history cannot give it: without known faults, or without time."""

    alarms: int
    pages: int
    pages_per_day: float | None
    pages_per_10k_records: float
    faults: int | None = None
    caught: int | None = None
    caught_percent: float | None = None
    blamed_rightly: int | None = None
    """Caught faults whose first named sensor is one of their known causes."""
    median_delay_records: float | None = None
    median_delay_seconds: float | None = None
    false_pages: int | None = None
    false_pages_per_day: float | None = None
    false_pages_per_10k_records: float | None = None
    false_alarm_percent: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    average_precision: float | None = None


@dataclass(frozen=True, slots=True)
class Catch:
    """The first page of a fault, and its delay. A `no_data` has none, since it is dated at the key's last record."""

    incident: int
    records: int | None
    seconds: float | None


@dataclass
class Matches:
    """Pages set against faults."""

    catches: dict[int, Catch]
    """By the fault's place among the known ones. One that does not count can have paged too, as by a limit."""
    false: Mask
    """By incident: whether it fired outside every fault."""


def match(history: History, run: Run, truth: Truth) -> Matches:
    """A fault is caught by an incident that fires during it. One that was open already told nobody anything."""
    if not run.incidents:
        return Matches({}, np.zeros(0, np.bool_))
    paged = history.gather([incident.first.row for incident in run.incidents], truth.faulty, by="row")
    known = truth.known
    spans, false, first = spans_of([each.fault for each in known]), ~paged.faulty, {}
    for fault, numbers in during(paged.clock, spans):
        numbers = np.sort(numbers[_belong(paged, numbers, known[fault])])
        if len(numbers):
            first[fault] = int(numbers[paged.row[numbers].argmin()])
    for number, incident in enumerate(run.incidents):
        if incident.kind == "no_data":
            is_of_all = incident.firing is not None and incident.firing.key is None
            for fault in np.flatnonzero((spans[0] < incident.end) & (spans[1] > incident.first.clock)).tolist():
                if is_of_all or incident.first.key in known[fault].keys:
                    first[fault], false[number] = min(first.get(fault, number), number), False
    return Matches(_catches(history, run, known, first), false)


def measure(history: History, run: Run, truth: Truth | None, matches: Matches | None = None) -> Figures:
    """`matches` spares finding them again."""
    pages, alarms, right = len(run.incidents), 0, 0
    for part in history.parts(run.verdicts, *([truth.faulty] if truth else [])):
        alarms += int((part.alarm & part.judged).sum())
        right += int((part.alarm & part.judged & part.faulty).sum()) if truth else 0
    figures = Figures(
        alarms=alarms,
        pages=pages,
        pages_per_day=_ratio(pages, history.days),
        pages_per_10k_records=RECORDS_PER_RATE * pages / history.judged,
    )
    if truth is None:
        return figures
    _add_pages(figures, history, run, truth, matches or match(history, run, truth))
    figures.false_alarm_percent = _ratio(100 * (alarms - right), history.judged - truth.judged)
    if truth.judged:
        figures.precision, figures.recall = _ratio(right, alarms), right / truth.judged
        figures.f1 = 2 * right / (alarms + truth.judged)
        figures.average_precision = average_precision(lambda: _ranked(history, run, truth), len(history.key_names))
    return figures


def healthy_days(history: History, truth: Truth) -> float | None:
    """The part of the history in which a page would have been false."""
    return history.days and history.days * (1 - truth.judged / history.judged)


def _ranked(history: History, run: Run, truth: Truth) -> Iterator[tuple[Ints, Floats, Mask]]:
    for part in history.parts(run.verdicts, truth.faulty):
        yield part.key[part.judged], part.score[part.judged], part.faulty[part.judged]


def _add_pages(figures: Figures, history: History, run: Run, truth: Truth, matches: Matches) -> None:
    counted = {fault: catch for fault, catch in matches.catches.items() if fault < len(truth.faults)}
    catches = counted.values()
    figures.faults, figures.caught = len(truth.faults), len(catches)
    figures.caught_percent = _ratio(100 * len(catches), len(truth.faults))
    figures.median_delay_records = _median(catch.records for catch in catches)
    figures.median_delay_seconds = _median(catch.seconds for catch in catches)
    named = [(run.incidents[c.incident].firing, truth.faults[f].sensors) for f, c in counted.items()]
    blames = [event.sensors[0].name in causes for event, causes in named if causes and event and event.sensors]
    figures.blamed_rightly = sum(blames) if blames else None
    figures.false_pages = int(matches.false.sum())
    figures.false_pages_per_day = _ratio(figures.false_pages, healthy_days(history, truth))
    figures.false_pages_per_10k_records = _ratio(RECORDS_PER_RATE * figures.false_pages, history.judged - truth.judged)


def _belong(part: Part, rows: Ints, known: Known) -> Mask:
    """Which of some rows within a fault's times are its own."""
    row = part.row[rows]
    return (known.rows.start <= row) & (row < known.rows.stop) & np.isin(part.key[rows], known.keys)


def _catches(history: History, run: Run, known: list[Known], first: dict[int, int]) -> dict[int, Catch]:
    """`first` has the number of the incident that caught each fault."""
    catches = {fault: Catch(number, None, None) for fault, number in first.items()}
    faults = [fault for fault, number in first.items() if run.incidents[number].kind != "no_data"]
    pages, delays = [run.incidents[first[fault]].first for fault in faults], [0] * len(faults)
    spans = spans_of([known[fault].fault for fault in faults])
    for part in history.parts() if faults else ():
        for at, rows in during(part.clock, spans):
            page, since = pages[at], known[faults[at]].rows.start
            if since <= part.row[-1] and part.row[0] < page.row:
                rows = rows[part.key[rows] == page.key]
                row = part.row[rows]
                delays[at] += int(((since <= row) & (row < page.row) & (part.state[rows] == RowState.SCORED)).sum())
    for fault, page, records in zip(faults, pages, delays, strict=True):
        seconds = (page.clock - known[fault].fault.start) / SECOND if history.timed else None
        catches[fault] = Catch(first[fault], records, seconds)
    return catches


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.median(known)) if known else None


def _ratio(count: float, whole: float | None) -> float | None:
    return count / whole if whole else None
