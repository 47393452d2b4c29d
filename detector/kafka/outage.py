"""A run of failures that may pass: what to say about it, and when to give up."""

import logging
import time
from collections.abc import Callable

from detector.config import Config
from detector.config.kafka import KafkaSettings
from detector.errors import DetectorError

log = logging.getLogger(__name__)

REPEAT_SECONDS = 30
"""Between warnings about one outage."""
TIMEOUTS_OF_PATIENCE = 6
TIMEOUTS_OF_A_HANG = 30
"""Longer than all the time-outs that one attempt can meet in a row."""


def patience(settings: KafkaSettings) -> float:
    """Seconds to wait where waiting for ever is no option. By default, enough for a broker to restart."""
    return TIMEOUTS_OF_PATIENCE * settings.timeout


class Wait:
    """The loop enters it to call on the brokers. Time spent inside is no stall, unless the client has hung."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._timeout, self._long_at = settings.timeout, float("inf")
        self.excused_until = 0.0

    def __enter__(self) -> None:
        self._long_at = time.monotonic() + self._timeout
        self.renew()

    def __exit__(self, *_: object) -> None:
        self._long_at, self.excused_until = float("inf"), time.monotonic()

    def renew(self) -> None:
        """An attempt has failed, so the client has not hung, and another begins."""
        self.excused_until = time.monotonic() + TIMEOUTS_OF_A_HANG * self._timeout

    @property
    def is_long(self) -> bool:
        return time.monotonic() > self._long_at


class Outage:
    """A service waits for as long as it takes. A run that is meant to end does not."""

    def __init__(self, config: Config, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._limit = patience(config.kafka) + config.kafka.session_timeout if config.stop_at_end else float("inf")
        self._since: float | None = None
        self._warn_at = 0.0

    def note(self, what: object, grace: float = 0.0) -> None:
        """Nothing is said of an outage that is over within `grace` seconds."""
        now = self._clock()
        if self._since is None:
            self._since, self._warn_at = now, now + grace
        if now - self._since > self._limit:
            raise DetectorError(f"gave up after {now - self._since:.0f} s: {what}")
        if now >= self._warn_at:
            log.warning("%s; trying again", what)
            self._warn_at = now + REPEAT_SECONDS

    def end(self) -> None:
        self._since = None

    def __bool__(self) -> bool:
        return self._since is not None
