"""The scoreboard's real sets with one part of the `sensors` profile taken out, and with every constant nudged.

The sets, figures and floors are those of ../shared/scoreboard.py. A row counts the floors that are then missed, and
gives the two figures that lose most of their way from floor to goal.
"""

from benchmarks.harness import start  # isort: skip
from benchmarks import live_tuning  # isort: skip

import runpy
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from detector import Detector

SHARED = Path(__file__).resolve().parents[2] / "shared"
SETS = ("skab", "joined", "healthy", "ramps", "tep", "asd", "smd", "batadal")
NEVER = 10**9
PARTS: dict[str, dict[str, Any]] = {
    "the shift view's smoothing": {"SMOOTHING": 0.95},
    "the moving baseline": {"FOLLOW": 1e-9},
    "the baseline's way home": {"SNAP": NEVER},
    "the fitted law": {"LAW_AFTER": NEVER},
    "holding back learning": {"HOLD": NEVER, "ADOPT": 1},
    "the ridge load": {"RIDGE": 0},
    "the wander load": {"WANDER": 0},
    "the span load": {"SPAN": 0},
    "the burst load": {"BURST": 0},
    "doubt of heavy-tailed data": {"HEAVY": 0},
    "severe evidence": {"SEVERE_FROM": NEVER},
    "paging a broad record at once": {"SEVERAL": NEVER},
    "the echo rule": {"ECHO": 0},
    "the lingering alarm": {"LEAVE": NEVER},
    "the coarse sensor's step": {"STEP": 0},
    "the drift reference": {"DRIFT": NEVER},
}
NUDGE, NUDGES = 0.1, 10
Figures = dict[tuple[str, str], float]


class Board:
    def __init__(self, sets: tuple[str, ...]) -> None:
        self.script = runpy.run_path(str(SHARED / "scoreboard.py"))
        self.tables = {name: self.script["load"](name, SHARED / "data") for name in sets}
        self.targets = {
            (name, figure): pair
            for name in sets
            for figure, pair in self.script["TARGETS"][name]["floor and goal"].items()
        }

    def _measure(self, name: str) -> dict[str, float]:
        table, warmup = self.tables[name], self.script["TARGETS"][name]["warmup"]
        verdicts = Detector(warmup=warmup).update_many(table.drop(columns=self.script["NOT_SENSORS"]), keys=table.unit)
        scored = table[self.script["NOT_SENSORS"]].assign(score=verdicts.score, alarm=verdicts.alarm)
        fired = [
            {"offset": event.offset, "sensors": [{"name": sensor.name} for sensor in event.sensors]}
            for event in verdicts.events
            if event.status == "firing"
        ]
        return self.script["measure"](scored[scored.groupby("unit").cumcount() >= warmup], fired)

    def figures(self, **constants: Any) -> Figures:
        with live_tuning.changed(**constants):
            measured = {name: self._measure(name) for name in self.tables}
        return {(name, figure): measured[name].get(figure, 0.0) for name, figure in self.targets}

    def missed(self, figures: Figures) -> list[tuple[str, str]]:
        return [
            key for key, (floor, _) in self.targets.items() if not self.script["meets"](key[1], figures[key], floor)
        ]

    def worst(self, figures: Figures, before: Figures) -> list[tuple[str, str]]:
        """Every figure, by the share of its way from floor to goal that it has lost."""
        ways = {key: goal - floor or 100 for key, (floor, goal) in self.targets.items()}
        return sorted(figures, key=lambda key: (figures[key] - before[key]) / ways[key])


def nudged(rng: np.random.Generator) -> dict[str, Any]:
    """Every constant that is not a count, each moved by up to a tenth."""
    real = {name: np.array(value) for name, value in live_tuning.DEFAULTS.items() if not isinstance(value, int)}
    return {name: value * rng.uniform(1 - NUDGE, 1 + NUDGE) for name, value in real.items()}


def main() -> None:
    quick = start(__doc__)
    if not (SHARED / "scoreboard.py").exists():
        return print(f"Skipped: the scoreboard is not in {SHARED}")
    board = Board(SETS[:3] if quick else SETS)
    whole = board.figures()
    print("| without | floors missed | what loses most |", "|---|---|---|", sep="\n")
    print(f"| nothing | {len(board.missed(whole))} | |")
    for part, constants in PARTS.items():
        figures = board.figures(**constants)
        losses = [f"{' '.join(key)} {whole[key]:.3g} → {figures[key]:.3g}" for key in board.worst(figures, whole)[:2]]
        print(f"| {part} | {len(board.missed(figures))} | {', '.join(losses)} |", flush=True)
    rng = np.random.default_rng(0)
    misses = [board.missed(board.figures(**nudged(rng))) for _ in range(NUDGES)]
    print(f"\nOf {len(board.targets)} floors, {NUDGES} nudges missed:", *map(len, misses))
    print(*(f"{' '.join(key)} ×{count}" for key, count in Counter(chain(*misses)).most_common()), sep=", ")


if __name__ == "__main__":
    main()
