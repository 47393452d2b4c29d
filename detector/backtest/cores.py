"""Independent work on several cores. Threads are enough, since the kernel and numpy release the GIL."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from detector.background import in_background

Result = TypeVar("Result")

MOST_CORES = 3
"""Each piece of work has an engine of its own, so this bounds the memory."""


def cores() -> int:
    """How many pieces of work to do at once."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, MOST_CORES)


def started(work: Callable[[], Result]) -> Callable[[], Result]:
    """A function that waits for the work, and gives its result or raises its error. On one core, that does the work."""
    return work if cores() == 1 else in_background(work).result


def together(works: Sequence[Callable[[], Result]]) -> list[Result]:
    """The results, in order. Give it at most MOST_CORES."""
    return [wait() for wait in [*works[:1], *map(started, works[1:])]]
