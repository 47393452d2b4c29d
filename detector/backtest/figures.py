"""How well a run did. Only judged records count, and none is point-adjusted."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import numpy as np

from detector.backtest.history import SECOND, History, Mask
from detector.backtest.replay import Incident, Run
from detector.backtest.truth import Truth
from detector.model.rows import Floats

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
    """By fault."""
    false: Mask
    """By incident: whether it fired outside every fault."""


def match(history: History, run: Run, truth: Truth) -> Matches:
    """A fault is caught by an incident that fires during it. One that was open already told nobody anything."""
    rows = np.array([incident.row for incident in run.incidents], np.int64)
    paged = np.full(len(history), -1)
    paged[rows[::-1]] = np.arange(len(rows))[::-1]
    first = {}
    for fault, own in enumerate(truth.rows):
        if len(hits := own[paged[own] >= 0]):
            first[fault] = int(paged[hits[0]])
    false = ~truth.faulty[rows]
    spans = np.array([(fault.start, fault.end) for fault in truth.faults], np.int64).reshape(-1, 2)
    for number, incident in enumerate(run.incidents):
        if incident.kind == "no_data":
            since, until = silence(history, incident)
            for fault in np.flatnonzero((spans[:, 0] < until) & (spans[:, 1] > since)).tolist():
                if history.key.code[incident.row] in truth.keys[fault]:
                    first[fault], false[number] = min(first.get(fault, number), number), False
    return Matches({fault: _catch(history, run, truth, fault, number) for fault, number in first.items()}, false)


def silence(history: History, incident: Incident) -> tuple[int, int]:
    """The clock at the two ends of the gap that a `no_data` is about. Its row is the last before the gap."""
    later = history.rows_of(history.key.code[incident.row])[history.rank[incident.row] + 1 :]
    return int(history.clock[incident.row]), int(history.clock[later[0]]) if len(later) else history.end


def measure(history: History, run: Run, truth: Truth | None) -> Figures:
    judged, pages = history.judged, len(run.incidents)
    figures = Figures(
        alarms=int(run.alarm[judged].sum()),
        pages=pages,
        pages_per_day=_ratio(pages, history.days),
        pages_per_10k_records=RECORDS_PER_RATE * pages / int(judged.sum()),
    )
    if truth is not None:
        _add_pages(figures, history, run, truth)
        _add_records(figures, history, run, truth)
    return figures


def healthy_days(history: History, truth: Truth) -> float | None:
    """The part of the history in which a page would have been false."""
    return history.days and history.days * float(np.mean(~truth.faulty[history.judged]))


def average_precision(score: Floats, faulty: Mask) -> float:
    """The mean, over faulty records, of the precision of a threshold at that record's score."""
    _, group = np.unique(-np.nan_to_num(score, nan=-np.inf), return_inverse=True)
    found = np.bincount(group, faulty)
    return float(np.sum(found * found.cumsum() / np.bincount(group).cumsum()) / found.sum())


def _add_pages(figures: Figures, history: History, run: Run, truth: Truth) -> None:
    matches = match(history, run, truth)
    catches = matches.catches.values()
    figures.faults, figures.caught = len(truth.faults), len(catches)
    figures.caught_percent = _ratio(100 * len(catches), len(truth.faults))
    figures.median_delay_records = _median(catch.records for catch in catches)
    figures.median_delay_seconds = _median(catch.seconds for catch in catches)
    named = [(run.incidents[c.incident].firing, truth.faults[f].sensors) for f, c in matches.catches.items()]
    blames = [event.sensors[0].name in causes for event, causes in named if causes and event and event.sensors]
    figures.blamed_rightly = sum(blames) if blames else None
    figures.false_pages = int(matches.false.sum())
    figures.false_pages_per_day = _ratio(figures.false_pages, healthy_days(history, truth))
    healthy = int((history.judged & ~truth.faulty).sum())
    figures.false_pages_per_10k_records = _ratio(RECORDS_PER_RATE * figures.false_pages, healthy)


def _add_records(figures: Figures, history: History, run: Run, truth: Truth) -> None:
    alarm, faulty = run.alarm[history.judged], truth.faulty[history.judged]
    right, faults = int((alarm & faulty).sum()), int(faulty.sum())
    figures.false_alarm_percent = _ratio(100 * (figures.alarms - right), len(faulty) - faults)
    if not faults:
        return
    figures.precision, figures.recall = _ratio(right, figures.alarms), right / faults
    figures.f1 = 2 * right / (figures.alarms + faults)
    keys = np.unique(history.key.code[history.judged & truth.faulty])
    units = (rows[history.judged[rows]] for rows in map(history.rows_of, keys))
    figures.average_precision = float(np.mean([average_precision(run.score[u], truth.faulty[u]) for u in units]))


def _catch(history: History, run: Run, truth: Truth, fault: int, number: int) -> Catch:
    incident, own = run.incidents[number], truth.rows[fault]
    if incident.kind == "no_data":
        return Catch(number, None, None)
    earlier = (own < incident.row) & (history.key.code[own] == history.key.code[incident.row])
    seconds = (int(history.clock[incident.row]) - truth.faults[fault].start) / SECOND if history.timed else None
    return Catch(number, int(earlier.sum()), seconds)


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.median(known)) if known else None


def _ratio(count: float, whole: float | None) -> float | None:
    return count / whole if whole else None
