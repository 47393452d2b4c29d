"""Publishing records, for the demo."""

import logging
import threading
import time
from collections import deque
from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from detector.config.mqtt import MqttSettings, parse_urls, without_login
from detector.errors import UsageError
from detector.mqtt.connection import KEEPALIVE_SECONDS, Connection, Lost, connect

log = logging.getLogger(__name__)

IN_FLIGHT = 10
"""Messages that are sent before waiting. Some brokers allow no more."""
RETRY_SECONDS = 1.0


class Publisher:
    """The first connection must succeed. After that it waits out an outage."""

    def __init__(self, url: str, settings: MqttSettings, stop: threading.Event) -> None:
        url, login = without_login(url)
        self._broker, filters = parse_urls([url])
        self._prefix = filters[0].removesuffix("#").removesuffix("+").removesuffix("/")
        if len(filters) > 1 or "+" in self._prefix:
            raise UsageError("--to takes one MQTT topic, under which each machine gets its own")
        self._settings, self._stop = replace(settings, **login), stop
        self._connection: Connection | None = connect(self._broker, self._settings)
        self._sent_at = time.monotonic()

    def send(self, records: Sequence[tuple[bytes, bytes]]) -> None:
        """Publish (key, value) pairs to TOPIC/KEY, and wait for them."""
        unsent, has_warned = deque(records), False
        if time.monotonic() - self._sent_at > KEEPALIVE_SECONDS:  # nothing keeps it alive between records
            self.close()
        while unsent and not self._stop.is_set():
            try:
                self._send_some(unsent)
            except Lost as error:
                if self._connection or not has_warned:
                    log.warning("%s; trying again", error)
                has_warned = True
                self.close()
                self._stop.wait(RETRY_SECONDS)
        self._sent_at = time.monotonic()

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _send_some(self, unsent: deque[tuple[bytes, bytes]]) -> None:
        self._connection = self._connection or connect(self._broker, self._settings)
        for key, value in (some := list(islice(unsent, IN_FLIGHT))):
            self._connection.publish("/".join(filter(None, [self._prefix, key.decode()])), value)
        self._connection.settle()
        for _ in some:
            unsent.popleft()
