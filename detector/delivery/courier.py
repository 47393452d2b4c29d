"""A thread that serves one receiver, so that neither the loop nor another receiver waits for it."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from detector.delivery.receiver import Receiver, Refused
from detector.errors import DetectorError
from detector.state.outbox import Queue

log = logging.getLogger(__name__)

TURN_SECONDS = 0.5
"""The longest sleep, and the wait before the first retry."""
LONGEST_PAUSE = 60.0
PAUSE_SHARE = 0.25
"""The wait between retries is this share of the outage so far, up to the longest pause."""


class Courier(threading.Thread):
    def __init__(self, receiver: Receiver, queues: Callable[[], Sequence[Queue]]) -> None:
        super().__init__(name=receiver.name, daemon=True)
        self.receiver, self.queues = receiver, queues
        self.wake = threading.Event()
        self.hurry = self.stopping = self.closing = False
        self.delivered = self.failures = self.dropped = 0
        self.down_since: float | None = None
        self.delivered_at = self.active_at = time.monotonic()
        """When it last delivered something, and when it last was not waiting for an answer."""
        self._failed_at = self._refused_until = 0.0

    @property
    def up(self) -> bool:
        return self.down_since is None

    def has_work(self) -> bool:
        return any(queue.waiting(1) for queue in self.queues())

    def backlog(self) -> int:
        return sum(map(len, self.queues()))

    def run(self) -> None:
        while not self.stopping:
            self.wake.clear()
            self.active_at = time.monotonic()
            if not (self._may_try() and self._try()):
                self.wake.wait(TURN_SECONDS)
        self.closing = True
        with suppress(DetectorError):  # what it could not do is still in the queues
            self.receiver.close(self.queues())

    def _may_try(self) -> bool:
        if self.down_since is None:
            return True
        pause = 0.0 if self.hurry else min(LONGEST_PAUSE, PAUSE_SHARE * (self._failed_at - self.down_since))
        return time.monotonic() >= max(self._failed_at + max(TURN_SECONDS, pause), self._refused_until)

    def _try(self) -> bool:
        """Says whether the receiver took something, and so whether more may be due at once."""
        try:
            taken = self.receiver.serve(self.queues(), self.hurry)
        except DetectorError as error:
            self._note_failure(str(error), error.seconds if isinstance(error, Refused) else 0.0)
            return False
        except Exception as error:  # a library's message may quote the URL, and a dead thread would page nobody
            self._note_failure(f"{self.receiver.name} failed with {type(error).__name__}", 0.0)
            return False
        if taken is not None and not self.up:
            log.info("%s is answering again", self.receiver.name)
            self.down_since = None
        if taken:
            self.delivered, self.delivered_at = self.delivered + taken, time.monotonic()
        return bool(taken)

    def _note_failure(self, what: str, pause: float) -> None:
        now = self._failed_at = time.monotonic()
        self._refused_until, self.failures = now + pause, self.failures + 1
        if self.up or pause == float("inf"):
            log.warning("%s; scoring goes on, and its events wait", what)
            self.down_since = now
