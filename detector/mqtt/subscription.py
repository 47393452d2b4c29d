"""A subscription that outlasts its connections: it connects again, and saves each message before acknowledging it."""

import logging
import threading
import time

from detector.config import Config
from detector.config.mqtt import parse_urls
from detector.mqtt.connection import QOS, Connection, Denied, Lost, Terms, connect
from detector.mqtt.inbox import Inbox, InboxBatch
from detector.text import listed

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
PROBE_SECONDS = 0.5
"""Between probes of a broker that sends nothing."""
RETRY_SECONDS = 1.0
REPEAT_SECONDS = 30.0
"""Between warnings about one outage."""
BRIEF_LIVES, BRIEF_SECONDS = 3, 5.0
"""So many connections in a row that end this soon are no outage."""
UNSAVED_EXPIRY = 300.0
"""Without a state folder nobody comes back for a session, so the broker keeps one only through a short outage."""


class Subscription:
    def __init__(self, config: Config, inbox: Inbox, stop: threading.Event) -> None:
        self._config, self._inbox, self._stop = config, inbox, stop
        self.broker, self._filters = parse_urls(config.source)
        self._connection: Connection | None = None
        self.is_live = self._was_live = self._said_qos_0 = False
        self.live_since = self._probed_at = self._retry_at = self._warned_at = 0.0
        self.failure: Lost | None = None
        self.failed_at = 0.0
        """By the clock: when the present outage began."""
        self.caught_up_at = 0.0
        """The latest moment at which the broker is known to have been up, with nothing more for us."""
        self._brief_lives = 0
        session = inbox.session
        session.client_id = config.mqtt.client_id or session.client_id
        session.filters = list(dict.fromkeys([*session.filters, *self._filters]))
        inbox.save_session()

    def poll(self) -> InboxBatch | None:
        """The next messages, if any come soon. Raises Lost only where waiting is unlikely to help."""
        try:
            if self._connection is None and self._stop.wait(min(POLL_SECONDS, self._retry_at - time.monotonic())):
                return None
            if self._connection is None and time.monotonic() >= self._retry_at:
                self._connect()
            return self._read(self._connection) if self._connection else None
        except Lost as error:
            self._lose(error)
            return None

    def close(self) -> None:
        connection, self._connection, self.is_live = self._connection, None, False
        if connection:
            connection.close()

    def _connect(self) -> None:
        settings, session = self._config.mqtt, self._inbox.session
        lasting = bool(self._config.state)
        expiry = settings.session_expiry if lasting else UNSAVED_EXPIRY
        terms = Terms(session.client_id, expiry, lasting or self._was_live, lasting)
        self._connection = connect(self.broker, settings, terms, self._stop.is_set)
        if self._stop.is_set():
            return
        if not self._connection.resumed:
            self._inbox.forget_packets()
            if session.broker:
                log.warning("%s has kept no session for us, so any readings sent meanwhile are lost", self.broker)
        if unwanted := [name for name in session.filters if name not in self._filters]:
            self._connection.unsubscribe(unwanted)
        self._connection.subscribe(self._filters)

    def _read(self, connection: Connection) -> InboxBatch | None:
        """Quiet is silence only once the broker has answered a probe that was sent in it."""
        received = connection.read(POLL_SECONDS if self.is_live and not self._config.stop_at_end else 0.02)
        batch = self._inbox.add(received)
        packets = [message.packet for message in received if message.packet]
        connection.acknowledge(packets)
        if connection.granted and not self.is_live:
            self._go_live(connection)
        if len(packets) < len(received) and self._config.state and not self._said_qos_0:
            self._say_qos_0([message.topic for message in received if not (message.packet or message.is_retained)])
        if self.is_live and connection.is_answered:
            if connection.had_room if self._config.stop_at_end else connection.was_quiet:
                self.caught_up_at = self._probed_at
            if self._config.stop_at_end or (not received and time.monotonic() >= self._probed_at + PROBE_SECONDS):
                self._probed_at = time.monotonic()
                connection.probe()
        return batch

    def _go_live(self, connection: Connection) -> None:
        session = self._inbox.session
        session.broker, session.filters = str(self.broker), list(self._filters)
        self._inbox.save_session()
        if self._was_live:
            log.info("%s answers again", self.broker)
        else:
            what = f"{listed(self._filters)} on {self.broker} as {session.client_id}, with {connection}"
            log.info("subscribed to %s: %s", what, guarantee(self._config, connection))
        self.is_live = self._was_live = True
        self.live_since, self.failure = time.monotonic(), None

    def _say_qos_0(self, topics: list[str]) -> None:
        if topics:
            self._said_qos_0 = True
            log.warning("%s comes at QoS 0, so a crash or a restart loses its readings: publish at QoS 1", topics[0])

    def _lose(self, error: Lost) -> None:
        """A broker that has never answered is likely a wrong address. One that this folder has read from is down."""
        self.close()
        if not self._was_live and (isinstance(error, Denied) or self._inbox.session.broker != str(self.broker)):
            raise error
        now = time.monotonic()
        if self.failure is None:
            self._brief_lives = self._brief_lives + 1 if now - self.live_since < BRIEF_SECONDS else 0
            if self._brief_lives == BRIEF_LIVES:
                log.error(
                    "the connection keeps being dropped: another client may have the id %s, such as a run on a copy "
                    "of the state folder. The two would split the readings; give each its own mqtt.client_id",
                    self._inbox.session.client_id,
                )
            self.failed_at, self._warned_at = time.time(), -REPEAT_SECONDS
        if now - self._warned_at >= REPEAT_SECONDS:
            log.warning("%s; trying again", error)
            self._warned_at = now
        self.failure, self._retry_at = error, now + RETRY_SECONDS


def guarantee(config: Config, connection: Connection) -> str:
    """In words, for the user."""
    if not config.state:
        return "at most once; without --state, models are not kept, nor readings sent while it is stopped"
    if min(connection.granted) < QOS:
        return "at most once, since the broker grants only QoS 0; models are kept"
    return "at least once; a reading at QoS 1 or 2 is acknowledged only once it is saved"
