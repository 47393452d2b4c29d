"""What the benchmarks share: one core, interleaved repeats, and a table of medians, spreads and ratios."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

DETECTOR = [str(Path(sys.executable).with_name("detector"))]
SHARED = Path(__file__).resolve().parents[2] / "shared"
"""The folder beside the checkout that holds the public data and the scoreboard."""
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
LAUNCHER = """
import os, sys, time
silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
before = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=silence), 0)
print(time.perf_counter() - before, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status != 0)
"""
"""A process starts with its parent's peak memory as its own, so the parent must be a small one."""
MISSED = "FLOOR MISSED"
_missed: list[str] = []
"""The rows of all this process's reports that missed their floors."""

# Import this module before numpy, which reads them once.
os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode


@dataclass(frozen=True)
class Figure:
    """Repeated measurements of one thing."""

    samples: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        """The median, and half the range as a share of it."""
        spread = (max(self.samples) - min(self.samples)) / 2 / self.median if self.median else 0
        number = f"{self.median:,.0f}" if self.median >= 100 else f"{self.median:.3g}"
        return f"{number} ±{spread:.0%}" if len(self.samples) > 1 else number


@dataclass(frozen=True)
class Usage:
    """What a process cost."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int


def start(description: str | None, one_core: bool = True) -> bool:
    """Read the command line and say whether it asks for `--quick`. Pins this process and its children."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="small sizes: shows that it runs, not how fast")
    quick = parser.parse_args().quick
    if one_core and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    return quick


def finish() -> None:
    """Call when everything is printed. Exits with status 1 if a floor was missed."""
    if _missed:
        sys.exit(f"floors missed: {'; '.join(_missed)}")


def cpu_seconds(work: Callable[[], Any]) -> float:
    """The CPU time of one call, which other load on the machine disturbs less than it does the clock."""
    before = time.process_time()
    work()
    return time.process_time() - before


def run_process(command: Sequence[Any], env: Mapping[str, str] | None = None) -> Usage:
    """Run a command to its end, with its standard output discarded. Raises if it fails."""
    launch = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    done = subprocess.run(launch, capture_output=True, text=True, env=os.environ | dict(env or {}))
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    seconds, cpu, peak = map(float, done.stdout.split())
    return Usage(seconds, cpu, int(peak) * (1 if sys.platform == "darwin" else 1024))


def measure(contenders: Mapping[str, Callable[[], float]], repeats: int = 5, warm_up: bool = True) -> dict[str, Figure]:
    """Each contender returns one measurement. They take turns, so that a slow spell falls on all alike."""
    rounds = [{name: once() for name, once in contenders.items()} for _ in range(repeats + warm_up)]
    return {name: Figure([results[name] for results in rounds[warm_up:]]) for name in contenders}


class Report:
    """A Markdown table of the product against its peers, printed when the `with` block ends."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.table = Table("work", "ours", "against", "theirs", "ratio", "floor", "goal", "", box=box.MARKDOWN)

    def __enter__(self) -> "Report":
        return self

    def __exit__(self, *failure: object) -> None:
        console = Console(width=200, markup=False, highlight=False)
        console.print(self.title)
        console.print(self.table)

    def compare(
        self,
        work: str,
        ours: Figure,
        against: str,
        theirs: Figure,
        floor: float | None = None,
        goal: float | None = None,
        lower_is_better: bool = False,
    ) -> None:
        """A row with the ratio of our median to theirs."""
        ratio = ours.median / theirs.median
        ratios = ["" if value is None else f"{value:.3g}×" for value in (ratio, floor, goal)]
        self._add_row(work, str(ours), against, str(theirs), *ratios, _met(ratio, floor, goal, lower_is_better))

    def note(
        self,
        work: str,
        ours: Figure,
        floor: float | None = None,
        goal: float | None = None,
        lower_is_better: bool = True,
    ) -> None:
        """A row for a figure that has no peer, such as bytes per key."""
        targets = ["" if value is None else f"{value:,g}" for value in (floor, goal)]
        self._add_row(work, str(ours), "", "", "", *targets, _met(ours.median, floor, goal, lower_is_better))

    def _add_row(self, work: str, *cells: str) -> None:
        self.table.add_row(work, *cells)
        if cells[-1] == MISSED:
            _missed.append(work)


def _met(value: float, floor: float | None, goal: float | None, lower_is_better: bool) -> str:
    def reaches(target: float) -> bool:
        return value <= target if lower_is_better else value >= target

    if goal is not None and reaches(goal):
        return "goal met"
    if floor is not None:
        return "floor met" if reaches(floor) else MISSED
    return "" if goal is None else "goal missed"
