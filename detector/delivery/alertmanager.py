"""Keeps one Alertmanager up to date. The letters of an incident stay in the outbox for as long as its alerts fire."""

import math
import re
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import takewhile

import msgspec
import yaml

from detector.delivery.alerts import Alert, alerts_of, hold_for
from detector.delivery.receiver import PAGING, Receiver, by_incident
from detector.errors import DetectorError, UsageError
from detector.model.results import Event
from detector.monitor.web import Endpoint
from detector.state.outbox import Letter, Outbox, Queue

ROUTE = "/api/v2/alerts"
STATUS_ROUTE = "/api/v2/status"
RENEW_SECONDS = 15.0
"""Alertmanager forgets its alerts when it restarts, so open incidents are sent again this often."""
LEASE_SECONDS = 900.0
"""Alertmanager resolves an alert that is not renewed within this time. It outlasts a restart or a rebalance."""
INCIDENTS_PER_REQUEST = 500
CLOSE_SECONDS = 2.0
"""What a stop has no time to shorten lapses with its lease."""


class Status(msgspec.Struct):
    uptime: datetime
    """When it started."""
    config: dict[str, str]


def refuse_split_logins(urls: Sequence[str]) -> None:
    """A list is split at every comma, so the start of a login may look like a host, and its end like another login."""
    for url in urls[1:]:
        if "@" in url and not re.match(r"\s*https?://", url, re.IGNORECASE):
            raise UsageError(
                "a comma separates the addresses of Alertmanager: write one in a password as %2C, "
                "and start each address with http:// or https://"
            )


class Alertmanager(Receiver):
    """Every member of a cluster gets every alert, as it would from Prometheus."""

    clustered = True

    def __init__(self, url: str, group: str | None, paging: Callable[[], set[str]]) -> None:
        self.endpoint, self._group, self._paging = Endpoint(url, "Alertmanager", ROUTE), group, paging
        self.name = f"alertmanager {self.endpoint}"
        self._hold, self._config = hold_for({}), ""
        self._whole_since = 0.0
        """It still has the alerts that it took after this time."""
        self._renew_at, self._failed = 0.0, False
        self._end_at = math.inf
        """When the next resolved incident will have fired for long enough."""
        self._renewed: set[str] = set()

    def serve(self, queues: Sequence[Queue], hurry: bool) -> int | None:
        renew = self._failed or time.monotonic() >= self._renew_at
        paging = self._paging()
        restored = paging - self._renewed
        if not (renew or restored or time.time() >= self._end_at or any(queue.waiting(1) for queue in queues)):
            return None
        try:
            self._read_status()
            taken = sum(self._update(queue, paging if renew else restored, renew) for queue in queues)
            if renew:
                self.endpoint.post(ROUTE, [])  # finds an outage before an incident does
        except DetectorError:
            self._failed = True
            raise
        self._renewed, self._failed = paging, False
        self._end_at = min((end for queue in queues for end in self._ends(queue)), default=math.inf)
        if renew:
            self._renew_at = time.monotonic() + RENEW_SECONDS
        return taken

    def close(self, queues: Sequence[Queue]) -> None:
        """Leave it to end the resolved incidents that have not yet fired for long enough. Open ones keep their lease.

        It keeps the later of two future ends, so each alert is first ended and then given its true end.
        """
        deadline = time.monotonic() + CLOSE_SECONDS
        for queue in () if self._failed else queues:
            for batch in takewhile(lambda _: time.monotonic() < deadline, _batches(_resolved(queue))):
                for seconds in (0.0, self._hold):
                    self._post([(letters, time.time() + seconds) for letters in batch])
                queue.discard(letter for letters in batch for letter in letters)

    def test(self, event: Event) -> None:
        self._read_status()
        queue, now = Outbox().queue(self.name), time.time()
        queue.put(event, now)
        self._post([(queue.waiting(), now + self._hold)])

    def _read_status(self) -> None:
        """Learn its timers and when it started. A gateway may pass on alerts alone: then the defaults are assumed."""
        try:
            status = msgspec.json.decode(self.endpoint.get(STATUS_ROUTE), type=Status)
            if status.config["original"] != self._config:
                self._hold = hold_for(yaml.safe_load(status.config["original"])["route"])
            self._config, self._whole_since = status.config["original"], status.uptime.timestamp()
        except (DetectorError, msgspec.DecodeError, yaml.YAMLError, LookupError, TypeError):
            if self._failed:  # it may have restarted
                self._whole_since = time.time()

    def _ends(self, queue: Queue) -> list[float]:
        return [max(map(self._heard_at, _pages(letters)), default=0.0) for letters in _resolved(queue)]

    def _heard_at(self, letter: Letter) -> float:
        return 0.0 if letter.heard else (letter.taken_at or math.inf) + self._hold

    def _update(self, queue: Queue, renewable: set[str], renew: bool) -> int:
        """Send the queue's new letters, end what may end, and renew what was asked. Returns how many were new."""
        new = queue.waiting()
        incidents = {name: queue.taken(name) + letters for name, letters in by_incident(new).items()}
        ended = set(queue.incidents(ended_only=True))
        for name in (ended | renewable.intersection(queue.incidents() if renewable else ())) - incidents.keys():
            if letters := queue.taken(name):
                incidents[name] = letters
        now = time.time()
        for letters in incidents.values():
            for letter in _pages(letters):
                if not (letter.heard or self._is_unknown(letter)) and now >= self._heard_at(letter):
                    queue.keep([letter], now, heard=True)
        due = [
            letters
            for name, letters in incidents.items()
            if renew or name in renewable or _is_over(letters) or any(map(self._is_unknown, letters))
        ]
        for batch in _batches(due):
            self._send(queue, batch)
        return len(new)

    def _is_unknown(self, letter: Letter) -> bool:
        """It has yet to take the letter, or may have forgotten the alert before notifying of it."""
        forgotten = letter.status in PAGING and not letter.heard and (letter.taken_at or 0) < self._whole_since
        return letter.taken_at is None or forgotten

    def _send(self, queue: Queue, batch: Sequence[list[Letter]]) -> None:
        now = time.time()
        self._post([(letters, now if _is_over(letters) else now + LEASE_SECONDS) for letters in batch])
        for letters in batch:
            if _is_over(letters):
                queue.discard(letters)
            else:
                queue.keep(filter(self._is_unknown, letters), time.time())

    def _post(self, incidents: Sequence[tuple[list[Letter], float]]) -> None:
        alerts: list[Alert] = [alert for letters, end in incidents for alert in alerts_of(letters, self._group, end)]
        self.endpoint.post(ROUTE, alerts)


def _pages(letters: Sequence[Letter]) -> list[Letter]:
    return [letter for letter in letters if letter.status in PAGING]


def _has_ended(letters: Sequence[Letter]) -> bool:
    return bool(letters) and letters[-1].status == "resolved"


def _resolved(queue: Queue) -> list[list[Letter]]:
    """The incidents that fire although Alertmanager has been told that they are resolved."""
    return list(filter(_has_ended, map(queue.taken, queue.incidents(ended_only=True))))


def _is_over(letters: Sequence[Letter]) -> bool:
    """Whether Alertmanager may be told that the incident has ended."""
    return _has_ended(letters) and all(letter.heard for letter in _pages(letters))


def _batches(incidents: list[list[Letter]]) -> list[list[list[Letter]]]:
    return [
        incidents[start : start + INCIDENTS_PER_REQUEST] for start in range(0, len(incidents), INCIDENTS_PER_REQUEST)
    ]
