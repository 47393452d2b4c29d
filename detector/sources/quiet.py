"""Keeps a trial reading out of the log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quietly() -> Iterator[None]:
    """The readers and the decoder say nothing meanwhile. Their notices come when the records are read in earnest."""
    levels = {log: log.level for log in map(logging.getLogger, ("detector.sources", "detector.decode"))}
    for log in levels:
        log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for log, level in levels.items():
            log.setLevel(level)
