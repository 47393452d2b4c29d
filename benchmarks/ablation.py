"""The floors of quality with one part of the `sensors` profile taken out, and with every constant nudged.

The figures and floors are those of scoreboard.py, field.py and nab.py in ../shared. A row counts the floors that are
then missed, and gives the two figures that lose most of their way from floor to goal. Each variant is a copy of the
package that is compiled anew and takes some minutes; as many run at once as there are cores.
"""

from benchmarks.harness import SHARED, start  # isort: skip

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import variants

SCRIPTS = ("scoreboard.py", "field.py", "field.py --untold wind pv collector turbine", "nab.py")
QUICK_SCRIPTS = ("scoreboard.py healthy", "field.py --untold turbine")
NEVER = 1e9
PARTS: dict[str, variants.Constants] = {
    "the other sensors as context": {"engine.founding.BY_PEERS": 0.0},
    "the seasons": {"engine.founding.CYCLES": 10**6},
    "the context's hinges": {"engine.regression.HINGES": 0},
    "the band that widens in new conditions": {
        "stages.context.USUAL_LEVERAGE": NEVER,
        "stages.context.EXTRAPOLATING": 0.0,
    },
    "cutting misses before they are learned": {"stages.context.HUBER": NEVER},
    "the charts": {"engine.calibration.BAR": NEVER, "engine.calibration.PEERS_BAR": NEVER},
    "duties": {"stages.duties.AWAY": NEVER},
    "the long-run range": {"stages.history.OUT": NEVER},
    "the spike past all history": {"stages.history.JUMP": NEVER},
    "the drift reference": {"stages.history.DRIFT": NEVER},
    "the moving baseline": {"stages.views.record.FOLLOW": 1 / NEVER},
    "doubt of heavy-tailed data": {"stages.views.record.HEAVY": 0.0},
    "the ridge loading": {"stages.views.fitting.RIDGE": 0.0},
    "the span loading": {"stages.views.fitting.SPAN": (0.0, 0.0)},
    "the burst loading": {"stages.views.fitting.BURST": (0.0, 0.0)},
    "the echo rule": {"stages.views.scoring.ECHO": NEVER},
    "severe evidence": {"stages.evidence.SEVERE_FROM": NEVER},
    "the lingering alarm": {"stages.evidence.LINGER": (NEVER, NEVER)},
    "holding back learning": {"paging.following.HOLD": NEVER},
}
NUDGE, NUDGES = 0.1, 10
ROW = re.compile(r"^(\w+) +(\w+) +(\S+) +floor (\S+) +goal (\S+) +(.+)$", re.MULTILINE)
NAB_ROW, NAB_GOAL = re.compile(r"NAB score (\S+), floor (\S+):"), 76.0


class Figure(NamedTuple):
    value: float
    floor: float
    goal: float
    missed: bool


Figures = dict[str, Figure]


def measure(scripts: Sequence[str], changes: variants.Constants) -> Figures:
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as folder:
        variants.write(Path(folder), changes)
        env = os.environ | {"PYTHONPATH": folder, "NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
        for script, *arguments in map(str.split, scripts):
            command = [sys.executable, SHARED / script, *arguments]
            command += ["--command", shlex.join([sys.executable, "-m", "detector"])]
            done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=env)
            found = _read(done, "untold " * ("--untold" in arguments))
            if not found or "exited with" in done.stderr:
                raise RuntimeError(f"{script} failed with {changes}:\n{done.stderr}")
            figures |= found
    return figures


def _read(done: subprocess.CompletedProcess[str], prefix: str) -> Figures:
    if nab := NAB_ROW.search(done.stdout):
        return {"NAB": Figure(float(nab[1]), float(nab[2]), NAB_GOAL, done.returncode != 0)}
    return {
        f"{prefix}{name} {figure}": Figure(float(value), float(floor), float(goal), verdict == "MISSED")
        for name, figure, value, floor, goal, verdict in ROW.findall(done.stdout)
    }


def missed(figures: Figures) -> list[str]:
    return [name for name, figure in figures.items() if figure.missed]


def worst(figures: Figures, before: Figures) -> list[str]:
    """The figures that got worse, by the share of its way from floor to goal that each has lost."""
    gains = {
        name: (np.nan_to_num(figure.value) - np.nan_to_num(before[name].value)) / (figure.goal - figure.floor or 100)
        for name, figure in figures.items()
    }
    return sorted((name for name in gains if gains[name] < 0), key=gains.__getitem__)


def main() -> None:
    quick = start(__doc__, one_core=False)
    if not (SHARED / "scoreboard.py").exists():
        return print(f"Skipped: the scoreboard is not in {SHARED}")
    parts, rng = list(PARTS)[: 1 if quick else None], np.random.default_rng(0)
    nudges = [variants.nudged(NUDGE, rng) for _ in range(1 if quick else NUDGES)]
    with ThreadPoolExecutor(1 if quick else os.cpu_count()) as pool:
        results = pool.map(partial(measure, QUICK_SCRIPTS if quick else SCRIPTS), [{}, *map(PARTS.get, parts), *nudges])
        whole = next(results)
        print("| without | floors missed | what loses most |", "|---|---|---|", sep="\n")
        print(f"| nothing | {len(missed(whole))} | |", flush=True)
        for part, figures in zip(parts, results, strict=False):
            losses = [f"{name} {whole[name].value:.3g} → {figures[name].value:.3g}" for name in worst(figures, whole)]
            print(f"| {part} | {len(missed(figures))} | {', '.join(losses[:2])} |", flush=True)
        misses = list(map(missed, results))
    print(
        f"\nOf {len(whole)} floors, {len(nudges)} nudges of about {len(nudges[0])} constants missed:", *map(len, misses)
    )
    print(*(f"{name} ×{count}" for name, count in Counter(chain(*misses)).most_common()), sep=", ")


if __name__ == "__main__":
    main()
