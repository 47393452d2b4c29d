"""Settings of the whole process, which the command may change and a library may not."""

import atexit
import gc
import itertools
import os
import sys
import threading
import time
from functools import cache

OBJECTS_PER_COLLECTION = 200_000
"""At Python's own threshold, looking for cycles among the objects of imports is a fifth of a short run."""
COLLECT_SECONDS, FULL_EVERY = 2.0, 150
"""A few objects in a cycle can hold megabytes, so the young ones are also collected by the clock, and all at times."""
KEPT_BYTES = 2**24
"""Once a block this large has been freed, glibc reuses smaller ones, where it would map each batch's arrays anew."""


def prepare() -> None:
    """Call before numpy is imported."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # the parent process closed it
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start an idle thread for each core
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    _collect_by_the_clock()
    atexit.register(gc.freeze)  # spares the collections at the exit
    bytes(KEPT_BYTES)


@cache
def _collect_by_the_clock() -> None:
    def collect() -> None:
        for turn in itertools.count(1):
            time.sleep(COLLECT_SECONDS)
            gc.collect(1 if turn % FULL_EVERY else 2)

    threading.Thread(target=collect, name="collector", daemon=True).start()


def fall_silent() -> None:
    """After a broken pipe, or Python's last flush would complain of it."""
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
