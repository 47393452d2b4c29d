"""Settings of the whole process, which the command may change and a library may not."""

import atexit
import gc
import os
import sys

OBJECTS_PER_COLLECTION = 200_000
"""At Python's own threshold, looking for cycles among the objects of imports is a fifth of a short run."""
KEPT_BYTES = 2**24
"""Once a block this large has been freed, glibc reuses smaller ones, where it would map each batch's arrays anew."""


def prepare() -> None:
    """Call before numpy is imported."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # the parent process closed it
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start an idle thread for each core
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)  # spares the collections at the exit
    bytes(KEPT_BYTES)


def fall_silent() -> None:
    """After a broken pipe, or Python's last flush would complain of it."""
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
