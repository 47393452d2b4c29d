"""The keys of a history, ranked by how much trouble each was."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from detector.backtest.figures import Matches
from detector.backtest.history import History
from detector.backtest.replay import Incident, Run


class Machine(msgspec.Struct, kw_only=True):
    """A figure is None where the history cannot give it."""

    key: str
    records: int
    judged: int
    incident_records: int
    """Those at which any of its incidents was open."""
    pages: int
    false_pages: int | None
    missed: int | None
    alarms: int
    peak_score: float | None
    most_blamed: str | None


def ranked(history: History, run: Run, matches: Matches | None, missed: Sequence[int]) -> list[Machine]:
    """The worst first: longest in an incident, then by pages, missed faults, alarms and the highest score.

    `missed` has the key of each missed fault.
    """
    size = len(history.key_names)
    judged, alarms, peaks = np.zeros(size, np.int64), np.zeros(size, np.int64), np.full(size, -np.inf)
    for part in history.parts(run.verdicts):
        key = part.key[is_judged := part.judged]
        np.add.at(judged, key, 1)
        np.add.at(alarms, part.key[part.alarm & is_judged], 1)
        np.fmax.at(peaks, key, part.score[is_judged])
    numbers = defaultdict(list)
    for number, incident in enumerate(run.incidents):
        numbers[incident.first.key].append(number)
    machines, records, misses = [], np.diff(history.key_starts), Counter(missed)
    for code in history.keys:
        incidents = [run.incidents[number] for number in numbers[code]]
        blamed = Counter(each.firing.sensors[0].name for each in incidents if each.firing and each.firing.sensors)
        machines.append(
            Machine(
                key=history.key_names[code],
                records=int(records[code]),
                judged=int(judged[code]),
                incident_records=_covered(incidents),
                pages=len(incidents),
                false_pages=None if matches is None else int(matches.false[numbers[code]].sum()),
                missed=None if matches is None else misses[code],
                alarms=int(alarms[code]),
                peak_score=float(peaks[code]) if judged[code] else None,
                most_blamed=blamed.most_common(1)[0][0] if blamed else None,
            )
        )
    return sorted(machines, key=_trouble, reverse=True)


def _trouble(machine: Machine) -> tuple[float, ...]:
    peak = -np.inf if machine.peak_score is None else machine.peak_score
    return machine.incident_records, machine.pages, machine.missed or 0, machine.alarms, peak


def _covered(incidents: Sequence[Incident]) -> int:
    """Rows under several incidents count once, and a silence has none."""
    total = reached = 0
    for first, stop in sorted((each.first.place, each.final.place) for each in incidents if each.kind != "no_data"):
        total += max(0, stop - max(first, reached))
        reached = max(reached, stop)
    return total
