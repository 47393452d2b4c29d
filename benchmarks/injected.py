"""Faults injected into SKAB's healthy run, one sensor at a time, at ten times the sensor's standard deviation.

Each kind is tried on all eight sensors at five places, alone and then 100 records into a bias in another sensor.
A spike counts if it raises `alarm`; every other kind needs an incident. Pages that the healthy run has anyway are
left out. A fault is blamed rightly if its first page names its sensor first.
"""

from benchmarks.harness import SHARED, start  # isort: skip

from copy import deepcopy
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from detector import Detector, Verdicts

HEALTHY = SHARED / "data" / "skab" / "anomaly-free" / "anomaly-free.csv"
KINDS = {
    **dict.fromkeys(("bias", "gain", "noise", "freeze", "spike", "dropout"), 0),
    **{f"ramp over {rise}": rise for rise in (200, 1000, 3000)},
}
"""Each kind, and the records that it takes to reach its size."""
STARTS = (700, 1500, 2900, 4500, 6000)
SIZE, LENGTH, EARLIER = 10, 300, 100


@dataclass(frozen=True)
class Outcome:
    caught: float  # shares, the second of those caught
    blamed: float
    delay: float  # the median, in records
    pages: float  # that name the sensor, for each fault caught


def spoiled(healthy: np.ndarray, first: int, kind: str, rng: np.random.Generator) -> np.ndarray:
    """One sensor's readings from `first` on, with the fault."""
    x, size = healthy[first:], SIZE * healthy.std() * rng.choice([-1, 1])
    age = np.arange(len(x))
    match kind:
        case "gain":
            return x * (1 + size / np.sqrt(np.mean(healthy**2)))
        case "noise":
            return x + size * rng.normal(size=len(x))
        case "freeze":
            return np.full(len(x), x[0])
        case "spike":
            return x + size * (age == 0)
        case "dropout":
            return np.full(len(x), np.nan)
    return x + size * np.minimum(1, (age + 1) / max(KINDS[kind], 1))


def _pages(verdicts: Verdicts) -> list[tuple[int, int]]:
    return [(event.offset, int(event.sensors[0].name)) for event in verdicts.events if event.status == "firing"]


class Healthy:
    """The healthy run, its own pages, and its model shortly before each fault, from which every trial goes on."""

    def __init__(self, path: Path = HEALTHY) -> None:
        self.records = np.loadtxt(path, delimiter=";", skiprows=1, usecols=range(1, 9))
        self.pages, self.models, model = [], {}, Detector()
        for first, part in zip_longest(STARTS, np.split(self.records, np.array(STARTS) - EARLIER)):
            self.pages += _pages(model.update_many(part))
            self.models[first] = deepcopy(model)


def trial(run: Healthy, kind: str, during: bool) -> Outcome:
    healthy, anyway, caught = run.records, run.pages, []
    rng, width = np.random.default_rng(0), healthy.shape[1]
    for first in STARTS:
        for j in range(width):
            records = healthy.copy()
            records[first:, j] = spoiled(healthy[:, j], first, kind, rng)
            if during:
                other = (j + rng.integers(1, width)) % width
                records[first - EARLIER :, other] = spoiled(healthy[:, other], first - EARLIER, "bias", rng)
            verdicts = deepcopy(run.models[first]).update_many(records[first - EARLIER : first + KINDS[kind] + LENGTH])
            if kind == "spike":
                pages = [(first, int(verdicts.sensors[EARLIER][0].name))] if verdicts.alarm[EARLIER] else []
            else:
                pages = [(at, k) for at, k in _pages(verdicts) if at >= first]
                pages = [(at, k) for at, k in pages if not any(k == m and abs(at - when) < 50 for when, m in anyway)]
            if pages:
                caught.append((pages[0][1] == j, pages[0][0] - first, sum(k == j for _, k in pages)))
    right, delays, counts = np.array(caught, float).reshape(-1, 3).T
    return Outcome(len(caught) / (len(STARTS) * width), right.mean(), float(np.median(delays)), counts.mean())


def main() -> None:
    quick = start(__doc__)
    if not HEALTHY.exists():
        return print(f"Skipped: there is no {HEALTHY}")
    healthy = Healthy()
    print("| fault | caught | blamed | delay | caught, during another | blamed | delay |", "|---" * 7 + "|", sep="\n")
    for kind in list(KINDS)[: 1 if quick else None]:
        outcomes = [trial(healthy, kind, during) for during in (False, True)]
        print(f"| {kind} |", *(f"{o.caught:.0%} | {o.blamed:.0%} | {o.delay:.0f} |" for o in outcomes))


if __name__ == "__main__":
    main()
