"""Messages for people, through Apprise. Events that come close together make one message."""

import logging
import re
import time
from collections import deque
from collections.abc import Sequence
from urllib.parse import unquote

import apprise

from detector.delivery.message import Message, News, compose
from detector.delivery.receiver import PAGING, Receiver, by_incident, fingerprint_of
from detector.errors import DetectorError, UsageError
from detector.model.results import Event
from detector.state.outbox import Letter, Queue

QUIET_SECONDS = 2.0
"""A message goes once no further event has come for this long."""
GATHER_SECONDS = 30.0
"""Or once its first event has waited for this long."""
MESSAGES_PER_MINUTE = 5
"""Beyond this, events gather until the minute has passed."""
TALKATIVE_LIBRARIES = ("apprise", "urllib3")
"""Their warnings quote URLs."""
SHORTEST_SECRET = 3


class Notifier(Receiver):
    """One URL, so that one service that fails is retried alone.

    Only its scheme is ever shown. For many services, what stands in the place of the host is a token.
    """

    def __init__(self, url: str, number: int) -> None:
        for name in TALKATIVE_LIBRARIES:
            logging.getLogger(name).propagate = False
        if _is_login_cut_short(url):
            raise UsageError(f"notify URL number {number} needs its login percent-encoded, and any other @ as %40")
        # A redirect to a login page would count as a success.
        asset = apprise.AppriseAsset(app_id="detector", http_redirects=False, async_mode=False, interpret_emojis=False)
        if (service := apprise.Apprise.instantiate(url, asset)) is None:
            raise UsageError(f"notify URL number {number} is not one that Apprise accepts: see docs/delivery.md")
        self.name = f"notify {service.url(privacy=True).partition('://')[0]}"
        self.fingerprint = fingerprint_of(url)
        self._apprise = apprise.Apprise(service, asset)
        words = {word for text in (url, unquote(url)) for word in re.split(r"[/:@?&=,#]", text.partition("://")[2])}
        self._secrets = sorted((word for word in words if len(word) >= SHORTEST_SECRET), key=len, reverse=True)
        self._sent_at: deque[float] = deque(maxlen=MESSAGES_PER_MINUTE)
        self._count, self._first_at, self._grew_at = 0, 0.0, 0.0

    def serve(self, queues: Sequence[Queue], hurry: bool) -> int | None:
        if not (self._has_gathered(sum(map(len, queues))) or hurry):
            return None
        batches = [(queue, by_incident(queue.waiting())) for queue in queues]
        found = [_news(queue.taken(name), new) for queue, batch in batches for name, new in batch.items()]
        if news := [each for each in found if each]:
            self._send(compose(news))
            self._sent_at.append(time.monotonic())
        for queue, batch in batches:
            for name, new in batch.items():
                queue.keep(new, time.time())
                if new[-1].status == "resolved":
                    queue.discard(queue.taken(name))
        self._count = 0
        return sum(len(new) for _, batch in batches for new in batch.values()) or None

    def test(self, event: Event) -> None:
        self._send(compose([News(event, True, None)]))

    def _has_gathered(self, count: int) -> bool:
        now = time.monotonic()
        if count > self._count:
            self._first_at, self._grew_at = self._first_at if self._count else now, now
        self._count = count
        is_allowed = len(self._sent_at) < MESSAGES_PER_MINUTE or now - self._sent_at[0] >= 60
        is_complete = now - self._grew_at >= QUIET_SECONDS or now - self._first_at >= GATHER_SECONDS
        return count > 0 and is_allowed and is_complete

    def _send(self, message: Message) -> None:
        """Apprise raises nothing when a send fails. It escapes text for a service that reads markup."""
        with self._apprise.notify(message.body, message.title, message.level, body_format="text") as result:
            if not result:
                cause = next((entry.message for entry in result.logs()), "no cause is given")
                for secret in self._secrets:
                    cause = re.sub(re.escape(secret), "…", cause, flags=re.IGNORECASE)
                raise DetectorError(f"{self.name} failed: {cause.rstrip('.')}")


def _is_login_cut_short(url: str) -> bool:
    """Whether Apprise would take part of a password for the host, as it does after an unquoted @ / ? or #.

    A later @ may also name a person. It is taken so after a host with a dot, as `/@NAME`, and in an option's value.
    """
    address = re.sub(r"[?&][^?&=@]*=[^&]*", "", url.partition("://")[2])
    authority = re.split("[/?#]", address)[0]
    has_stray_at = re.search("[^/]@", address[len(authority) :]) and "." not in authority.rpartition("@")[2]
    return ":" in authority and bool(authority.count("@") > 1 or has_stray_at)


def _news(told: Sequence[Letter], new: Sequence[Letter]) -> News | None:
    """That the model has adopted a new level is no reason to disturb anyone."""
    faults = [letter for letter in (*told, *new) if letter.status in PAGING]
    end = new[-1].event if new[-1].status == "resolved" else None
    if not faults or not (end or faults[-1].taken_at is None):
        return None
    return News(faults[-1].event, faults[-1].taken_at is None, end)
