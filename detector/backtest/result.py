"""A backtest's findings. Their JSON form is the output of `--json`."""

import os
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import msgspec

from detector.backtest.budget import Tuning
from detector.backtest.figures import Figures, Matches
from detector.backtest.history import SECOND, History
from detector.backtest.replay import Incident, Run
from detector.backtest.truth import Truth
from detector.model.results import Blame
from detector.model.settings import ModelSettings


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
    notes: list[str]

    @cached_property
    def short_names(self) -> dict[str, str]:
        """The files without the folder that they share."""
        shared = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in self.files])
        return {path: os.path.relpath(path, shared) for path in self.files}


@dataclass
class Backtest:
    """The result, with the rows behind it, for drawing. Incidents and faults have the same places in both."""

    result: Result
    history: History
    run: Run
    truth: Truth | None
    settings: ModelSettings

    @property
    def threshold(self) -> float:
        """The score that raises an alarm."""
        return -NormalDist().inv_cdf(self.settings.alpha)


def incident_lines(history: History, run: Run, matches: Matches | None) -> list[IncidentLine]:
    return [
        _incident_line(history, incident, None if matches is None else bool(matches.false[number]))
        for number, incident in enumerate(run.incidents)
    ]


def fault_lines(history: History, truth: Truth, matches: Matches, incidents: list[IncidentLine]) -> list[FaultLine]:
    lines = []
    for number, fault in enumerate(truth.faults):
        catch = matches.catches.get(number)
        lines.append(
            FaultLine(
                key=fault.key,
                start=history.time(fault.start) or fault.start,
                end=history.time(fault.end) or fault.end,
                sensors=fault.sensors,
                note=fault.note,
                incident=incidents[catch.incident].id if catch else None,
                delay_records=catch.records if catch else None,
                delay_seconds=catch.seconds if catch else None,
            )
        )
    return lines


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
        records=incident.final.place - incident.first.place,
        seconds=(end - start) / SECOND if history.timed else None,
        false_page=false_page,
    )
