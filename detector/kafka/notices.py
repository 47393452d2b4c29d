"""Each partition has its own decoder and engine, and each replay new ones. They all have the same things to say."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from detector import stream
from detector.decode import notices


@contextmanager
def said_once(at_all: bool = True) -> Iterator[None]:
    """Within the block, log each of their notices once, or not at all."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        before = len(said)
        said.add(record.getMessage())
        return at_all and len(said) > before

    speakers = (notices.log, stream.log)
    for log in speakers:
        log.addFilter(is_new)
    try:
        yield
    finally:
        for log in speakers:
            log.removeFilter(is_new)
