"""Independent work on several cores. Threads are enough, since the kernel and numpy release the GIL."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")

MOST_CORES = 3
"""Each piece of work has an engine of its own, so this bounds the memory."""


def cores() -> int:
    """How many pieces of work to do at once."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, MOST_CORES)


def started(work: Callable[[], Result]) -> Callable[[], Result]:
    """A function that waits for the work, and gives its result or raises its error. On one core, that does the work."""
    if cores() == 1:
        return work
    future = Future[Result]()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # after Ctrl-C, an executor would first finish the work
    return future.result


def together(works: Sequence[Callable[[], Result]]) -> list[Result]:
    """The results, in order. Give it at most MOST_CORES."""
    return [wait() for wait in [*works[:1], *map(started, works[1:])]]
