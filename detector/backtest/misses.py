"""Why a known fault raised no page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from detector.backtest.figures import match
from detector.backtest.history import NEVER, History, Part
from detector.backtest.replay import Incident, Run, replay
from detector.backtest.truth import Known, Truth, during, spans_of
from detector.model.results import RowState
from detector.model.rows import Ints
from detector.model.settings import ModelSettings

Reason = Literal["incident_open", "muted", "warmup", "off", "low_score", "no_records", "outside"]
ABSORBING = ("anomaly", "drift")
"""While an incident of these kinds is open, a fault of any sensor can be taken as part of it."""


class Miss(NamedTuple):
    """A fault of several keys is told by the key whose score came closest to a page."""

    reason: Reason
    key: int
    places: range
    """From the key's first row in the fault to its last."""
    peak: float | None
    alarms: int
    incident: int | None
    """The one that was open, by its place among the run's incidents and then its inherited ones."""


def explain(history: History, run: Run, faults: Sequence[Known]) -> list[Miss]:
    peaks, tops = np.full(len(faults), -np.inf), np.full(len(faults), -1)
    keys = [known.keys[0] for known in faults]
    for at, own in _rows(history, run, faults):
        score = np.where(own.judged, own.score, -np.inf)
        if score[best := score.argmax()] > peaks[at] or tops[at] < 0:
            peaks[at], tops[at], keys[at] = score[best], own.place[best], int(own.key[best])

    firsts, lasts, alarms = np.full(len(faults), NEVER), np.full(len(faults), -1), np.zeros(len(faults), np.int64)
    states = np.zeros((len(faults), len(RowState)), np.int64)
    for at, own in _rows(history, run, [known._replace(keys=[key]) for known, key in zip(faults, keys, strict=True)]):
        firsts[at], lasts[at] = min(firsts[at], own.place.min()), max(lasts[at], own.place.max())
        alarms[at] += own.alarm.sum()
        states[at] += np.bincount(own.state, minlength=len(RowState))

    of_key, incidents = defaultdict(list), run.incidents + run.inherited
    for number, incident in enumerate(incidents):
        of_key[incident.first.key].append(number)
    misses = []
    for at, known in enumerate(faults):
        peak = float(peaks[at]) if states[at, RowState.SCORED] else None
        opened = (n for n in reversed(of_key[keys[at]]) if _hides(incidents[n], known, int(tops[at])))
        hider = None if peak is None else next(opened, None)
        reason: Reason = "incident_open" if hider is not None else _reason(history, known, keys[at], states[at])
        misses.append(Miss(reason, keys[at], range(firsts[at], lasts[at] + 1), peak, int(alarms[at]), hider))
    return misses


def with_muted(misses: dict[int, Miss], history: History, truth: Truth, settings: ModelSettings) -> dict[int, Miss]:
    """A fault that seems too low is `muted` if it pages in a replay in which no rule mutes anything."""
    low = [number for number, miss in misses.items() if miss.reason == "low_score"]
    if not (low and any(rule.mute for rule in settings.rules.values())):
        return misses
    rules = {name: replace(rule, mute=()) for name, rule in settings.rules.items()}
    caught = match(history, replay(history, replace(settings, rules=rules)), truth).catches
    return misses | {number: misses[number]._replace(reason="muted") for number in low if number in caught}


def _rows(history: History, run: Run, faults: Sequence[Known]) -> Iterator[tuple[int, Part]]:
    """A fault's number and some of its rows, until all have been given."""
    spans = spans_of([known.fault for known in faults])
    for part in history.parts(run.verdicts) if faults else ():
        kept = part.kept
        for at, rows in during(part.clock, spans):
            row, own = part.row[rows], faults[at].rows
            rows = rows[kept[rows] & (own.start <= row) & (row < own.stop) & np.isin(part.key[rows], faults[at].keys)]
            if len(rows):
                yield at, part[rows]


def _hides(incident: Incident, known: Known, top: int) -> bool:
    """Whether it was still open at the fault's highest score, and could take the fault for its own."""
    blamed = {blame.name for blame in incident.firing.sensors} if incident.firing else set()
    is_alike = incident.kind in ABSORBING or not blamed.isdisjoint(known.fault.sensors)
    return is_alike and incident.first.place <= top <= incident.final.place


def _reason(history: History, known: Known, key: int, states: Ints) -> Reason:
    if states[RowState.WARMING]:
        return "warmup"
    if states.any():
        return "low_score" if states[RowState.SCORED] else "off"
    return "no_records" if known.fault.end >= history.earliest[key] and known.fault.start < history.end else "outside"
