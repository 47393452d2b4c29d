"""A backtest's findings. Their JSON form is the output of `--json`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import msgspec

from detector.backtest.budget import Tuning
from detector.backtest.figures import Catch, Figures, match, measure
from detector.backtest.history import History
from detector.backtest.machines import Machine, ranked
from detector.backtest.misses import Miss, Reason, explain, with_muted
from detector.backtest.replay import Incident, Run
from detector.backtest.truth import Fault, Truth
from detector.decode.record import path_as_text
from detector.decode.times import SECOND
from detector.model.results import Blame
from detector.model.settings import ModelSettings
from detector.text import told_apart

LONGEST_NAME = 160
"""Characters of a name that are shown. The JSON form has all of it."""


class IncidentLine(msgspec.Struct, kw_only=True):
    """The fields of the `firing` event, and what came of it."""

    id: str
    kind: str
    key: str | None
    source: str | None
    offset: int
    time: str | None
    summary: str
    sensors: list[Blame]
    status: str
    """At the end of the history."""
    escalations: int
    """How often it paged again, for having become much worse."""
    records: int
    seconds: float | None
    """How long it lasted, until it was resolved or the history ended."""
    false_page: bool | None


class FaultLine(msgspec.Struct, kw_only=True):
    """A known fault, and the incident that caught it."""

    key: str | None
    start: str | int
    end: str | int
    """Times, or record numbers in a history that has no time."""
    sensors: tuple[str, ...]
    note: str
    incident: str | None
    delay_records: int | None
    delay_seconds: float | None
    reason: Reason | None = None
    """Why no incident did. The fields below are only for such a fault."""
    open_incident: str | None = None
    peak_score: float | None = None
    alarms: int | None = None


class Result(msgspec.Struct, kw_only=True, dict=True):
    files: list[str]
    profile: str
    records: int
    judged: int
    rejects: int
    keys: int
    start: str | None
    end: str | None
    days: float | None
    figures: Figures
    baselines: dict[str, Figures]
    budget: Tuning | None
    incidents: list[IncidentLine]
    faults: list[FaultLine] | None
    uncounted_faults: list[FaultLine]
    """Known faults that no detector had a chance to catch."""
    machines: list[Machine]
    notes: list[str]
    threshold: float
    """The score that raises an alarm."""

    @property
    def known_faults(self) -> list[FaultLine]:
        return [*(self.faults or ()), *self.uncounted_faults]

    @cached_property
    def short_names(self) -> dict[str, str]:
        """The files without the folder that they share."""
        shared = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in self.files])
        return {path: os.path.relpath(path, shared) for path in self.files}

    @cached_property
    def shown_keys(self) -> dict[str, str]:
        """Each key as a person sees it."""
        short = {machine.key: self.short_names.get(machine.key, machine.key) for machine in self.machines}
        shown = told_apart(short.values(), LONGEST_NAME)
        return {key: shown[name] for key, name in short.items()}


@dataclass
class Backtest:
    """The result, with the rows behind it, for drawing. Incidents and faults have the same places in both."""

    result: Result
    history: History
    run: Run
    truth: Truth | None
    settings: ModelSettings
    misses: dict[int, Miss]
    """By the fault's place among the known ones."""
    tuned: "Backtest | None" = None
    """The same under the settings that a budget chose, if they differ and a report is wanted."""


def assess(files: Sequence[str], history: History, run: Run, truth: Truth | None, settings: ModelSettings) -> Backtest:
    """What one run comes to. It has no baselines, budget or notes yet."""
    matches = None if truth is None else match(history, run, truth)
    known, catches = (truth.known, matches.catches) if truth and matches else ([], {})
    missed = [number for number in range(len(known)) if number not in catches]
    misses = dict(zip(missed, explain(history, run, [known[number] for number in missed]), strict=True))
    misses = with_muted(misses, history, truth, settings) if truth else misses
    ids = [incident.firing.id for incident in run.incidents + run.inherited if incident.firing]
    incidents = [
        _incident_line(history, incident, None if matches is None else bool(matches.false[number]))
        for number, incident in enumerate(run.incidents)
    ]
    faults = [
        _fault_line(history, each.fault, catches.get(number), misses.get(number), ids)
        for number, each in enumerate(known)
    ]
    counted = len(truth.faults) if truth else 0
    result = Result(
        files=list(map(path_as_text, files)),
        profile=settings.profile,
        records=int(history.key_starts[-1]) + history.rejects,
        judged=history.judged,
        rejects=history.rejects,
        keys=len(history.keys),
        start=history.time(history.start),
        end=history.time(history.end),
        days=history.days,
        figures=measure(history, run, truth, matches),
        baselines={},
        budget=None,
        incidents=incidents,
        faults=faults[:counted] if truth else None,
        uncounted_faults=faults[counted:],
        machines=ranked(history, run, matches, [miss.key for number, miss in misses.items() if number < counted]),
        notes=[],
        threshold=-NormalDist().inv_cdf(settings.alpha),
    )
    return Backtest(result, history, run, truth, settings, misses)


def _fault_line(history: History, fault: Fault, catch: Catch | None, miss: Miss | None, ids: list[str]) -> FaultLine:
    line = FaultLine(
        key=fault.key,
        start=history.time(fault.start) or fault.start,
        end=history.time(fault.end) or fault.end,
        sensors=fault.sensors,
        note=fault.note,
        incident=ids[catch.incident] if catch else None,
        delay_records=catch.records if catch else None,
        delay_seconds=catch.seconds if catch else None,
    )
    if miss:
        line.reason, line.peak_score, line.alarms = miss.reason, miss.peak, miss.alarms
        line.open_incident = None if miss.incident is None else ids[miss.incident]
    return line


def _incident_line(history: History, incident: Incident, false_page: bool | None) -> IncidentLine:
    event = incident.firing
    assert event is not None
    start, end = incident.span
    return IncidentLine(
        **{
            name: getattr(event, name)
            for name in ("id", "kind", "key", "source", "offset", "time", "summary", "sensors")
        },
        status=(incident.latest or event).status,
        escalations=incident.escalations,
        records=incident.final.place - incident.first.place,
        seconds=(end - start) / SECOND if history.timed else None,
        false_page=false_page,
    )
